#pragma once

#include <gtest/gtest.h>

#include <set>

#include "comm/comm.hpp"
#include "disk/faulty_file_system.hpp"
#include "storm_model.hpp"
#include "storm_state.hpp"

namespace belay::test {

/// One life of a job: it resumes, takes steps under faults, and is killed or suspended.
class StormLaunch {
 public:
  /// Collective on `comm`, with the same arguments. `scratch` is an empty folder.
  StormLaunch(MPI_Comm comm, Options options, const std::filesystem::path& scratch, unsigned seed,
              StormModel& model, FaultCounts& counts);

  /// Returns whether the run can go on in a later launch.
  bool live();

 private:
  bool one_in(unsigned chances) { return random_() % chances == 0; }
  bool is_victim() { return std::cmp_equal(random_() % comm_.size(), comm_.rank()); }
  /// Runs a call of belay, and checks that all ranks have the same result and that it has a cause.
  std::optional<Error> call(const std::function<void()>& work);
  [[nodiscard]] bool is_dead() const {
    if (testing::Test::HasFailure()) MPI_Abort(MPI_COMM_WORLD, 1);  // Other ranks may be waiting.
    return comm_.any(files_->struck());
  }

  bool resume();
  void inject_into_machine();
  /// False if the job has to end.
  bool step(bool spoils);
  void judge_in_own_loop();
  bool go_through_instability();
  void retry_group();
  void check_restored();
  void note_what_is_stored();

  detail::Comm comm_;
  Options options_;
  std::mt19937 random_;
  StormModel& model_;
  FaultCounts& counts_;
  std::shared_ptr<FaultyFileSystem> files_;
  std::atomic<bool> is_disk_full_ = false;
  StormState state_;
  std::optional<Service> service_;
  bool has_own_loop_;
  std::set<ErrorCode> excused_;  // What the faults so far may cause.
  int failing_allocation_ = -1;
  std::optional<Fall> fall_;
  bool has_gone_back_ = false;
};

}  // namespace belay::test
