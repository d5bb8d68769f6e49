#pragma once

#include "base/log.hpp"
#include "comm/comm.hpp"
#include "io/file_system.hpp"
#include "mallocplus/entry_table.hpp"
#include "memory/pass.hpp"
#include "service/lineage.hpp"
#include "service/observing/heartbeat.hpp"
#include "service/observing/meter.hpp"

namespace belay::detail {

/// What tests replace.
struct Platform {
  std::shared_ptr<FileSystem> files{};
  std::function<double()> seconds{};
  /// When the process began, by that clock.
  double launched_at = 0;
};

/// What the parts of a service share.
struct Job {
  Comm comm;
  std::shared_ptr<EntryTable> table;
  Options options;
  Platform platform;
  std::shared_ptr<Heartbeat> heartbeat;
  Log log{options.logger, comm.rank()};
  Pass pass{options.memory.threads};
  Lineage lineage{};
  Statistics statistics{};
  Trace trace{};
  Meter meter{statistics, trace, platform.seconds};
  std::shared_ptr<const std::vector<int>> process_grid =
      std::make_shared<const std::vector<int>>(comm.process_grid());
  std::function<void()> before_capture{};
  std::function<void()> on_rollback{};
  std::function<void(const Fault&)> on_fault{};

  [[nodiscard]] double now() const { return platform.seconds(); }

  void require_registry() const {
    if (table->is_closed()) fail(ErrorCode::invalid_call, "the registry has been destroyed");
  }
  void require_valid_state() const {
    require_registry();
    if (!table->invalid) return;
    fail(ErrorCode::state_invalid,
         "a restore stopped half-way, so the state is invalid until another succeeds");
  }
};

}  // namespace belay::detail
