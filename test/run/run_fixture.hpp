#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {

using Json = nlohmann::json;
using testing::HasSubstr;

/// A folder in which to type shell commands. `belay`, `job RANKS KIND STEPS` and `clamr RANKS
/// FLAGS` are on the path.
class RunFixture : public testing::Test {
 protected:
  RunFixture() {
    const std::string ranks = fmt::format(R"(n=$1; shift; exec {} -n "$n" env LD_PRELOAD={})",
                                          mpiexec(), polite_polling());
    write_script("job", ranks + " " SUPERVISED_JOB R"( "$@")");
    write_script("clamr", ranks + " " CLAMR_MINI R"( -n 64 -l 2 -i 0 --report r.json "$@")");
    write_script("belay", "exec " BELAY_TOOL R"( "$@")");
  }

  void write_script(const std::string& name, const std::string& text) const {
    write_file(folder_ / name, "#!/bin/bash\n" + text + "\n");
    std::filesystem::permissions(folder_ / name, std::filesystem::perms::owner_all);
  }
  Outcome shell(const std::string& line) const {
    return launch({"bash", "-c", "PATH=$PWD:$PATH; " + line},
                  {.directory = folder_.path(), .timeout_seconds = 60});
  }
  Json report() const { return Json::parse(read_file(folder_ / "r.json")); }
  /// Of 60 steps.
  Json clean_digest() const {
    static const Json digest = (shell("clamr 1 -t 60"), report().at("digest"));
    return digest;
  }

  TempDir folder_;
};

}  // namespace belay::test
