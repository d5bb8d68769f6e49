// golden/v1 holds one snapshot of four ranks under 2+2, which every later release must recover.
// BELAY_WRITE_GOLDEN names a folder in which to write a new set.

#include <bit>
#include <cstdlib>

#include "belay/node_copies.hpp"
#include "io/codec.hpp"
#include "node_job.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

// Two blocks on ranks 0 and 1, so that a stripe has two pieces. A short pattern keeps git small.
std::shared_ptr<MemoryView> golden_state() {
  std::vector<std::byte> bytes(rank() < 2 ? block + 300 : 40 * rank());
  for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = std::byte((at % 251) + rank());
  auto view = std::make_shared<MemoryView>();
  view->description.info = {7, 6, 5, 5, 0.25};
  view->description.schema_version = 2;
  view->description.attributes = {{"box", 2.5}};
  view->add(detail::make_spec("cells", Scalar::uint8, {.layout = "mesh"}), bytes);
  return view;
}

class NodeGolden : public testing::Test {
 protected:
  void SetUp() override {
    if (ranks() != 4 || std::endian::native != std::endian::little) GTEST_SKIP();
    if (const char* target = std::getenv("BELAY_WRITE_GOLDEN")) {
      NodeJob(node_options(target, {2, 2})).save(golden_state());
    }
    on_first(
        [&] { fs::copy(BELAY_GOLDEN_FOLDER "/v1", folder.path(), fs::copy_options::recursive); });
  }

  RamDir folder;
  Options options = node_options(folder.path(), {2, 2});
};

TEST_F(NodeGolden, OpensAsItIs) {
  NodeJob job(options);
  job.expect_holds(job.store->candidates().at(0), *golden_state());
}

TEST_F(NodeGolden, IsDecodedFromItsParity) {
  on_first([&] {
    for (const int node : {0, 1}) lose_node(folder.path(), node);
  });
  NodeJob job(options);
  job.expect_holds(job.store->candidates().at(0), *golden_state());
}

TEST_F(NodeGolden, ANewerFormatIsRefusedAndNotSkipped) {
  on_first([&] {
    const fs::path path = file_named(folder.path(), "slot-0.rank-2");
    std::string bytes = read_file(path);
    bytes[8] = 2;
    const std::uint64_t checksum = detail::xxh3(detail::bytes_of(bytes).first(4088));
    write_file(path, bytes.replace(4088, 8, detail::Encoder().u64(checksum).bytes()));
  });
  NodeJob job(options);
  EXPECT_TRUE(all_throw(ErrorCode::too_new, "slot format 2",
                        [&] { std::ignore = job.store->open(job.store->candidates().at(0)); }));
}

TEST_F(NodeGolden, VerifyingFindsAChangeInAnyPartOfAFile) {
  on_first([&] {
    const auto damage = [&](const fs::path& path) { return verify_node_runs(path).at(0).damage; };
    EXPECT_TRUE(damage(folder.path()).empty());
    const fs::path small = file_named(folder.path(), "slot-0.rank-2");
    for (std::uint64_t offset = 0; offset < fs::file_size(small); offset += 7) {
      flip_byte(small, offset);
      ASSERT_FALSE(damage(small).empty()) << offset;
      flip_byte(small, offset);
    }
    flip_byte(file_named(folder.path(), "slot-0.rank-1"), 5000);
    const auto found = damage(folder / "node-1/");
    ASSERT_EQ(found.size(), 1);
    EXPECT_EQ(found[0].array, "cells");
    EXPECT_EQ(found[0].rank, 1);
    EXPECT_EQ(found[0].offset, 0);
  });
}

}  // namespace
}  // namespace belay::test
