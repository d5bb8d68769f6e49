#pragma once

// g++ and clang each have their own way to tell.
#if defined(__SANITIZE_ADDRESS__)
#define BELAY_CHECKS_LEAKS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define BELAY_CHECKS_LEAKS
#endif
#endif

#if defined(BELAY_CHECKS_LEAKS)
#include <sanitizer/lsan_interface.h>
#endif

namespace belay::test {

/// While one lives, what its thread allocates may leak.
#if defined(BELAY_CHECKS_LEAKS)
using LeaksAllowed = __lsan::ScopedDisabler;
#else
struct [[maybe_unused]] LeaksAllowed {};
#endif

}  // namespace belay::test
