#include "run/account.hpp"

#include <fmt/core.h>

#include <array>

#include "output.hpp"

namespace belay::tool {
namespace {

const char* word_for(Ending ending) {
  return std::array{"completed", "stopped", "gave up", "died", "hung"}.at(
      static_cast<std::size_t>(ending));
}

std::int64_t step_of(const LaunchRecord& launch) {
  return launch.standing ? launch.standing->step : -1;
}
std::int64_t first_of(const LaunchRecord& launch) {
  return launch.standing ? launch.standing->first : -1;
}
Json json_of_step(std::int64_t step) { return step < 0 ? Json() : Json(step); }

struct Loss {
  std::int64_t steps = 0;
  double seconds = 0;
};

// From the last state that was kept until the run is on its feet again.
Loss loss_of(const Account& account) {
  Loss loss;
  const LaunchRecord* fallen = nullptr;
  for (const LaunchRecord& launch : account.launches) {
    if (fallen != nullptr && launch.first_step_at) {
      loss.steps += std::max<std::int64_t>(step_of(*fallen) - first_of(launch), 0);
      loss.seconds += *launch.first_step_at - fallen->stored_at;
      fallen = nullptr;
    }
    if (fallen == nullptr && launch.ending >= Ending::died) fallen = &launch;
  }
  if (fallen == nullptr) return loss;
  if (fallen->standing) {
    loss.steps += std::max<std::int64_t>(
        step_of(*fallen) - std::max(fallen->standing->stored, first_of(*fallen)), 0);
  }
  loss.seconds += account.seconds - fallen->stored_at;
  return loss;
}

}  // namespace

void say(const std::string& line) { print_line("belay run: " + line, stderr); }

std::string describe(const LaunchRecord& launch) {
  return fmt::format(
      "{}{}{}{}", word_for(launch.ending),
      step_of(launch) < 0
          ? ""
          : fmt::format(" {} step {}", launch.ending >= Ending::died ? "after" : "at",
                        step_of(launch)),
      launch.cause.empty() ? "" : ": ", launch.cause);
}

void print(const Account& account, bool json) {
  const Loss loss = loss_of(account);
  if (json) {
    Json launches = Json::array();
    for (const LaunchRecord& launch : account.launches) {
      launches.push_back({{"outcome", word_for(launch.ending)},
                          {"cause", launch.cause},
                          {"exit_code", launch.status},
                          {"first_step", json_of_step(first_of(launch))},
                          {"last_step", json_of_step(step_of(launch))},
                          {"seconds", launch.ended - launch.began}});
    }
    print_json({{"outcome", word_for(account.ending)},
                {"cause", account.cause},
                {"launches", launches},
                {"seconds", account.seconds},
                {"steps_lost", loss.steps},
                {"seconds_lost", loss.seconds}});
    return;
  }
  say(fmt::format("{} after {} in {:.1f} s{}{}", word_for(account.ending),
                  counted(std::ssize(account.launches), "launch", "launches"), account.seconds,
                  account.cause.empty() ? "" : ": ", account.cause));
  if (account.launches.size() < 2) return;
  for (int number = 0; const LaunchRecord& launch : account.launches) {
    say(fmt::format("  {}. {}{}", ++number,
                    first_of(launch) < 0 ? "" : fmt::format("from step {}, ", first_of(launch)),
                    describe(launch)));
  }
  say(fmt::format("lost about {} and {:.1f} s", counted(loss.steps, "step", "steps"),
                  loss.seconds));
}

}  // namespace belay::tool
