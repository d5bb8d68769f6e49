#pragma once

#include <functional>

#include "session.hpp"

namespace belay::fti {

/// Who reports a failure: the rank that has it, or rank 0 for all.
enum class Scope { local, collective };

/// Runs the work of one call of fti.h. If that throws, says why and returns `on_failure`.
int answer(const char* call, Scope scope, int on_failure,
           const std::function<int(Session&)>& work) noexcept;

/// For a local call that returns FTI_SCES or FTI_NSCS.
inline int perform(const char* call, const std::function<void(Session&)>& work) noexcept {
  return answer(call, Scope::local, FTI_NSCS, [&](Session& session) {
    work(session);
    return FTI_SCES;
  });
}

inline void copy_name(std::span<char> to, std::string_view name) {
  to[name.copy(to.data(), to.size() - 1)] = '\0';
}

template <class T>
T* given(T* pointer, const char* what) {
  if (pointer == nullptr) reject("{} is null", what);
  return pointer;
}

}  // namespace belay::fti
