#include "sample.hpp"

#include "disk/byte_order.hpp"
#include "disk/write_checkpoint.hpp"

namespace belay::test {

using namespace detail;

namespace {

// Numbers whose lowest byte varies, so that they compress; or noise, which does not.
void add(Sample& sample, SpecPtr spec, std::uint64_t rows, bool noise = false) {
  const std::uint64_t seed = (sample.description.info.id * 100) + sample.arrays.size();
  Bytes bytes(rows * spec->row_bytes);
  std::uint64_t state = seed + 1;
  const std::size_t stride = noise ? 1 : spec->type.size();
  for (std::size_t at = 0; at < bytes.size(); at += stride) {
    state = (state * 6364136223846793005U) + 1442695040888963407U;
    bytes[at] = static_cast<std::byte>(noise ? state >> 56U : seed + (at / stride / 8));
  }
  if (std::endian::native == std::endian::big) swap_byte_order(spec->type, bytes);
  sample.arrays.push_back({std::move(spec), std::move(bytes)});
}

}  // namespace

RowRange Sample::rows_of(std::size_t array, int writer, int writers) const {
  const std::uint64_t rows = arrays[array].rows();
  if (arrays[array].spec->has(replicated)) return {0, rows};
  const auto cut = [&](std::uint64_t before) {
    if (before == 2 && writers > 2) before = 1;
    return rows * before * (before + 1) / (writers * (writers + 1));
  };
  return {cut(writer), cut(writer + 1) - cut(writer)};
}

std::shared_ptr<MemoryView> Sample::view(int writer, int writers, std::endian order) const {
  auto made = std::make_shared<MemoryView>();
  made->description = description;
  if (writer != 0) made->description.attributes = {{"only rank 0 counts", 1.0}};
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    const auto& [spec, bytes] = arrays[array];
    const RowRange rows = rows_of(array, writer, writers);
    const auto first = bytes.begin() + (rows.first * spec->row_bytes);
    Bytes mine(first, first + (rows.count * spec->row_bytes));
    if (order != std::endian::native) swap_byte_order(spec->type, mine);
    made->add(spec, mine);
  }
  return made;
}

Sample full_sample(std::uint64_t rows, const SnapshotInfo& info) {
  Sample sample;
  sample.description = {
      .info = info,
      .schema_version = 5,
      .attributes = {{"box", std::vector{1.0, 2.5}},
                     {"count", std::int64_t{-3}},
                     {"empty", std::string()},
                     {"none", std::vector<double>()},
                     {"title \"é\"/x", std::string("a 'b': ü\n")}},
      .conserved = std::make_shared<ConservedValues>(ConservedValues{{"mass", 12.25}}),
      .arrays = {}};
  // With padding, and a size that does not divide a block.
  const auto tracer = ElementType::compound(
      24,
      {{"x", Scalar::float32, 0, 3}, {"tag", Scalar::byte, 12, 2}, {"id: é", Scalar::int64, 16}});
  add(sample, make_spec("a b:\"c\"/é", Scalar::uint16, {.row_shape = {3, 7}}), rows / 5);
  add(sample, make_spec("clock", Scalar::float64, replicated | kept), 1, true);
  add(sample, make_spec("clock/table", Scalar::float32, replicated), rows / 2);
  add(sample, make_spec("empty", Scalar::float64, {.row_shape = {2}}), 0);
  add(sample, make_spec("log", Scalar::byte, rank_local, true), rows, true);
  add(sample, make_spec("mesh/left", Scalar::int32, {.flags = local_index, .indexes = "cells"}),
      rows);
  add(sample, make_spec("opaque", ElementType::opaque(13), rank_local), rows / 3, true);
  add(sample,
      make_spec("state/H", Scalar::float64,
                {.layout = "cells",
                 .checks = within(-1, 9),
                 .granule = 4,
                 .attributes = {{"unit", "m"}}}),
      rows);
  add(sample, make_spec("tracers", tracer, {}), rows / 2, true);
  for (const Scalar scalar : {Scalar::int16, Scalar::int64, Scalar::int8, Scalar::uint32,
                              Scalar::uint64, Scalar::uint8}) {
    add(sample, make_spec("types/" + std::string(to_string(scalar)), scalar, {}), 5, true);
  }
  return sample;
}

Sample small_sample(const SnapshotInfo& info, std::uint64_t rows) {
  Sample sample;
  sample.description.info = info;
  add(sample, make_spec("depth", Scalar::float64, {}), rows);
  add(sample, make_spec("time", Scalar::float64, replicated), 1, true);
  return sample;
}

void write_alone(const Sample& sample, int writers, const std::filesystem::path& path,
                 const DiskOptions& options, std::endian order) {
  std::vector<std::shared_ptr<MemoryView>> owned(writers);
  std::vector<const SnapshotView*> views(writers);
  for (int writer = 0; writer < writers; ++writer) {
    owned[writer] = sample.view(writer, writers, order);
    views[writer] = owned[writer].get();
  }
  write_checkpoint(Comm(MPI_COMM_SELF), views, path, options, real_files(), order);
}

void expect_contents(const Contents& contents, const Sample& sample, int writers) {
  const Manifest& expected = sample.description;
  EXPECT_TRUE(contents.info == expected.info);
  EXPECT_EQ(contents.ranks, writers);
  EXPECT_EQ(contents.schema_version, expected.schema_version);
  EXPECT_EQ(contents.failed, expected.failed);
  EXPECT_TRUE(contents.attributes == expected.attributes);
  EXPECT_TRUE(contents.conserved == (expected.conserved ? *expected.conserved : ConservedValues{}));
  ASSERT_EQ(contents.arrays.size(), sample.arrays.size());
  for (std::size_t array = 0; array < sample.arrays.size(); ++array) {
    const StoredArray& stored = contents.arrays[array];
    const ArraySpec& spec = *sample.arrays[array].spec;
    const auto parts = [](const ArrayOptions& o) {
      return std::tie(o.layout, o.flags, o.checks, o.row_shape, o.granule, o.indexes, o.attributes);
    };
    EXPECT_EQ(stored.name, spec.name);
    EXPECT_EQ(stored.rows, sample.arrays[array].rows());
    EXPECT_TRUE(stored.type == spec.type && stored.is_stream == spec.is_stream &&
                parts(stored.options) == parts(spec.options))
        << spec.name;
  }
}

void expect_file(const std::filesystem::path& path, const Sample& sample, int writers) {
  CheckpointFile file(path, real_files());
  expect_contents(file.contents(), sample, writers);
  for (std::size_t array = 0; array < sample.arrays.size(); ++array) {
    const auto& expected = sample.arrays[array];
    Bytes bytes(expected.bytes.size());
    file.read(array, {0, expected.rows()}, bytes.data());
    EXPECT_TRUE(bytes == expected.bytes) << expected.spec->name;
    for (int writer = 0; writer < writers; ++writer) {
      EXPECT_TRUE(file.written_rows(array, writer) == sample.rows_of(array, writer, writers));
    }
  }
  for (const CheckpointDamage& damage : file.verify()) ADD_FAILURE() << damage.cause;
}

void expect_shares(const Comm& comm, SnapshotReader& reader, const Sample& sample) {
  std::vector<Bytes> shares;
  std::vector<ReadRequest> requests;
  for (std::size_t array = 0; array < sample.arrays.size(); ++array) {
    const auto& whole = sample.arrays[array];
    const std::uint64_t first = whole.rows() * comm.rank() / comm.size();
    RowRange rows{first, (whole.rows() * (comm.rank() + 1) / comm.size()) - first};
    if (whole.spec->has(replicated)) rows = {0, whole.rows()};
    requests.push_back(
        {array, rows, shares.emplace_back(rows.count * whole.spec->row_bytes).data()});
  }
  reader.read(requests);
  for (const ReadRequest& request : requests) {
    const auto& [spec, bytes] = sample.arrays[request.array];
    const Bytes& share = shares[request.array];
    EXPECT_TRUE(std::equal(share.begin(), share.end(),
                           bytes.begin() + (request.rows.first * spec->row_bytes)))
        << spec->name;
  }
}

void save_fully(Store& store, std::shared_ptr<const SnapshotView> view) {
  store.save(std::move(view));
  while (store.busy()) store.advance();
}

FileSystem& real_files() {
  static const auto files = make_posix_file_system();
  return *files;
}

Comm world() { return Comm(MPI_COMM_WORLD); }

void on_first_ranks(int count, const std::function<void(const Comm&)>& work) {
  MPI_Comm handle = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank() < count ? 0 : MPI_UNDEFINED, 0, &handle);
  if (handle != MPI_COMM_NULL) {
    work(Comm(handle));
    MPI_Comm_free(&handle);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

void on_rank_zero(const std::function<void()>& work) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank() == 0) work();
  MPI_Barrier(MPI_COMM_WORLD);
}

std::vector<Variant> all_variants() {
  return {
      {"plain.belay", {}},
      {"lz4.belay", {.compression = Compression::lz4, .md5 = true}},
      {"zstd.belay", {.compression = Compression::zstd, .buffer_bytes = 0}},
      {"subfiles.belay", {.compression = Compression::lz4, .md5 = true, .subfiles = 2}},
      {"plain.h5", {.format = FileFormat::hdf5, .md5 = true, .buffer_bytes = 0}},
      {"deflate.h5", {.format = FileFormat::hdf5, .compression = Compression::lz4, .md5 = true}}};
}

Names names_in(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder)) return {};
  Names names = real_files().list(folder);
  std::erase(names, ".belay-lock");
  return names;
}

void flip(const std::filesystem::path& file, std::uint64_t offset, int bits) {
  const auto open = real_files().open(file, OpenMode::write);
  std::byte byte{};
  ASSERT_EQ(open->read(offset, {&byte, 1}), 1);
  byte ^= static_cast<std::byte>(bits);
  open->write(offset, {&byte, 1});
}

}  // namespace belay::test
