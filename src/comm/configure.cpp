#include "belay/configure.hpp"

#include <map>

#include "base/float_env.hpp"
#include "base/option_table.hpp"
#include "comm/comm.hpp"
#include "comm/message.hpp"

namespace belay {

Options configure(MPI_Comm comm, Options options, const std::filesystem::path& file) {
  using namespace detail;
  const DefaultFloatEnv float_env;
  const Comm ranks(comm);
  ranks.together([&] {
    MessageWriter changes;
    ranks.agree([&] {
      if (ranks.rank() != 0) return;
      Options changed = options;
      read_overrides(changed, file);
      std::map<std::string, std::string> before;
      for (const auto& [key, value] : list_options(options)) before[key] = value;
      for (const auto& [key, value] : list_options(changed)) {
        if (before[key] != value) changes.put_text(key).put_text(value);
      }
    });
    for (MessageReader reader(ranks.broadcast(changes.bytes(), 0)); !reader.done();) {
      const std::string key = reader.get_text();
      assign_option(options, key, reader.get_text());
    }
  });
  options.read_environment = false;
  return options;
}

}  // namespace belay
