#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "belay/belay.hpp"
#include "support/support.hpp"

namespace belay::test {

/// A registry with a service on all ranks, which keeps the service's warnings.
struct ProtectedState {
  explicit ProtectedState(Options options = {}, const RegistryOptions& registry = {})
      : state(registry), service(MPI_COMM_WORLD, state, with_logger(std::move(options))) {}
  ~ProtectedState() {
    // After a failure, the other ranks may never get here.
    if (!testing::Test::HasFailure() && std::uncaught_exceptions() == 0) service.close();
  }

  /// Counts up from `first`.
  Array<double> ramp(const std::string& name, std::uint64_t rows, double first,
                     const ArrayOptions& options = {}) {
    auto array = state.allocate<double>(name, rows, options);
    std::iota(array.write().begin(), array.write().end(), first);
    return array;
  }

  Options with_logger(Options options) {
    options.logger = [this](Severity severity, std::string_view message) {
      if (severity == Severity::warning) warnings += std::string(message) + '\n';
    };
    return options;
  }
  /// Only rank 0 hears them.
  [[nodiscard]] bool has_warned(std::string_view words) const {
    return rank() == 0 ? warnings.find(words) != std::string::npos : warnings.empty();
  }

  std::string warnings;
  Registry state;
  Service service;
};

inline std::vector<double> ramp_of(std::size_t count, double first) {
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

template <class T>
std::vector<T> values_of(const Array<T>& array) {
  return to_vector(array.read());
}

}  // namespace belay::test
