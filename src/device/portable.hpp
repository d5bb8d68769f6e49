#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "belay/element_type.hpp"

// The kernels' bodies compile for the host too, so that tests can run them thread by thread.

#if defined(__CUDACC__)
#define BELAY_PORTABLE __host__ __device__ inline
#else
#define BELAY_PORTABLE inline
#endif

#if defined(__CUDA_ARCH__)
#define BELAY_UNROLL _Pragma("unroll")
#define BELAY_NO_UNROLL _Pragma("unroll 1")
#else
#define BELAY_UNROLL
#define BELAY_NO_UNROLL
#endif

namespace belay::detail {

template <class T>
BELAY_PORTABLE T load_unaligned(const void* from) {
  T value;
  memcpy(&value, from, sizeof value);
  return value;
}

/// A GPU reads memcpy's operands byte by byte unless it is told that they are aligned.
template <class T>
BELAY_PORTABLE T load_aligned(const void* from) {
#if defined(__CUDA_ARCH__)
  return *static_cast<const T*>(from);
#else
  return load_unaligned<T>(__builtin_assume_aligned(from, alignof(T)));
#endif
}

template <class T>
BELAY_PORTABLE void store_aligned(void* to, const T& value) {
#if defined(__CUDA_ARCH__)
  *static_cast<T*>(to) = value;
#else
  memcpy(__builtin_assume_aligned(to, alignof(T)), &value, sizeof value);
#endif
}

template <class T>
BELAY_PORTABLE T load_number(const std::byte* from) {
  return reinterpret_cast<std::uintptr_t>(from) % sizeof(T) == 0 ? load_aligned<T>(from)
                                                                 : load_unaligned<T>(from);
}

/// Other threads may add at the same time. On the host they run one after another.
BELAY_PORTABLE void add_atomically(std::int64_t& total, std::int64_t term) {
#if defined(__CUDA_ARCH__)
  atomicAdd(reinterpret_cast<unsigned long long*>(&total), static_cast<unsigned long long>(term));
#else
  total += term;
#endif
}

template <class T>
BELAY_PORTABLE T lesser(T a, T b) {
  return b < a ? b : a;
}

}  // namespace belay::detail
