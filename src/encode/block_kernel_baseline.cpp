#include "encode/block_kernel_body.hpp"

namespace belay::detail {

BlockResult run_block_baseline(const BlockTask& task) { return run_block(task); }
PairResult run_pair_baseline(const BlockTask& first, const BlockTask& second) {
  return run_pair(first, second);
}

void scatter_baseline(const std::byte* source, std::size_t bytes, const StridedBytes& to,
                      bool streaming) {
  RowWalk(to).scatter(source, bytes, streaming);
}

}  // namespace belay::detail
