#include "encode/compression.hpp"

#include "encode/block_pass.hpp"
#include "encode/md5.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using namespace detail;
using Bytes = std::vector<std::byte>;

TEST(CompressBlock, ShrinksSmoothNumbersAndGivesThemBack) {
  std::vector<std::uint64_t> ramp(block_bytes / 8);
  for (std::size_t at = 0; at < ramp.size(); ++at) ramp[at] = 1'000'000 + at;
  const auto block = std::as_bytes(std::span(ramp));
  for (const Compression method : {Compression::lz4, Compression::zstd}) {
    for (const std::size_t element_bytes : {8, 24, 4096}) {
      Bytes packed(block.size());
      packed.resize(compress_block(method, element_bytes, block, packed));
      EXPECT_LT(packed.size(), block.size() / 4);
      Bytes back(block.size());
      ASSERT_TRUE(decompress_block(packed, back));
      EXPECT_EQ(back, to_vector(block));
      EXPECT_FALSE(decompress_block(packed, std::span(back).first(100)));
      EXPECT_FALSE(decompress_block(std::span(packed).first(packed.size() - 1), back));
    }
  }
}

TEST(CompressBlock, DeclinesWhatWouldNotShrink) {
  for (const std::size_t length : {0, 1, 17, 18, 200, 65'536}) {
    Bytes packed(length);
    EXPECT_EQ(compress_block(Compression::lz4, 8, random_bytes(length, 1), packed), 0);
    EXPECT_FALSE(decompress_block(random_bytes(length, 2), packed));
  }
}

TEST(Md5, MatchesKnownDigestsHoweverItIsFed) {
  EXPECT_EQ(Md5().finish(), "d41d8cd98f00b204e9800998ecf8427e");
  Md5 md5;
  for (const std::string_view part : {"a", "", "bc"}) md5.add(std::as_bytes(std::span(part)));
  EXPECT_EQ(md5.finish(), "900150983cd24fb0d6963f7d28e17f72");
}

}  // namespace
}  // namespace belay::test
