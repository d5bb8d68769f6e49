#pragma once

#include <functional>
#include <ostream>

#include "belay/belay.hpp"
#include "disk/faulty_file_system.hpp"
#include "service/engine.hpp"
#include "support/support.hpp"

namespace belay::test {

/// A service on all ranks, unless told otherwise, with a clock that only steps and saves advance.
/// It starts at zero.
struct SimulatedJob {
  explicit SimulatedJob(Options options, double age = 0, MPI_Comm comm = MPI_COMM_WORLD)
      : service(make_service(std::move(options), age, comm)) {
    state.bind("steps", steps);
    state.bind_stream(
        "cost", [this](std::ostream& /*out*/) { clock += save_seconds; }, [](std::istream&) {});
  }

  Service make_service(Options options, double age, MPI_Comm comm) {
    options.logger = [this](Severity, std::string_view message) { messages.emplace_back(message); };
    return detail::Engine::make_service(
        comm, state, std::move(options),
        {.files = files, .seconds = [this] { return clock; }, .launched_at = -age});
  }

  std::optional<Fall> step(const CheckResult& check = {}) {
    clock += step_seconds;
    ++steps;
    return service.finish_step(check);
  }
  void take_steps(int count) {
    for (int taken = 0; taken < count; ++taken) ASSERT_FALSE(step());
  }
  /// Whether rank 0 has heard this once, and no other rank anything.
  [[nodiscard]] bool said_once(std::string_view words) const {
    const auto has_words = [&](const auto& text) { return text.find(words) != std::string::npos; };
    return rank() == 0 ? std::ranges::count_if(messages, has_words) == 1 : messages.empty();
  }
  [[nodiscard]] std::uint64_t saves(Level level) const { return service.statistics()[level].saves; }

  double clock = 0;
  double step_seconds = 1;
  double save_seconds = 0;
  std::int64_t steps = 0;
  std::vector<std::string> messages;
  std::shared_ptr<FaultyFileSystem> files = std::make_shared<FaultyFileSystem>();
  Registry state;
  Service service;
};

}  // namespace belay::test
