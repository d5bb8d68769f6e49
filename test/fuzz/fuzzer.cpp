// libFuzzer's entry points; see scripts/fuzz. BELAY_FUZZ_TARGET names the target, and its seeds go
// into the folder BELAY_FUZZ_CORPUS. BELAY_FUZZ_SCRATCH is a folder for its files.

#include <cstdlib>

#include "fuzz/target.hpp"
#include "support/support.hpp"

namespace {

using namespace belay::test;

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) throw std::invalid_argument(name + " is not set; use scripts/fuzz");
  return value;
}

struct Session {
  Session() {
    MPI_Init(nullptr, nullptr);
    std::filesystem::create_directories(scratch);
    int count = 0;
    for (const std::string& seed : target.seeds(scratch)) {
      write_file(Path(variable("BELAY_FUZZ_CORPUS")) / ("seed-" + std::to_string(count++)), seed);
    }
  }
  ~Session() { MPI_Finalize(); }

  FuzzTarget target = fuzz_target(variable("BELAY_FUZZ_TARGET"));
  Path scratch = Path(variable("BELAY_FUZZ_SCRATCH")) / "input";
};

const Session& session() {
  static const Session only;
  return only;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  session();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try_input(session().target, {data, data + size}, session().scratch);
  return 0;
}
