// Needs about 5 GiB of memory and 3 GiB of disk.

#include <fstream>

#include "disk/write_checkpoint.hpp"
#include "sample.hpp"
#include "support/small_disk.hpp"

namespace belay::test {
namespace {

using namespace detail;

constexpr std::uint64_t mebibyte = 1U << 20U;

/// One array whose row r holds r, made on the fly.
class CountingView final : public SnapshotView {
 public:
  CountingView(std::uint64_t first, std::uint64_t rows) : first_(first) {
    manifest_.arrays.push_back({make_spec("count", Scalar::uint64, {}), rows});
  }

  const Manifest& manifest() const override { return manifest_; }
  bool needs_staging(std::size_t) const override { return true; }
  std::span<const std::uint64_t> checksums(std::size_t) const override { return {}; }
  std::span<const std::byte> read(std::size_t, std::uint64_t offset, std::size_t length,
                                  std::span<std::byte> staging) const override {
    auto* rows = reinterpret_cast<std::uint64_t*>(staging.data());
    for (std::size_t row = 0; row < length / 8; ++row) rows[row] = first_ + (offset / 8) + row;
    return staging.first(length);
  }

 private:
  std::uint64_t first_;
  Manifest manifest_;
};

std::uint64_t status_bytes(const std::string& key) {
  const std::string status = read_file("/proc/self/status");
  return 1024 * std::stoull(status.substr(status.find(key + ":") + key.size() + 1));
}

std::uint64_t peak_growth(const std::function<void()>& work) {
  write_file("/proc/self/clear_refs", "5");
  const std::uint64_t before = status_bytes("VmRSS");
  work();
  return std::max(before, status_bytes("VmHWM")) - before;
}

TEST(Large, RankAbove2GiBIsWrittenInBoundedMemoryAndReadByOne) {
  const std::uint64_t big = (2100 * mebibyte / 8) + 3;
  const std::uint64_t little = 1'000'003;
  const CountingView view(rank() * little, is_last_rank() ? big : little);
  std::vector<std::uint64_t> all(rank() == 0 ? big + ((ranks() - 1) * little) : 0);
  for (Variant variant : all_variants()) {
    SCOPED_TRACE(variant.name);
    variant.options.buffer_bytes = DiskOptions().buffer_bytes;
    variant.options.md5 = variant.name == "lz4.belay";
    const TempDir dir;
    EXPECT_LT(peak_growth([&] {
                write_checkpoint(world(), view, dir / "a", variant.options, real_files());
              }),
              48 * mebibyte);
    on_first_ranks(1, [&](const Comm& comm) {
      std::memset(all.data(), 0xff, 8 * all.size());
      const ReadRequest request{0, {0, all.size()}, reinterpret_cast<std::byte*>(all.data())};
      EXPECT_LT(peak_growth([&] {
                  open_checkpoint(comm, dir / "a", real_files(), 0)->read({&request, 1});
                }),
                32 * mebibyte);
      const std::uint64_t* rows = all.data();
      std::uint64_t right = 0;
      for (const std::uint64_t count = all.size(); right < count && rows[right] == right;) ++right;
      EXPECT_EQ(right, all.size());
    });
  }
}

Sample noise(std::uint64_t id, std::size_t bytes) {
  Sample sample = small_sample({1, id, 0, static_cast<std::int64_t>(id)});
  sample.arrays[0].bytes = random_bytes(bytes / 8 * 8, id);
  return sample;
}

TEST(Large, ReallyFullDiskIsOneErrorAndLosesNothing) {
  const TempDir dir;
  std::optional<SmallDisk> disk;
  if (rank() == 0) disk.emplace(dir.path(), 4);
  if (!world().any(disk && disk->mounted())) GTEST_SKIP() << "cannot mount a tmpfs";
  for (Variant variant : all_variants()) {
    SCOPED_TRACE(variant.name);
    variant.options.directory = dir / "run";
    variant.options.keep = 1;
    const auto store =
        std::make_unique<DiskStore>(world(), variant.options, Log({}, rank()), real_files());
    std::uint64_t id = 1;
    Sample last = noise(id, 1000);
    save_fully(*store, last.view(rank(), ranks()));
    // Sizes creep up to the edge and past it.
    int refusals = 0;
    for (std::size_t bytes = mebibyte; bytes < 5 * mebibyte; bytes += 150'000) {
      Sample next = noise(++id, bytes);
      if (const auto error = attempt([&] { save_fully(*store, next.view(rank(), ranks())); })) {
        EXPECT_EQ(error->code(), ErrorCode::no_space) << error->what();
        ++refusals;
      } else {
        last = std::move(next);
      }
      expect_shares(world(), *store->open(store->candidates().at(0)), last);
    }
    EXPECT_GT(refusals, 0);
    save_fully(*store, noise(++id, 1000).view(rank(), ranks()));

    // Not one page is left.
    on_rank_zero([&] { std::ofstream(dir / "filler") << std::string(4 * mebibyte, 'x'); });
    EXPECT_TRUE(all_throw(ErrorCode::no_space, "",
                          [&] { save_fully(*store, noise(id + 1, 1000).view(rank(), ranks())); }));
    const Candidate newest = store->candidates().at(0);
    store->begin_restore(newest);
    expect_shares(world(), *store->open(newest), noise(id, 1000));
    store->end_restore(newest);
    store->close(false);
    on_rank_zero([&] {
      std::filesystem::remove(dir / "filler");
      std::filesystem::remove_all(dir / "run");
    });
  }
}

}  // namespace
}  // namespace belay::test
