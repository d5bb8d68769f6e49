// What files hold of fields. The golden files stand for what users have stored, and are never
// written again. BELAY_WRITE_GOLDEN names a folder in which to write a new set.

#include <hdf5.h>

#include <cstdlib>

#include "belay/inspect.hpp"
#include "fields/field_job.hpp"

namespace belay::test {
namespace {

const FieldOptions refined_field{.domain = {13, 16},
                                 .first_cell = {-2, 1},
                                 .components = {{"Bx"}, {"By", positive}},
                                 .interleaved = true,
                                 .column_major = true,
                                 .has_gaps = true,
                                 .nodal = {true, false},
                                 .level = 1,
                                 .cell_size = {0.5, 0.25},
                                 .lower_corner = {-1, 0}};
const std::vector<BoxInfo> refined_boxes{{{0, 3}, {3, 4}}, {{2, 3}, {4, 4}}};
const std::vector<BoxInfo> refined_rows{{{0, 4}, {6, 3}}, {{0, 3}, {6, 1}}};

struct TwoLevels : FieldJob {
  TwoLevels(MPI_Comm comm, const Options& options)
      : FieldJob(comm, plane_field, options), fine(state, "fine/B", refined_field) {}
  void write() {
    take(plane_quarters, 0.5);
    fine.take(dealt(refined_boxes));
    fine.fill(0.25);
    service.start();
  }
  void cut_anew() {
    u.take(dealt(plane_columns));
    fine.take(dealt(refined_rows));
  }
  [[nodiscard]] bool is_restored() { return u.holds(0.5) && fine.holds(0.25); }

  FieldOwner fine;
};

Options on_two_nodes(const std::filesystem::path& folder) {
  return {.node = {.every = 1,
                   .directory = folder,
                   .redundancy = partner,
                   .ranks_per_node = 1,
                   .run_name = "fields"}};
}

class StoredField : public OnDisk {};
INSTANTIATE_TEST_SUITE_P(, StoredField, both_formats);

TEST_P(StoredField, OfVersion1StillOpens) {
  if (const char* target = std::getenv("BELAY_WRITE_GOLDEN")) {
    on_ranks(2, [&](MPI_Comm comm, int) {
      Options how = on_two_nodes(std::filesystem::path(target) / "node");
      how.disk = {
          .every = 1, .directory = target / file(0).extension(), .format = GetParam(), .md5 = true};
      TwoLevels(comm, how).write();
    });
  }
  const std::string golden = BELAY_GOLDEN_FOLDER "/fields-v1" + file(0).extension().string();
  TwoLevels job(MPI_COMM_WORLD, {});
  job.cut_anew();
  job.service.restart(golden);
  EXPECT_TRUE(job.is_restored());

  CheckpointReader reader(golden);
  EXPECT_EQ(reader.contents().arrays.at(0).field, refined_field);
  EXPECT_EQ(reader.boxes("fine/B"), refined_boxes);
  EXPECT_EQ(reader.boxes("u"), plane_quarters);
  for (std::size_t at = 0; const StoredArray& array : reader.contents().arrays)
    EXPECT_EQ(reader.compute_md5(at++), array.md5) << array.name;
}

TEST(StoredFieldOnNodes, OfVersion1StillOpensWithANodeLost) {
  if (ranks() < 2 || std::endian::native != std::endian::little) GTEST_SKIP();
  const TempDir nodes;
  if (rank() == 0)
    copy(BELAY_GOLDEN_FOLDER "/fields-v1/node-1", nodes / "node-1",
         std::filesystem::copy_options::recursive);
  on_ranks(2, [&](MPI_Comm comm, int) {
    Options how = on_two_nodes(nodes.path());
    how.logger = [](Severity, std::string_view) {};
    TwoLevels job(comm, how);
    job.cut_anew();
    EXPECT_TRUE(job.service.resume());
    EXPECT_TRUE(job.is_restored());
  });
}

TEST(StoredFieldInHdf5, IsOneDatasetIfItCoversItsDomain) {
  for (const Compression compression : {Compression::none, Compression::zstd}) {
    const TempDir folder;
    TwoLevels(MPI_COMM_WORLD, {.disk = {.every = 1,
                                        .directory = folder.path(),
                                        .format = FileFormat::hdf5,
                                        .compression = compression}})
        .write();
    if (rank() != 0) continue;
    const hid_t file = H5Fopen((folder / "step-00000000.h5").c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
    const hid_t dataset = H5Dopen2(file, "u", H5P_DEFAULT);
    const hid_t space = H5Dget_space(dataset);
    std::array<hsize_t, 3> shape{};
    EXPECT_EQ(H5Sget_simple_extent_dims(space, shape.data(), nullptr), 3);
    EXPECT_EQ(shape, (std::array<hsize_t, 3>{2, 6, 8}));
    std::array<double, 2UL * 6 * 8> values{};
    H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
    for (std::int64_t at = 0; at < std::ssize(values); ++at)
      EXPECT_EQ(values[at], FieldOwner::value_at({at / 8 % 6, at % 8}, at / 48, 0.5));
    EXPECT_GT(H5Aexists_by_name(file, "fine/B/data", "belay_cell_size", H5P_DEFAULT), 0);
    H5Sclose(space);
    H5Dclose(dataset);
    H5Fclose(file);
  }
}

TEST_P(StoredField, CanBeConvertedToFloatsOrAdopted) {
  TwoLevels(MPI_COMM_WORLD, options(1)).write();
  Registry state;
  std::vector<float> narrow(2UL * 6 * 8);
  state.bind_field("u", plane_field, box(narrow.data(), {0, 0}, {6, 8}));
  Checkpoint checkpoint(MPI_COMM_SELF, file(0));
  checkpoint.restore(
      state, {.extra = RestoreOptions::Extra::adopt, .retyped = RestoreOptions::Retyped::convert});
  checkpoint.close();
  EXPECT_EQ(narrow.back(), FieldOwner::value_at({5, 7}, 1, 0.5));
  FieldOwner late(state, "fine/B", refined_field, 2, true);
  EXPECT_EQ(late.infos(), refined_boxes);
  EXPECT_TRUE(late.holds(0.25));
}

}  // namespace
}  // namespace belay::test
