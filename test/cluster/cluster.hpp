#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <future>
#include <map>

#include "belay/inspect.hpp"
#include "support/launch.hpp"
#include "support/support.hpp"

namespace belay::test {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// The values of NODE_CACHE_LOCKS. Cray's DVS refuses with 524.
inline const Words lock_modes{"shared", "local", "524"};

struct JobSetup {
  int ranks = 0;       ///< 0 runs one rank without mpiexec.
  Words variables{};   ///< NAME=value. Unless they say otherwise, each step is saved to "run".
  bool cached = true;  ///< Whether the node cache lies over the folder "fs".
};

/// Runs programs in a folder "fs" of its own. Relative paths start from there.
class ClusterTest : public testing::Test {
 protected:
  ClusterTest() { fs::create_directory(root_); }

  [[nodiscard]] Outcome run(const Words& command, const JobSetup& setup) const;
  [[nodiscard]] Outcome job(const Words& actions, const JobSetup& setup = {}) const;
  /// Runs a line as a user would type it.
  void shell(const std::string& line) const;

  /// Expects every checkpoint in the folder to be sound, and returns the steps of those in this
  /// state, newest first.
  [[nodiscard]] std::vector<int> sound_steps(
      const fs::path& folder, CheckpointState state = CheckpointState::current) const;

  enum class Claims { included, left_out };
  /// A hash of each file below the folder, by name. A live job keeps rewriting its claims.
  [[nodiscard]] std::map<std::string, std::size_t> fingerprint(
      const fs::path& folder, Claims claims = Claims::included) const;

  /// A job in the background that has done `before`, and waits to do `after`.
  class PausedJob {
   public:
    PausedJob(const ClusterTest& test, const Words& before, const Words& after,
              const JobSetup& setup);
    PausedJob(const PausedJob&) = delete;
    PausedJob& operator=(const PausedJob&) = delete;
    ~PausedJob();

    /// Of rank 0.
    [[nodiscard]] pid_t pid() const { return pid_; }
    void send(int signal) const;
    /// Lets it go on, and waits for its end.
    Outcome finish();

   private:
    [[nodiscard]] bool is_running() const;

    TempDir mailbox_;
    std::future<Outcome> outcome_;
    pid_t pid_ = 0;
  };

  const TempDir dir_;
  const fs::path root_ = fs::canonical(dir_.path()) / "fs";
};

/// Whether a program ended with 0, and printed these words.
testing::AssertionResult succeeded(const Outcome& outcome, std::string_view words = "");
/// Whether cluster_job ended with this error.
testing::AssertionResult failed_with(const Outcome& outcome, ErrorCode code);

}  // namespace belay::test
