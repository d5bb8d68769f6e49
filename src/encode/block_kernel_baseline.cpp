#include "encode/block_kernel_body.hpp"

namespace belay::detail {

BlockResult run_block_baseline(const BlockTask& task) { return run_block(task); }

}  // namespace belay::detail
