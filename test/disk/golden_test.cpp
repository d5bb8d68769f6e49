// The files in golden/ were written by the first release, and every later one must read them.
// Never replace one. BELAY_WRITE_GOLDEN=1 writes those that are missing.

#include <hdf5.h>

#include <array>
#include <cstdlib>

#include "sample.hpp"

namespace belay::test {
namespace {

using namespace detail;

const std::filesystem::path golden = BELAY_GOLDEN_FOLDER;
constexpr int writers = 3;

Sample golden_sample(const DiskOptions& options) {
  Sample sample = full_sample(60);
  // Where that takes no room, one extent has several blocks.
  if (options.compression != Compression::none) {
    sample.arrays.push_back(
        {make_spec("wide", Scalar::float64, {}), small_sample({}, 30'000).arrays[0].bytes});
  }
  return sample;
}

TEST(Golden, FilesOfVersion1AreRead) {
  for (const std::endian order : {std::endian::little, std::endian::big}) {
    for (const auto& [name, options] : all_variants()) {
      if (order == std::endian::big && !name.starts_with("plain")) continue;
      const auto path = golden / ((order == std::endian::big ? "v1-big-endian-" : "v1-") + name);
      SCOPED_TRACE(path);
      const Sample sample = golden_sample(options);
      if (std::getenv("BELAY_WRITE_GOLDEN") != nullptr && !std::filesystem::exists(path)) {
        write_alone(sample, writers, path, options, order);
      }
      expect_file(path, sample, writers);
      CheckpointFile file(path, real_files());
      EXPECT_EQ(file.contents().arrays[0].md5, options.md5 ? file.compute_md5(0) : "");
    }
  }
}

std::string text_attribute(hid_t file, const char* object, const char* name) {
  const hid_t attribute = H5Aopen_by_name(file, object, name, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t type = H5Aget_type(attribute);
  EXPECT_EQ(H5Tget_cset(type), H5T_CSET_UTF8);
  std::string text(H5Tget_size(type), '\0');
  H5Aread(attribute, type, text.data());
  H5Tclose(type);
  H5Aclose(attribute);
  return text.substr(0, text.find('\0'));
}

template <class T>
std::vector<T> dataset(hid_t file, const char* path, hid_t type,
                       const std::vector<hsize_t>& shape) {
  const hid_t opened = H5Dopen2(file, path, H5P_DEFAULT);
  const hid_t space = H5Dget_space(opened);
  std::vector<hsize_t> found(H5Sget_simple_extent_ndims(space));
  H5Sget_simple_extent_dims(space, found.data(), nullptr);
  EXPECT_EQ(found, shape) << path;
  std::vector<T> values(H5Sget_simple_extent_npoints(space));
  EXPECT_GE(H5Dread(opened, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), 0) << path;
  H5Sclose(space);
  H5Dclose(opened);
  return values;
}

TEST(Hdf5File, IsPlainToOtherPrograms) {
  const TempDir dir;
  const Sample sample = full_sample(60);
  const auto same = [&](const auto& values, std::size_t array) {
    return std::ranges::equal(std::as_bytes(std::span(values)), sample.arrays[array].bytes);
  };
  for (const Compression compression : {Compression::none, Compression::zstd}) {
    write_alone(sample, writers, dir / "a.h5",
                {.format = FileFormat::hdf5, .compression = compression, .md5 = true},
                compression == Compression::none ? std::endian::big : std::endian::little);
    const std::string md5 = CheckpointFile(dir / "a.h5", real_files()).compute_md5(7);
    const hid_t file = H5Fopen((dir / "a.h5").c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
    EXPECT_TRUE(
        same(dataset<std::uint16_t>(file, "a b:\"c\"/é", H5T_NATIVE_UINT16, {12, 3, 7}), 0));
    EXPECT_TRUE(same(dataset<double>(file, ".belay/array-1", H5T_NATIVE_DOUBLE, {1}), 1));
    EXPECT_TRUE(same(dataset<float>(file, "clock/table", H5T_NATIVE_FLOAT, {30}), 2));
    EXPECT_TRUE(same(dataset<double>(file, "state/H", H5T_NATIVE_DOUBLE, {60}), 7));
    const auto rows = dataset<std::uint64_t>(file, ".belay/rows", H5T_NATIVE_UINT64,
                                             {writers, sample.arrays.size()});
    EXPECT_EQ(rows[(2 * sample.arrays.size()) + 7], sample.rows_of(7, 2, writers).count);

    const hid_t only_id = H5Tcreate(H5T_COMPOUND, 8);
    H5Tinsert(only_id, "id: é", 0, H5T_NATIVE_INT64);
    const auto ids = dataset<std::int64_t>(file, "tracers", only_id, {30});
    EXPECT_EQ(std::memcmp(&ids[1], &sample.arrays[8].bytes[24 + 16], 8), 0);
    H5Tclose(only_id);

    EXPECT_EQ(text_attribute(file, "/", "title \"é\"/x"), "a 'b': ü\n");
    EXPECT_EQ(text_attribute(file, "state/H", "unit"), "m");
    EXPECT_EQ(text_attribute(file, "state/H", "belay_md5"), md5);
    EXPECT_EQ(text_attribute(file, "log", "belay_distribution"), "rank-local");
    H5F_info2_t info{};
    H5Fget_info2(file, &info);
    EXPECT_EQ(info.super.version, 3);
    H5Fclose(file);
  }
}

TEST(Hdf5File, OpensBesideTheProgramsOwnHandle) {
  const TempDir dir;
  const auto path = dir / "a.h5";
  write_alone(full_sample(60), writers, path, {.format = FileFormat::hdf5}, std::endian::native);
  CheckpointFile first(path, real_files());
  const hid_t own = H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  ASSERT_GE(own, 0);
  H5Fclose(own);

  const hid_t reading = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  ASSERT_GE(reading, 0);
  EXPECT_EQ(CheckpointFile(path, real_files()).compute_md5(7), first.compute_md5(7));
  H5Fclose(reading);
}

TEST(Compression, RealMeshShrinksAboutEightfold) {
  const auto source = reference_data("clamr/n512-l3-cycle06000.h5");
  if (!source) GTEST_SKIP() << "BELAY_REFERENCE_DATA is not set";
  const hid_t file = H5Fopen(source->c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  Sample sample;
  double raw_bytes = 0;
  for (const std::string name : {"H", "U", "V", "i", "j", "level"}) {
    const bool real = name < "a";
    const hid_t opened = H5Dopen2(file, name.c_str(), H5P_DEFAULT);
    const hid_t space = H5Dget_space(opened);
    Bytes bytes(H5Sget_simple_extent_npoints(space) * (real ? 8 : 4));
    H5Dread(opened, real ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT,
            bytes.data());
    H5Sclose(space);
    H5Dclose(opened);
    raw_bytes += bytes.size();
    sample.arrays.push_back({make_spec(name, real ? Scalar::float64 : Scalar::int32, {}), bytes});
  }
  H5Fclose(file);
  const TempDir dir;
  for (const Variant& variant : all_variants()) {
    if (variant.options.compression == Compression::none) continue;
    write_alone(sample, 2, dir / variant.name, variant.options);
    expect_file(dir / variant.name, sample, 2);
    const double ratio =
        raw_bytes / CheckpointFile(dir / variant.name, real_files()).storage().bytes;
    EXPECT_GT(ratio, 7.5) << variant.name;
    std::printf("%s: %.2f times smaller\n", variant.name.c_str(), ratio);
  }
}

}  // namespace
}  // namespace belay::test
