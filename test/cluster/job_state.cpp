#include "job_state.hpp"

#include <span>

#include "belay/inspect.hpp"

namespace belay::test {

std::vector<std::uint8_t> job_bytes(std::size_t array, std::int64_t step, int rank, int ranks) {
  if (rank == 1 && ranks > 2) return {};
  constexpr std::array<std::uint64_t, job_arrays.size()> most{300'007, 9'001, 13};
  std::uint64_t random = (step * 1000 + rank) * job_arrays.size() + array;
  const auto draw = [&] {
    random = random * 6364136223846793005U + 1442695040888963407U;
    return random >> 33;
  };
  draw();
  std::vector<std::uint8_t> bytes(1 + (draw() % most.at(array)));
  // It compresses in part, and has no zeros, which are what a lost write leaves.
  for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = at % 512 < 256 ? draw() | 1 : 7;
  return bytes;
}

std::string problem_with(const std::filesystem::path& checkpoint) try {
  CheckpointReader reader(checkpoint);
  if (const auto damage = reader.verify(); !damage.empty()) return damage.front().cause;
  const Contents& contents = reader.contents();
  if (contents.arrays.size() != job_arrays.size()) return "it has other arrays";
  for (std::size_t array = 0; array < job_arrays.size(); ++array) {
    const StoredArray& stored = contents.arrays[array];
    std::vector<std::uint8_t> expected;
    for (int rank = 0; rank < contents.ranks; ++rank) {
      const auto part = job_bytes(array, contents.info.step, rank, contents.ranks);
      expected.insert(expected.end(), part.begin(), part.end());
    }
    std::vector<std::uint8_t> found(reader.bytes(array));
    reader.read(array, 0, std::as_writable_bytes(std::span(found)));
    if (found != expected) return stored.name + " differs from what the job held";
    if (!stored.md5.empty() && stored.md5 != reader.compute_md5(array)) {
      return stored.name + " has a wrong MD5";
    }
  }
  return "";
} catch (const Error& error) {
  return error.what();
}

}  // namespace belay::test
