#include "encode/block_kernel_body.hpp"

namespace belay::detail {

BlockResult run_block_avx2(const BlockTask& task) { return run_block(task); }
PairResult run_pair_avx2(const BlockTask& first, const BlockTask& second) {
  return run_pair(first, second);
}

}  // namespace belay::detail
