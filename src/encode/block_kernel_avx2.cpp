#include "encode/block_kernel_body.hpp"

namespace belay::detail {

BlockResult run_block_avx2(const BlockTask& task) { return run_block(task); }
PairResult run_pair_avx2(const BlockTask& first, const BlockTask& second) {
  return run_pair(first, second);
}

void scatter_avx2(const std::byte* source, std::size_t bytes, const StridedBytes& to,
                  bool streaming) {
  RowWalk(to).scatter(source, bytes, streaming);
}

}  // namespace belay::detail
