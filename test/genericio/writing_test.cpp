#include <complex>

#include "belay/belay.hpp"
#include "genericio/gio_fixture.hpp"

namespace belay::test {
namespace {

using enum FileFormat;

void save_to(const std::filesystem::path& directory, Registry& state) {
  Service service(MPI_COMM_WORLD, state, {.disk = {.directory = directory, .md5 = true}});
  service.snapshot({.step = 7, .level = Level::disk});
  service.close();
}

TEST_F(GenericIoAlone, OddColumnsGetNamesAndSurviveTheWayBack) {
  const GioSample sample{.columns = {{"x", 3 + 4 + 32},
                                     {"x", 2},
                                     {"x~1", 0, 1},
                                     {"", 2, 2},
                                     {"a/b"},
                                     {"a", 3, 8, 3},
                                     {"c/d", 3 + 8 + 16},
                                     {"\xff\n%"},
                                     {"..", 3, 2},
                                     {".belay", 1024, 12},
                                     {std::string(256, 'z')}},
                         .has_reversed_coords = true};
  sample.write(path);
  CheckpointReader file(path);
  std::vector<std::string> names(sample.columns.size());
  for (std::size_t at = 0; at < names.size(); ++at) {
    const StoredArray& array = file.contents().arrays[at];
    const auto column = std::get<std::int64_t>(array.options.attributes.at("genericio_column"));
    names[column] = array.name + " " + to_string(array.type);
    EXPECT_EQ(bytes_of_array(file, at), gio_values(sample.columns[column], 0, 200));
  }
  EXPECT_EQ(names, (std::vector<std::string>{
                       "x float32", "x~1~ int32", "x~1 uint8", "~3 int16", "a%2Fb~4 uint32",
                       "a float64", "c/d float32", "%FF%0A%25~7 uint32", "%2E%2E~8 opaque(2)",
                       "%2Ebelay~9 opaque(12)", std::string(256, 'z') + " uint32"}));
  for (const FileFormat format : {hdf5, mpiio}) {
    EXPECT_TRUE(read_file(converted(converted(path, format), genericio)) == read_file(path));
  }
}

TEST_F(GenericIoAlone, AnyKindOfFileIsWrittenBackAsThePlainOne) {
  GioSample{.is_big_endian = true, .blocks = GioBlocks::blosc, .partitions = 2}.write(path);
  GioSample{}.write(folder / "plain");
  convert_checkpoint(path, path, {.format = genericio});
  EXPECT_TRUE(read_file(path) == read_file(folder / "plain"));
}

TEST_F(GenericIo, ACheckpointKeepsItsScalarsAndItsIdentity) {
  const std::vector<std::complex<float>> saved(3 * rank(), {1, static_cast<float>(rank())});
  auto waves = saved;
  double time = 2.5;
  Registry state;
  state.bind("state/waves", waves, {.layout = "cells", .attributes = {{"unit", "m"}}});
  state.allocate<int>("level", waves.size(), {.layout = "cells"});
  state.bind("clock/time", time);
  save_to(folder / "runs", state);
  const auto source = folder / "runs/step-00000007.belay";
  if (rank() == 0) convert_checkpoint(source, path, {.format = genericio});

  waves.clear();
  time = 0;
  Service service(MPI_COMM_WORLD, state, {});
  const SnapshotInfo info = service.restart(path);
  service.close();
  EXPECT_EQ(info, CheckpointReader(source).contents().info);
  EXPECT_EQ(waves, saved);
  EXPECT_EQ(time, 2.5);
  EXPECT_EQ(CheckpointReader(path).contents().arrays[2].options.attributes.at("unit"),
            Attribute("m"));

  // What a reader sees that knows nothing of belay.
  if (rank() != 0) return;
  std::string bytes = read_file(path);
  bytes.at(bytes.find("belay")) = 0;
  seal_gio(bytes, 0, *reinterpret_cast<const std::uint64_t*>(&bytes[8]));
  write_file(folder / "foreign", bytes);
  const Contents plain = CheckpointReader(folder / "foreign").contents();
  ASSERT_EQ(plain.arrays.size(), 2U);
  EXPECT_EQ(plain.arrays[1].type, Scalar::float32);
  EXPECT_EQ(plain.arrays[1].options.row_shape, std::vector<std::uint64_t>{2});
}

TEST_F(GenericIoAlone, RefusesWhatItCannotHoldAndLeavesTheTarget) {
  write_file(path, "before");
  int count = 0;
  const auto refuses = [&](ErrorCode code, const char* words, const auto& add) {
    Registry state;
    state.allocate<double>("a", 5);
    state.allocate<double>("b", 5);
    add(state);
    const auto runs = folder / std::to_string(count++);
    save_to(runs, state);
    EXPECT_TRUE(throws(code, words, [&] {
      convert_checkpoint(runs / "step-00000007.belay", path, {.format = genericio});
    }));
  };
  const auto mismatch = ErrorCode::schema_mismatch;
  refuses(mismatch, "'tracers' differ from those of 'a', 'b'. Convert to HDF5",
          [](Registry& state) { state.allocate<int>("tracers", 2); });
  refuses(mismatch, "no patches or fields, such as 'p/data'",
          [](Registry& state) { state.allocate_patches<int>("p", 2); });
  refuses(mismatch, "unlike '$partition'",
          [](Registry& state) { state.allocate<int>("$partition", 5); });
  refuses(mismatch, "unlike 'nnn",
          [](Registry& state) { state.allocate<int>(std::string(257, 'n'), 5); });
  refuses(ErrorCode::limit_exceeded, "'table'",
          [](Registry& state) { state.allocate<char>("table", 17 << 20, replicated); });

  GioSample{}.write(folder / "damaged");
  std::string bytes = read_file(folder / "damaged");
  bytes[bytes.size() - 9] ^= 1;
  write_file(folder / "damaged", bytes);
  EXPECT_TRUE(throws(ErrorCode::damaged, "'u16'",
                     [&] { convert_checkpoint(folder / "damaged", path, {.format = genericio}); }));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "without compression", [&] {
    convert_checkpoint(folder / "damaged", path, {.format = genericio, .md5 = true});
  }));
  EXPECT_EQ(read_file(path), "before");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), count + 2);
}

TEST_F(GenericIo, AServiceDoesNotWriteIt) {
  Registry state;
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "cannot be GenericIO", [&] {
    const Service service(MPI_COMM_WORLD, state,
                          {.disk = {.directory = path, .format = genericio}});
  }));
}

TEST_F(GenericIoAlone, RealFilesGoToHdf5AndComeBackByteForByte) {
  const auto data = reference_data("genericio");
  if (!data) GTEST_SKIP() << "BELAY_REFERENCE_DATA is not set";
  for (const std::string name :
       {"r1", "r4_uneven", "r4_blocks", "r4_blosc", "r4_part", "r4_part_blosc", "r4_cart_vec4"}) {
    SCOPED_TRACE(name);
    const bool is_cart = name == "r4_cart_vec4";
    std::vector<GioColumn> columns = usual_columns();
    if (is_cart) columns.push_back({"vec4"});
    const auto as_hdf5 = converted(*data / (name + ".gio"), hdf5);
    expect_gio_values(as_hdf5, columns, name == "r1" || is_cart ? 1000 : 2000);
    const std::string plain = name == "r1" || is_cart ? name : "r4_uneven";
    EXPECT_TRUE(read_file(converted(as_hdf5, genericio)) == read_file(*data / (plain + ".gio")));
    if (!is_cart) continue;
    const Contents contents = CheckpointReader(as_hdf5).contents();
    EXPECT_EQ(contents.attributes.at("genericio_dims"), Attribute(std::vector{2.0, 2.0, 1.0}));
    EXPECT_EQ(contents.arrays[0].options.attributes.at("genericio_coordinate"), Attribute("x"));
    EXPECT_EQ(contents.arrays[5].options.row_shape, std::vector<std::uint64_t>{4});
  }
}

}  // namespace
}  // namespace belay::test
