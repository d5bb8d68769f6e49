#include "disk/write_checkpoint.hpp"
#include "encode/md5.hpp"
#include "faulty_file_system.hpp"
#include "sample.hpp"

namespace belay::test {
namespace {

using namespace detail;

void write_on(const Comm& comm, const Sample& sample, const std::filesystem::path& path,
              const DiskOptions& options, FileSystem& files = real_files()) {
  write_checkpoint(comm, *sample.view(comm.rank(), comm.size()), path, options, files);
}

void read_on(const Comm& comm, const Sample& sample, const std::filesystem::path& path,
             int writers) {
  const auto reader = open_checkpoint(comm, path, real_files(), 0);
  expect_contents(reader->contents(), sample, writers);
  expect_shares(comm, *reader, sample);
  if (comm.size() != writers) return;
  const auto rows = reader->written_rows();
  for (std::size_t array = 0; array < rows.size(); ++array) {
    EXPECT_TRUE(rows[array] == sample.rows_of(array, comm.rank(), writers));
  }
}

TEST(RoundTrip, WrittenOnFourRanksIsReadOnAnyNumber) {
  const TempDir dir;
  const Sample sample = full_sample(40'000);
  const int writers = std::min(4, ranks());
  for (const auto& [name, options] : all_variants()) {
    SCOPED_TRACE(name);
    const auto path = dir / name;
    const DiskOptions& how = options;
    on_first_ranks(writers, [&](const Comm& comm) { write_on(comm, sample, path, how); });
    for (const int readers : {3, 4, 7}) {
      on_first_ranks(readers, [&](const Comm& comm) { read_on(comm, sample, path, writers); });
    }
    on_rank_zero([&] { expect_file(path, sample, writers); });
  }
}

TEST(RoundTrip, FewRowsNoRowsAndNoArrays) {
  const TempDir dir;
  const SnapshotInfo info{1, 1, 0, 0};
  for (const Sample& sample : {small_sample(info, 2), small_sample(info, 0), Sample{}}) {
    for (const Variant& variant : all_variants()) {
      SCOPED_TRACE(variant.name);
      write_on(world(), sample, dir / variant.name, variant.options);
      read_on(world(), sample, dir / variant.name, ranks());
      on_rank_zero([&] { expect_file(dir / variant.name, sample, ranks()); });
    }
  }
  // Replacing a file has taken its subfiles with it.
  EXPECT_EQ(names_in(dir.path()).size(), all_variants().size() + 1);
}

TEST(RoundTrip, RowsAndElementsLargerThanOneWrite) {
  const TempDir dir;
  Sample sample;
  sample.arrays = {{make_spec("grids", Scalar::int32, {.row_shape = {3, 301, 331}}), {}},
                   {make_spec("records", ElementType::opaque(700'001), {}), {}}};
  for (auto& [spec, bytes] : sample.arrays) bytes = random_bytes(3 * spec->row_bytes, 1);
  for (Variant variant : all_variants()) {
    SCOPED_TRACE(variant.name);
    variant.options.buffer_bytes = 3'000'000;
    write_on(world(), sample, dir / variant.name, variant.options);
    read_on(world(), sample, dir / variant.name, ranks());
  }
}

TEST(RoundTrip, StagedSnapshotWithoutChecksumsToAnOddPath) {
  const TempDir dir;
  const auto folder = dir / "run: 'a' \"b\" é";
  on_rank_zero([&] { std::filesystem::create_directory(folder); });
  const Sample sample = full_sample(20'000);
  const auto view = sample.view(rank(), ranks());
  view->staged = true;
  view->checksummed = false;
  for (Variant variant : all_variants()) {
    SCOPED_TRACE(variant.name);
    variant.options.hints = {{"romio_ds_write", "disable"}};
    const auto path = folder / ("nfs:ü " + variant.name + ".other");
    write_checkpoint(world(), *view, path, variant.options, real_files());
    read_on(world(), sample, path, ranks());
  }
}

TEST(RoundTrip, DigestsDependOnNeitherPartitionNorFormatNorByteOrder) {
  const TempDir dir;
  const Sample sample = full_sample(9'000);
  on_rank_zero([&] {
    for (const std::endian order : {std::endian::little, std::endian::big}) {
      for (Variant variant : all_variants()) {
        SCOPED_TRACE(variant.name);
        variant.options.md5 = true;
        const int writers = order == std::endian::big ? 3 : 1;
        write_alone(sample, writers, dir / variant.name, variant.options, order);
        expect_file(dir / variant.name, sample, writers);
        const CheckpointFile file(dir / variant.name, real_files());
        EXPECT_EQ(file.storage().byte_order, order);
        const auto little = sample.view(0, 1, std::endian::little);
        for (std::size_t array = 0; array < sample.arrays.size(); ++array) {
          Md5 md5;
          md5.add(little->data[array]);
          EXPECT_EQ(file.contents().arrays[array].md5, md5.finish());
        }
      }
    }
  });
}

TEST(RoundTrip, AnyByteRangeOfAForeignByteOrder) {
  const TempDir dir;
  const Sample sample = full_sample(20'000);
  on_rank_zero([&] {
    for (const Variant& variant : all_variants()) {
      write_alone(sample, 3, dir / variant.name, variant.options, std::endian::big);
      CheckpointFile file(dir / variant.name, real_files());
      for (std::size_t array = 0; array < sample.arrays.size(); ++array) {
        const Bytes& whole = sample.arrays[array].bytes;
        for (const std::size_t length : {1, 5, 65'537}) {
          if (whole.size() < length) continue;
          const std::size_t offset = (whole.size() - length) * 5 / 7;
          Bytes part(length);
          file.read_bytes(array, offset, part);
          EXPECT_TRUE(std::equal(part.begin(), part.end(), whole.begin() + offset));
        }
      }
      EXPECT_TRUE(
          throws(ErrorCode::invalid_argument, "outside", [&] { file.read(1, {1, 1}, nullptr); }));
    }
  });
}

TEST(RoundTrip, DamagedMemoryIsNotWritten) {
  const TempDir dir;
  const auto view = small_sample({1, 1, 0, 0}, 30'000).view(rank(), ranks());
  if (is_last_rank()) view->data[0].back() ^= std::byte{4};
  for (const Variant& variant : all_variants()) {
    EXPECT_TRUE(all_throw(ErrorCode::damaged, "array 'depth': the snapshot in memory", [&] {
      write_checkpoint(world(), *view, dir / variant.name, variant.options, real_files());
    }));
  }
  on_rank_zero([&] { EXPECT_EQ(names_in(dir.path()), Names{}); });
}

TEST(RoundTrip, SubfilesGoByNodeOrByCount) {
  const TempDir dir;
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  std::int64_t nodes = Comm(node).rank() == 0 ? 1 : 0;
  MPI_Comm_free(&node);
  world().sum({&nodes, 1});
  const Sample sample = full_sample(100);
  for (const int asked : {one_per_node, 3, 1000}) {
    write_on(world(), sample, dir / "a.belay", {.subfiles = asked});
    read_on(world(), sample, dir / "a.belay", ranks());
    on_rank_zero([&] {
      const StorageInfo storage = CheckpointFile(dir / "a.belay", real_files()).storage();
      EXPECT_EQ(storage.subfiles, asked == one_per_node ? nodes : std::min(asked, ranks()));
      EXPECT_EQ(names_in(dir / storage.subfile_folder).size(), storage.subfiles);
      expect_file(dir / "a.belay", sample, ranks());
    });
  }
}

TEST(RoundTrip, ReaderFetchesLittleMoreThanItsRows) {
  const TempDir dir;
  on_rank_zero([&] {
    const Sample sample = small_sample({1, 1, 0, 0}, 200'000);
    write_alone(sample, 2000, dir / "many.belay", {});
    FaultyFileSystem files;
    CheckpointFile file(dir / "many.belay", files);
    Bytes row(8);
    file.read(0, {123'456, 1}, row.data());
    EXPECT_TRUE(std::equal(row.begin(), row.end(), &sample.arrays[0].bytes[8 * 123'456]));
    EXPECT_LT(files.bytes_read(), 4000);
  });
}

TEST(RoundTrip, ReplicatedDataIsStoredOnceAndNoiseRaw) {
  const TempDir dir;
  const Sample sample = full_sample(40'000);
  write_on(world(), sample, dir / "raw", {});
  write_on(world(), sample, dir / "packed", {.compression = Compression::lz4});
  CheckpointFile raw(dir / "raw", real_files());
  CheckpointFile packed(dir / "packed", real_files());
  const std::size_t table = 2;
  const std::size_t noise = 4;
  EXPECT_EQ(raw.stored_bytes(table), sample.arrays[table].bytes.size());
  EXPECT_LT(packed.stored_bytes(table), sample.arrays[table].bytes.size() / 4);
  EXPECT_EQ(packed.stored_bytes(noise), sample.arrays[noise].bytes.size());
  EXPECT_EQ(packed.storage().bytes, std::filesystem::file_size(dir / "packed"));
}

TEST(RoundTrip, BadTargetsAndHintsAreRefused) {
  const TempDir dir;
  const Sample sample = small_sample({});
  EXPECT_TRUE(all_throw(ErrorCode::io_failed, "folder does not exist",
                        [&] { write_on(world(), sample, dir / "missing/a.belay", {}); }));
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "regular file",
                        [&] { write_on(world(), sample, dir.path(), {}); }));
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "hint", [&] {
    write_on(world(), sample, dir / "a", {.hints = {{std::string(5000, 'k'), "v"}}});
  }));
}

}  // namespace
}  // namespace belay::test
