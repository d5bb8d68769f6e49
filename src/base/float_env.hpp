#pragma once

#include <array>
#include <cfenv>
#include <cstdint>
#include <utility>

// Applications trap floating-point exceptions, round in other ways and flush denormals. belay's
// code runs without all that, and the application's callbacks with it.

namespace belay::detail {

#if defined(__x86_64__)

/// Traps, flags and modes. fegetenv and fesetenv would cost more than most callbacks do.
class FloatState {
 public:
  static FloatState current() {
    FloatState state;
    asm volatile("stmxcsr %0; fnstcw %1; fnstsw %2"
                 : "=m"(state.sse_), "=m"(state.x87_control_), "=m"(state.x87_flags_)
                 :
                 : "memory");
    state.x87_flags_ &= flag_bits;
    return state;
  }

  /// For the current state. Keeps the flags, so that for most callers nothing has to be loaded.
  void replace_by_default() const {
    FloatState state = *this;
    state.sse_ = 0x1f80U | (state.sse_ & flag_bits);
    state.x87_control_ = 0x37f;
    state.load_over(*this);
  }
  void load() const { load_over(current()); }

 private:
  void load_over(const FloatState& now) const {
    if (now.sse_ != sse_) asm volatile("ldmxcsr %0" : : "m"(sse_) : "memory");
    if (now.x87_control_ == x87_control_ && now.x87_flags_ == x87_flags_) return;
    std::array<std::uint16_t, 14> x87{};
    asm volatile("fnstenv %0" : "=m"(x87));
    x87[0] = x87_control_;
    x87[2] = static_cast<std::uint16_t>((x87[2] & 0x7f00U) | x87_flags_);
    asm volatile("fldenv %0" : : "m"(x87) : "memory");
  }

  static constexpr std::uint16_t flag_bits = 0x3f;

  std::uint32_t sse_ = 0;
  std::uint16_t x87_control_ = 0;
  std::uint16_t x87_flags_ = 0;
};

#else

class FloatState {
 public:
  static FloatState current() {
    FloatState state;
    std::fegetenv(&state.environment_);
    return state;
  }
  void replace_by_default() const { std::fesetenv(FE_DFL_ENV); }
  void load() const { std::fesetenv(&environment_); }

 private:
  std::fenv_t environment_{};
};

#endif

/// While one lives, this thread traps nothing, rounds to nearest and keeps denormals. Then the
/// caller's traps, modes and flags are back. One inside another does nothing.
///
/// Compilers may move arithmetic on local values across either end, so guard whole functions that
/// take their numbers from memory or from calls.
class DefaultFloatEnv {
 public:
  DefaultFloatEnv() {
    if (outermost != nullptr) return;
    outermost = this;
    enter();
  }
  DefaultFloatEnv(const DefaultFloatEnv&) = delete;
  DefaultFloatEnv& operator=(const DefaultFloatEnv&) = delete;
  ~DefaultFloatEnv() {
    if (outermost != this) return;
    outermost = nullptr;
    callers_.load();
  }

 private:
  friend class CallersFloatEnv;

  void enter() {
    callers_ = FloatState::current();
    callers_.replace_by_default();
  }

  // Per thread, like the state that it stands for. Null while the application's code runs.
  static inline thread_local DefaultFloatEnv* outermost = nullptr;
  FloatState callers_;
};

/// Suspends a DefaultFloatEnv, if there is one. What the application does to its environment
/// meanwhile stays, as if belay were not in between.
class CallersFloatEnv {
 public:
  CallersFloatEnv() : suspended_(std::exchange(DefaultFloatEnv::outermost, nullptr)) {
    if (suspended_ != nullptr) suspended_->callers_.load();
  }
  CallersFloatEnv(const CallersFloatEnv&) = delete;
  CallersFloatEnv& operator=(const CallersFloatEnv&) = delete;
  ~CallersFloatEnv() {
    DefaultFloatEnv::outermost = suspended_;
    if (suspended_ != nullptr) suspended_->enter();
  }

 private:
  DefaultFloatEnv* suspended_;
};

/// Runs the application's code in the application's floating-point environment.
template <class Callback, class... Args>
decltype(auto) call_application(Callback&& callback, Args&&... args) {
  const CallersFloatEnv callers_env;
  return std::forward<Callback>(callback)(std::forward<Args>(args)...);
}

}  // namespace belay::detail
