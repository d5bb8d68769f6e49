#include "encode/block_kernel_body.hpp"

namespace belay::detail {

BlockResult run_block_baseline(const BlockTask& task) { return run_block(task); }
PairResult run_pair_baseline(const BlockTask& first, const BlockTask& second) {
  return run_pair(first, second);
}

}  // namespace belay::detail
