#include <numeric>

#include "belay/inspect.hpp"
#include "fti_fixture.hpp"

namespace belay::test {
namespace {

using Sizes = std::vector<FTIT_hsize_t>;

/// A global dataset of 4 x 6 that counts up, of which each variable is one row or one column.
class FtiDatasets : public Fti {
 protected:
  static void define() {
    FTIT_H5Group group;
    FTI_InitGroup(&group, "mesh", nullptr);
    EXPECT_EQ(FTI_DefineGlobalDataset(3, 2, Sizes{0, 0}.data(), "u", &group, FTI_INTG), FTI_SCES);
    EXPECT_EQ(FTI_DefineGlobalDataset(4, 2, Sizes{0, 3}.data(), "none", nullptr, FTI_DBLE),
              FTI_SCES);
  }
  void write_rows(const std::string& keys = "") {
    begin(keys);
    define();
    values.resize(6);
    std::iota(values.begin(), values.end(), 6 * rank());
    FTI_Protect(rank(), values.data(), 6, FTI_INTG);
    EXPECT_EQ(
        FTI_AddSubset(rank(), 2, Sizes{FTIT_hsize_t(rank()), 0}.data(), Sizes{1, 6}.data(), 3),
        FTI_SCES);
    FTI_UpdateGlobalDataset(3, 2, Sizes{4, 6}.data());
  }
  void restart_with_column(int column) {
    FTI_Finalize();
    begin("[restart]\nfailure = 3\n");
    EXPECT_EQ(FTI_Status(), 3);
    define();
    values.assign(4, -1);
    FTI_Protect(9, values.data(), 4, FTI_INTG);
    FTI_AddSubset(9, 2, Sizes{0, FTIT_hsize_t(column)}.data(), Sizes{4, 1}.data(), 3);
  }
  [[nodiscard]] fs::path file(int id) const {
    return folder / fmt::format("global/VPR-h5-ID{:08}.h5", id);
  }

  std::vector<int> values;
};

TEST_F(FtiDatasets, ComeBackInAnyCutWithTheirExtents) {
  write_rows();
  EXPECT_EQ(FTI_Checkpoint(8, FTI_L4_H5_SINGLE), FTI_DONE);
  EXPECT_EQ(FTI_InitICP(5, FTI_L4_H5_SINGLE, true) + FTI_AddVarICP(rank()), FTI_SCES);
  values.assign(6, 0);
  EXPECT_EQ(FTI_FinalizeICP(), FTI_SCES);
  EXPECT_EQ(FTI_Recover(), FTI_SCES);
  EXPECT_EQ(values[1], (6 * rank()) + 1);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_TRUE(fs::exists(file(5)) && !fs::exists(file(8)) &&
              !fs::exists(folder / "global/VPR-h5.writing"));

  restart_with_column(rank());
  int own = 7;
  FTI_Protect(0, &own, 1, FTI_INTG);
  EXPECT_EQ(FTI_RecoverDatasetDimension(3) + FTI_RecoverDatasetDimension(4), FTI_SCES);
  for (const auto& [dataset, extents] : {std::pair{3, Sizes{4, 6}}, {4, Sizes{0, 3}}}) {
    FTIT_hsize_t* const span = FTI_GetDatasetSpan(dataset, FTI_GetDatasetRank(dataset));
    EXPECT_EQ(Sizes(span, span + 2), extents);
    std::free(span);
  }
  EXPECT_EQ(FTI_GetStoredSize(9), 16);
  EXPECT_SAYS(FTI_RecoverVar(0), FTI_NREC, "variable 0 is no subset");
  EXPECT_SAYS(FTI_Snapshot(), FTI_SCES, "1 protected variable(s) are no subsets");
  EXPECT_EQ(values, (std::vector{rank(), 6 + rank(), 12 + rank(), 18 + rank()}));
  EXPECT_EQ(std::pair(own, FTI_Status()), std::pair(7, 0));
}

TEST_F(FtiDatasets, TheFileThatWasWrittenLastCountsWhateverItsId) {
  write_rows("h5_single_file_keep = 1\n");
  for (const int id : {9, 2}) {
    values[0] = id;
    EXPECT_EQ(FTI_Checkpoint(id, FTI_L4_H5_SINGLE), FTI_DONE);
  }
  restart_with_column(0);
  EXPECT_TRUE(fs::exists(file(9)));
  EXPECT_EQ(FTI_Recover(), FTI_SCES);
  EXPECT_EQ(values, std::vector(4, 2));
}

TEST_F(FtiDatasets, ADamagedFileGivesWayToTheOneBefore) {
  write_rows("h5_single_file_keep = 1\n");
  for (const int id : {1, 2}) {
    values[0] = 0x01010101 * (0x40 + id);
    EXPECT_EQ(FTI_Checkpoint(id, FTI_L4_H5_SINGLE), FTI_DONE);
  }
  if (rank() == 0) {
    std::string bytes = read_file(file(2));
    bytes.at(bytes.find("BBBB")) = 'x';
    write_file(file(2), bytes);
  }
  restart_with_column(0);
  EXPECT_EQ(FTI_Recover(), FTI_SCES);
  EXPECT_EQ(values, std::vector(4, 0x41414141));
  FTI_Finalize();
  write_config(basic_keys() + "[restart]\nfailure = 1\nexec_id = lost\n");
  EXPECT_SAYS(init(), FTI_NREC, "failure = 3 restarts from");
}

TEST_F(FtiDatasets, SubsetsThatDoNotFitAreNamedAndChangeNothing) {
  write_rows();
  const auto move_last = [](const Sizes& offset, const Sizes& count) {
    if (is_last_rank()) FTI_UpdateSubset(rank(), 2, offset.data(), count.data(), 3);
    return FTI_Checkpoint(1, FTI_L4_H5_SINGLE);
  };
  EXPECT_SAYS(move_last({4, 0}, {1, 6}), FTI_NSCS,
              "1 x 6 at (4, 0), leaves global dataset 3 of 4 x 6");
  EXPECT_SAYS(move_last({2, 0}, {2, 6}), FTI_NSCS, "has 24 bytes, but its subset has 48");
  EXPECT_SAYS(move_last({2, 0}, {2, 3}), FTI_NSCS, "overlap");
  EXPECT_EQ(move_last({3, 0}, {1, 3}), FTI_DONE);
  EXPECT_SAYS(FTI_AddSubset(rank(), 2, Sizes{0, 0}.data(), Sizes{1, 1}.data(), 4), FTI_NSCS,
              "elements of 4 bytes");
  EXPECT_SAYS(FTI_RecoverDatasetDimension(3), FTI_NSCS, "failure = 3");

  restart_with_column(5);
  EXPECT_SAYS(FTI_Recover(), FTI_NREC, "had 1 of the elements of variable 9");
  FTI_UpdateSubset(9, 2, Sizes{0, 6}.data(), Sizes{4, 1}.data(), 3);
  EXPECT_SAYS(FTI_Recover(), FTI_NREC, "leaves global dataset 3");
  EXPECT_EQ(values, std::vector(4, -1));
}

TEST_F(FtiDatasets, ARestartWithoutAFileSaysSo) {
  write_config(basic_keys() + "[restart]\nfailure = 3\n");
  EXPECT_SAYS(init(), FTI_NREC, "no sound file VPR-h5-ID*.h5");
}

TEST_F(FtiDatasets, ExtentsHaveEitherWidthInCxxToo) {
  begin();
  values.resize(6);
  FTI_Protect(0, values.data(), 6, FTI_INTG);
  std::array<std::int64_t, 2> wide{2, 3};
  EXPECT_EQ(FTI_DefineDataset(0, 2, wide.data(), "wide", nullptr), FTI_SCES);
  EXPECT_EQ(FTI_DefineDataset(0, 2, std::array{3, 2}.data(), "narrow", nullptr), FTI_SCES);
  EXPECT_EQ(
      FTI_AddVectorField(FTI_InitCompositeType("", 24, nullptr), "v", FTI_INTG, 0, 2, wide.data()),
      FTI_SCES);
}

}  // namespace
}  // namespace belay::test
