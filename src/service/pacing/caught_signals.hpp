#pragma once

#include <vector>

namespace belay::detail {

/// Catches signals for as long as it lives. Several may catch the same one, and its former handler
/// comes back when the last has gone.
class CaughtSignals {
 public:
  /// Only signals that parse_signals gives.
  explicit CaughtSignals(std::vector<int> signals);
  CaughtSignals(const CaughtSignals&) = delete;
  CaughtSignals& operator=(const CaughtSignals&) = delete;
  ~CaughtSignals();

  /// Whether any has arrived since the last call.
  [[nodiscard]] bool take_arrivals();

 private:
  [[nodiscard]] unsigned arrivals() const;

  std::vector<int> signals_;
  unsigned seen_;
};

}  // namespace belay::detail
