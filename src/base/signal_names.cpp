#include "base/signal_names.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/fail.hpp"
#include "base/quantity.hpp"

namespace belay::detail {
namespace {

struct NamedSignal {
  std::string_view name;
  int number;
};

// The others cannot be caught, mean that the process is broken, or arrive in a healthy run.
constexpr std::array<NamedSignal, 9> stop_signals{{{"HUP", SIGHUP},
                                                   {"INT", SIGINT},
                                                   {"QUIT", SIGQUIT},
                                                   {"TERM", SIGTERM},
                                                   {"USR1", SIGUSR1},
                                                   {"USR2", SIGUSR2},
                                                   {"ALRM", SIGALRM},
                                                   {"URG", SIGURG},
                                                   {"XCPU", SIGXCPU}}};

int signal_named(std::string_view word) {
  std::string name = lowercase(word);
  if (name.starts_with("sig")) name.erase(0, 3);
  std::string known;
  for (const NamedSignal& signal : stop_signals) {
    if (lowercase(signal.name) == name) return signal.number;
    known += fmt::format(" {}", signal.name);
  }
  fail(ErrorCode::invalid_argument, "'{}' is not one of:{}", word, known);
}

}  // namespace

std::vector<int> parse_signals(std::string_view text) {
  std::vector<int> signals;
  if (lowercase(text) == "none") return signals;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(" ,\t"));
    if (!word.empty()) signals.push_back(signal_named(word));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return signals;
}

std::string format_signals(std::span<const int> signals) {
  std::string text;
  for (const int number : signals) {
    const auto found = std::ranges::find(stop_signals, number, &NamedSignal::number);
    if (!text.empty()) text += ' ';
    text += found != stop_signals.end() ? std::string(found->name) : std::to_string(number);
  }
  return text.empty() ? "none" : text;
}

}  // namespace belay::detail
