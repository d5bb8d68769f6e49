#pragma once

#include <set>

namespace belay::test {

/// What the stand-in for libcuda.so.1 and CUDA's runtime does, and has seen. It has four GPUs.
struct FakeCuda {
  int driver_version = 99'000;
  /// Choosing a GPU makes a context on it, which takes its memory.
  std::set<int> gpus_with_contexts{};
  /// While a stream is captured in the default mode, a thread that is not in relaxed mode must not
  /// allocate, free, query or wait.
  bool is_capturing = false;
  bool is_capture_broken = false;
};

FakeCuda& fake_cuda();

}  // namespace belay::test
