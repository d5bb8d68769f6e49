#include <hdf5.h>
#include <sys/stat.h>

#include "disk/native/layout.hpp"
#include "encode/block_pass.hpp"
#include "io/codec.hpp"
#include "sample.hpp"
#include "support/leaks.hpp"

namespace belay::test {
namespace {

using namespace detail;
namespace fs = std::filesystem;

class BadInput : public testing::Test {
 protected:
  bool refused(ErrorCode code, std::string_view words) {
    const auto open = [&] { CheckpointFile(path, real_files(), 0); };
    EXPECT_EQ(error_of(open).path(), path);
    const auto result = throws(code, words, open);
    EXPECT_TRUE(result);
    return result;
  }

  bool noticed() {
    bool found = true;
    const auto error =
        attempt([&] { found = !CheckpointFile(path, real_files(), 0).verify().empty(); });
    if (error) {
      EXPECT_TRUE(error->code() == ErrorCode::damaged || error->code() == ErrorCode::unknown_format)
          << error->what();
    }
    return found;
  }

  /// Each array is either refused or right.
  void expect_no_wrong_data(const Sample& sample, int writers) {
    (void)attempt([&] {
      CheckpointFile file(path, real_files(), 0);
      expect_contents(file.contents(), sample, writers);
      for (std::size_t array = 0; array < sample.arrays.size(); ++array) {
        Bytes bytes(sample.arrays[array].bytes.size());
        if (!attempt([&] { file.read(array, {0, sample.arrays[array].rows()}, bytes.data()); })) {
          EXPECT_TRUE(bytes == sample.arrays[array].bytes);
        }
      }
    });
  }

  /// Writes a file whose head says something else, with checksums that match.
  void write_claiming(const std::function<void(Header&, Catalog&)>& change) {
    write_alone(small, 1, path, {});
    const std::string bytes = read_file(path);
    Header header = decode_header(bytes);
    const Header original = header;
    Catalog catalog =
        decode_catalog(header, bytes.substr(header.catalog_offset, header.catalog_bytes));
    change(header, catalog);
    const std::string encoded = encode_catalog(catalog);
    header.catalog_bytes += encoded.size() - original.catalog_bytes;
    header.catalog_checksum = xxh3(bytes_of(encoded));
    write_file(path, encode_header(header) +
                         bytes.substr(header_bytes, original.catalog_offset - header_bytes) +
                         encoded + bytes.substr(original.directory_offset()));
  }

  TempDir dir;
  fs::path path = dir / "checkpoint";
  Sample small = small_sample({1, 1, 0, 0});
};

TEST_F(BadInput, EveryChangedByteOfABelayFileIsNoticed) {
  const Sample full = full_sample(30);
  for (const Variant& variant : all_variants()) {
    if (variant.options.format != FileFormat::mpiio) continue;
    const Sample& sample = variant.name == "plain.belay" ? full : small;
    write_alone(sample, 3, path, variant.options);
    ASSERT_FALSE(noticed());
    for (const auto& file : fs::recursive_directory_iterator(dir.path())) {
      for (std::uint64_t at = 0; file.is_regular_file() && at < file.file_size(); ++at) {
        flip(file, at, 1 << (at % 8));
        ASSERT_TRUE(noticed()) << file.path() << " at " << at;
        flip(file, at, 1 << (at % 8));
      }
    }
  }
}

TEST_F(BadInput, NoChangedByteOfAnHdf5FileYieldsWrongData) {
  const LeaksAllowed hdf5_leaks_the_headers_that_it_refuses;
  for (const Compression compression : {Compression::none, Compression::lz4}) {
    write_alone(small, 2, path, {.format = FileFormat::hdf5, .compression = compression});
    testing::internal::CaptureStderr();
    for (std::uint64_t at = 0; at < fs::file_size(path) && !HasFailure(); ++at) {
      flip(path, at, 1 << (at % 8));
      expect_no_wrong_data(small, 2);
      flip(path, at, 1 << (at % 8));
    }
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
    expect_file(path, small, 2);
  }
}

TEST_F(BadInput, DamageIsNamedByArrayWriterAndOffset) {
  const Sample sample = full_sample(90'000);
  const std::size_t log = 4;
  const std::uint64_t start = sample.rows_of(log, 2, 3).first;
  const Bytes& bytes = sample.arrays[log].bytes;
  const std::string needle(reinterpret_cast<const char*>(&bytes[start + block_bytes + 9]), 16);
  for (const FileFormat format : {FileFormat::mpiio, FileFormat::hdf5}) {
    write_alone(sample, 3, path, {.format = format});
    flip(path, read_file(path).find(needle));
    CheckpointFile file(path, real_files());
    const auto found = file.verify();
    ASSERT_EQ(found.size(), 1);
    EXPECT_EQ(found[0].array, "log");
    EXPECT_EQ(found[0].writer, 2);
    EXPECT_EQ(found[0].offset, start + block_bytes);
    Bytes read(bytes.size());
    file.read(log, {0, start + block_bytes}, read.data());
    EXPECT_TRUE(throws(ErrorCode::damaged, "array 'log'",
                       [&] { file.read(log, {bytes.size() - 1, 1}, read.data()); }));
  }
}

TEST_F(BadInput, MissingAndTrailingBytes) {
  write_alone(small, 2, path, {});
  const std::string whole = read_file(path);
  for (std::size_t length = 0; length < whole.size(); ++length) {
    fs::remove(path);
    write_file(path, whole.substr(0, length));
    ASSERT_TRUE(refused(ErrorCode::damaged, length == 0 ? "empty" : "cut short"));
  }
  write_file(path, whole + '\0');
  refused(ErrorCode::damaged, "bytes added");
  write_alone(small, 2, path, {.format = FileFormat::hdf5});
  fs::resize_file(path, fs::file_size(path) - 1);
  refused(ErrorCode::damaged, "truncated");
}

TEST_F(BadInput, SubfilesThatAreMissingResizedOrAnothers) {
  write_alone(small, 2, dir / "other", {.subfiles = 2});
  write_alone(small, 2, path, {.subfiles = 2});
  const auto subfile_of = [&](const fs::path& file) {
    return dir / CheckpointFile(file, real_files()).storage().subfile_folder / "data-1";
  };
  const auto check = [&] { CheckpointFile(path, real_files()).check_subfiles(); };
  fs::copy(subfile_of(dir / "other"), subfile_of(path), fs::copy_options::overwrite_existing);
  EXPECT_TRUE(noticed());
  fs::resize_file(subfile_of(path), 100'000);
  EXPECT_TRUE(throws(ErrorCode::damaged, "bytes added", check));
  fs::remove(subfile_of(path));
  EXPECT_TRUE(throws(ErrorCode::damaged, "data-1 is missing", check));
}

TEST_F(BadInput, ForeignFiles) {
  refused(ErrorCode::io_failed, "No such file");
  write_file(path, "step,mass\n1,2.5\n");
  refused(ErrorCode::unknown_format, "neither");
  H5Fclose(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  refused(ErrorCode::unknown_format, "not one that belay wrote");
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  refused(ErrorCode::unknown_format, "not a regular file");
}

TEST_F(BadInput, NewerFiles) {
  write_claiming([](Header& header, Catalog&) { header.version = 2; });
  refused(ErrorCode::too_new, "version 2");
  write_claiming([](Header& header, Catalog&) { header.features |= 1U << 20U; });
  refused(ErrorCode::too_new, "0x100000");
}

TEST_F(BadInput, AbsurdClaims) {
  using Change = std::function<void(Header&, Catalog&)>;
  const std::vector<std::pair<std::string, Change>> claims{
      {"claims a catalog", [](auto& header, auto&) { header.catalog_bytes = 1ULL << 50U; }},
      {"cut short", [](auto& header, auto&) { header.catalog_offset = 1ULL << 50U; }},
      {"writers", [](auto&, auto& catalog) { catalog.contents.ranks = 1 << 30; }},
      {"cut short", [](auto&, auto& catalog) { catalog.contents.ranks = 1 << 20; }},
      {"rows", [](auto&, auto& catalog) { catalog.contents.arrays[0].rows = ~0ULL; }},
      {"cannot hold", [](auto&, auto& catalog) { catalog.contents.arrays[0].rows = 1ULL << 40U; }},
      {"out of order", [](auto&, auto& catalog) { catalog.specs[1] = catalog.specs[0]; }},
      {"subfiles", [](auto& header, auto& catalog) {
         header.features |= feature::subfiles;
         catalog.subfile_folder = "../a.0123456789abcdef.parts";
         catalog.subfile_bytes = {1};
       }}};
  for (const auto& [words, change] : claims) {
    write_claiming(change);
    refused(ErrorCode::damaged, words);
  }
  write_claiming([](Header&, Catalog& catalog) { ++catalog.contents.arrays[0].rows; });
  EXPECT_TRUE(noticed());
}

TEST_F(BadInput, ApplicationsHdf5ErrorHandlerIsKeptAndNotCalled) {
  int calls = 0;
  const H5E_auto2_t count = [](hid_t, void* counter) { return ++*static_cast<int*>(counter); };
  H5Eset_auto2(H5E_DEFAULT, count, &calls);
  write_alone(small, 1, path, {.format = FileFormat::hdf5, .md5 = true});
  fs::resize_file(path, 100);
  refused(ErrorCode::damaged, "HDF5");
  EXPECT_EQ(calls, 0);
  EXPECT_LT(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT), 0);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET), 0);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

}  // namespace
}  // namespace belay::test
