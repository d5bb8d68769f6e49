#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace belay::test {

/// In the order in which a checkpoint has them.
inline constexpr std::array<const char*, 3> job_arrays{"large", "medium", "tiny"};

/// What a rank of cluster_job holds at a step. Sizes are uneven, unaligned and change with the
/// step. Rank 1 of three or more has nothing.
std::vector<std::uint8_t> job_bytes(std::size_t array, std::int64_t step, int rank, int ranks);

/// Verifies a checkpoint of cluster_job, and compares it with job_bytes. Empty if all is well.
std::string problem_with(const std::filesystem::path& checkpoint);

}  // namespace belay::test
