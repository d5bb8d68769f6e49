#pragma once

#include <bit>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "comm/comm.hpp"
#include "disk/checkpoint_file.hpp"
#include "disk/folder/disk_store.hpp"
#include "disk/shared_reader.hpp"
#include "memory_view.hpp"
#include "support/support.hpp"

namespace belay::test {

using Bytes = std::vector<std::byte>;
using Names = std::vector<std::string>;

/// A whole state, which every rank can make for itself.
struct Sample {
  struct Array {
    detail::SpecPtr spec;
    Bytes bytes;

    [[nodiscard]] std::uint64_t rows() const { return bytes.size() / spec->row_bytes; }
  };

  detail::Manifest description;  ///< Without its arrays.
  std::vector<Array> arrays;

  /// Uneven, and empty for writer 1 of more than two.
  [[nodiscard]] detail::RowRange rows_of(std::size_t array, int writer, int writers) const;
  /// Its data is in `order`.
  [[nodiscard]] std::shared_ptr<MemoryView> view(int writer, int writers,
                                                 std::endian order = std::endian::native) const;
};

/// Every type and distribution, and odd names. The same on every machine: golden files hold it.
Sample full_sample(std::uint64_t rows, const SnapshotInfo& info = {7, 3, 2, 100, 1.5});
/// Two arrays, whose bytes depend on the id.
Sample small_sample(const SnapshotInfo& info, std::uint64_t rows = 40);

/// One process writes the file as `writers` ranks would.
void write_alone(const Sample& sample, int writers, const std::filesystem::path& path,
                 const DiskOptions& options, std::endian order = std::endian::native);

void expect_contents(const Contents& contents, const Sample& sample, int writers);
/// Local: reads and compares everything, and verifies the file.
void expect_file(const std::filesystem::path& path, const Sample& sample, int writers);
/// Collective: each rank reads an even share.
void expect_shares(const detail::Comm& comm, detail::SnapshotReader& reader, const Sample& sample);

/// Saves, and advances until the store is idle.
void save_fully(detail::Store& store, std::shared_ptr<const detail::SnapshotView> view);

detail::FileSystem& real_files();
detail::Comm world();
/// Collective over all ranks. Runs `work` on the first `count` of them.
void on_first_ranks(int count, const std::function<void(const detail::Comm&)>& work);
/// Collective. The others wait for it before and after.
void on_rank_zero(const std::function<void()>& work);

/// Options for each way in which a file can be stored, named for SCOPED_TRACE.
struct Variant {
  std::string name;
  DiskOptions options;
};
std::vector<Variant> all_variants();

/// Sorted, without the lock. Empty if the folder is missing.
Names names_in(const std::filesystem::path& folder);
/// Flips bits of one byte in place.
void flip(const std::filesystem::path& file, std::uint64_t offset, int bits = 1);

}  // namespace belay::test
