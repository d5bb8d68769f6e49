#include <fmt/core.h>
#include <fti.h>
#include <sys/resource.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <csignal>
#include <numeric>

#include "belay/fault_injection.hpp"
#include "belay/inspect.hpp"
#include "belay/low_level.hpp"
#include "fti_fixture.hpp"
#include "support/disk_fixture.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

TEST_F(Fti, SavesAnyBytesUnderAnyIdsAndRecoversWithinTheRun) {
  begin();
  std::vector<double> values(1000 * rank(), NAN);
  int own = 0;
  EXPECT_EQ(FTI_Protect(3, values.data(), std::ssize(values), FTI_DBLE), FTI_SCES);
  for (int more = 0; more <= rank(); ++more) FTI_Protect(100 + rank() + more, &own, 1, FTI_INTG);
  for (const auto& [id, level] :
       {std::pair{7, 1}, {7, 3}, {2, 4}, {2, 4}, {-1, 6}, {0, 9}, {5, 1}}) {
    own = id + level + rank();
    EXPECT_EQ(FTI_Checkpoint(id, level), FTI_DONE);
    own = -99;
    std::ranges::fill(values, 0);
    EXPECT_EQ(is_last_rank() ? FTI_Recover() : FTI_RecoverVar(100 + rank()), FTI_SCES);
    EXPECT_EQ(own, id + level + rank());
    if (is_last_rank()) {
      EXPECT_TRUE(std::isnan(values.back()));
    }
    std::ranges::fill(values, NAN);
  }
  EXPECT_EQ(FTI_GetStoredSize(3), 8000 * rank());
  EXPECT_EQ(FTI_Status(), 0);
  EXPECT_EQ(disk_files().size(), 1U);
}

TEST_F(Fti, IncrementsTakeEachVariableWhenItIsAdded) {
  begin();
  std::array<long, 2> values{1, 2};
  FTI_Protect(0, values.data(), 1, FTI_LONG);
  EXPECT_EQ(FTI_InitICP(1, FTI_L2, true), FTI_SCES);
  EXPECT_EQ(FTI_AddVarICP(0), FTI_SCES);
  values = {10, 20};
  EXPECT_SAYS(FTI_AddVarICP(0), FTI_NSCS, "already in this checkpoint");
  EXPECT_SAYS(FTI_AddVarICP(8), FTI_NSCS, "no variable with id 8");
  EXPECT_SAYS(FTI_Checkpoint(2, 1), FTI_NSCS, "call FTI_FinalizeICP first");
  FTI_Protect(1 + rank(), &values[1], 1, FTI_LONG);
  EXPECT_EQ(FTI_AddVarICP(1 + rank()), FTI_SCES);
  EXPECT_EQ(FTI_FinalizeICP(), FTI_SCES);

  values = {};
  EXPECT_EQ(FTI_InitICP(2, FTI_L2, false) + FTI_AddVarICP(0) + FTI_FinalizeICP(), FTI_SCES);
  EXPECT_SAYS(FTI_FinalizeICP(), FTI_NSCS, "call FTI_InitICP first");
  EXPECT_EQ(FTI_InitICP(3, FTI_L2, true) + FTI_AddVarICP(0), FTI_SCES);
  if (!is_last_rank()) FTI_AddVarICP(1 + rank());
  EXPECT_SAYS(FTI_FinalizeICP(), FTI_NSCS, "variable 4 was not added (on rank 3)");
  EXPECT_EQ(FTI_Recover(), FTI_SCES);
  EXPECT_EQ(values, (std::array<long, 2>{1, 20}));
  EXPECT_EQ(FTI_Checkpoint(4, FTI_L2), FTI_DONE);
}

TEST_F(Fti, KeepsTheLastCheckpointWithItsNamesAndSizes) {
  begin("keep_last_ckpt = 1\n");
  std::vector<int> cells(50 + rank());
  std::iota(cells.begin(), cells.end(), 0);
  double time = 1.5;
  const int time_id = FTI_setIDFromString("the \"time\"\n");
  const int cells_id = FTI_setIDFromString("cells");
  FTI_Protect(time_id, &time, 1, FTI_DBLE);
  FTI_Protect(cells_id, cells.data(), std::ssize(cells), FTI_INTG);
  EXPECT_EQ(FTI_Checkpoint(1, FTI_L1), FTI_DONE);
  time = 9;
  relaunch();

  EXPECT_EQ(FTI_getIDFromString("the \"time\"\n"), time_id);
  EXPECT_EQ(FTI_setIDFromString("cells"), cells_id);
  EXPECT_EQ(FTI_setIDFromString("new"), 2);
  EXPECT_SAYS(FTI_getIDFromString("other"), FTI_NSCS, "'other'");
  FTI_Protect(time_id, &time, 1, FTI_DBLE);
  EXPECT_SAYS(FTI_Recover(), FTI_NREC, "no variable with id 1 is protected");
  FTI_Protect(cells_id, nullptr, 0, FTI_INTG);
  EXPECT_SAYS(FTI_Recover(), FTI_NREC, "protected with 0 bytes, but stored with 200");
  EXPECT_EQ(time, 9);
  EXPECT_EQ(FTI_RecoverVarInit() + FTI_RecoverVar(time_id) + FTI_RecoverVarFinalize(), FTI_SCES);
  EXPECT_EQ(time, 1.5);
  auto* const restored = static_cast<int*>(FTI_Realloc(cells_id, nullptr));
  EXPECT_EQ(FTI_Snapshot(), FTI_SCES);
  EXPECT_EQ(FTI_Status(), 0);
  EXPECT_EQ(std::vector(restored, restored + cells.size()), cells);
  std::free(restored);
  relaunch();
}

TEST_F(Fti, ASnapshotRecoversOnAllRanksOrOnNone) {
  begin("keep_last_ckpt = 1\n");
  std::array<int, 2> values{1, 2};
  FTI_Protect(0, values.data(), 2, FTI_INTG);
  EXPECT_EQ(FTI_Checkpoint(1, FTI_L1), FTI_DONE);
  relaunch();
  values = {};
  FTI_Protect(0, values.data(), is_last_rank() ? 1 : 2, FTI_INTG);
  EXPECT_SAYS(FTI_Snapshot(), FTI_NREC, "but stored with 8 (on rank 3)");
  EXPECT_EQ(values[0], 0);

  FTI_Protect(0, values.data(), 2, FTI_INTG);
  if (rank() == 0) FTI_Recover();
  for (int call = 0; call < 2; ++call) EXPECT_EQ(FTI_Snapshot(), FTI_SCES);
  EXPECT_EQ(values, (std::array{1, 2}));
}

TEST_F(Fti, TheArchiveKeepsEachCheckpointOnceEvenIfNumbersRepeat) {
  begin("keep_last_ckpt = 1\nkeep_l4_ckpt = 1\n");
  EXPECT_EQ(FTI_Checkpoint(10, FTI_L4), FTI_DONE);
  EXPECT_EQ(FTI_Finalize(), FTI_SCES);
  for (const fs::path& file : disk_files()) {
    if (rank() == 0 && file.parent_path().filename() == "belay") fs::remove(file);
  }
  EXPECT_SAYS(init(), FTI_NREC, "can be recovered");
  EXPECT_EQ(FTI_Checkpoint(20, FTI_L4), FTI_DONE);
  relaunch();
  relaunch();
  std::vector<Attribute> ids;
  for (const fs::path& file : disk_files("global/l4_archive")) {
    ids.push_back(CheckpointReader(file).contents().attributes.at("fti_checkpoint_id"));
  }
  std::ranges::sort(ids);
  EXPECT_EQ(ids, (std::vector<Attribute>{std::int64_t{10}, std::int64_t{20}}));
}

TEST_F(Fti, TheArchiveGetsCheckpointsThatALaunchCouldNotRecover) {
  begin("keep_last_ckpt = 1\nkeep_l4_ckpt = 1\n");
  EXPECT_EQ(FTI_Checkpoint(10, FTI_L4), FTI_DONE);
  EXPECT_EQ(FTI_Finalize(), FTI_SCES);
  if (rank() == 0) fs::remove_all(folder / "global/l4_archive");  // As if it had been killed.
  on_ranks(2, [&](MPI_Comm fewer, int) {
    const LeaksAllowed each_fti_comm_world_stays_valid;
    EXPECT_EQ(FTI_Init(config.c_str(), fewer), FTI_NREC);
    EXPECT_EQ(FTI_Checkpoint(20, FTI_L4), FTI_DONE);
    EXPECT_EQ(FTI_Finalize(), FTI_SCES);
  });
  EXPECT_EQ(disk_files("global/l4_archive").size(), 2U);
  begin();
}

TEST_F(Fti, LinksToAnotherRunLeaveItAsItWas) {
  begin("keep_last_ckpt = 1\nkeep_l4_ckpt = 1\n");
  EXPECT_EQ(FTI_Checkpoint(1, FTI_L4) + FTI_Checkpoint(2, FTI_L4), 2 * FTI_DONE);
  EXPECT_EQ(FTI_Finalize(), FTI_SCES);
  if (rank() == 0) {
    fs::rename(folder / "global/l4_archive", folder / "other");
    const fs::path other = fs::directory_iterator(folder / "other")->path();
    const fs::path fork = folder / "global/fork/belay";
    fs::create_directories(fork);
    fs::create_symlink(fs::relative(other, fork) / "step-00000002.belay",
                       fork / "step-00000002.belay");
    fs::create_symlink(other, fork / "superseded");
  }
  begin("keep_l4_ckpt = 1\n[restart]\nfailure = 2\nexec_id = fork\n");
  EXPECT_EQ(FTI_Checkpoint(3, FTI_L4), FTI_DONE);
  EXPECT_EQ(FTI_Finalize(), FTI_SCES);
  EXPECT_EQ(disk_files("other").size(), 2U);
  const std::vector<fs::path> archived = disk_files("global/l4_archive");
  EXPECT_EQ(archived.size(), 2U);
  for (const fs::path& file : archived) EXPECT_FALSE(fs::is_symlink(file));
  begin();
}

TEST_F(Fti, ADamagedCheckpointIsNeverRecovered) {
  begin("keep_last_ckpt = 1\n");
  std::vector<char> text(100'000, 'a');
  FTI_Protect(0, text.data(), std::ssize(text), FTI_CHAR);
  EXPECT_EQ(FTI_Checkpoint(1, FTI_L4), FTI_DONE);
  EXPECT_EQ(FTI_Finalize(), FTI_SCES);
  const fs::path file = disk_files().at(0);
  if (rank() == 0) {
    std::string bytes = read_file(file);
    bytes[bytes.size() / 2] ^= 1;
    write_file(file, bytes);
  }
  EXPECT_SAYS(init(), FTI_NREC, "can be recovered");
  EXPECT_EQ(FTI_Status(), 0);
  EXPECT_SAYS(FTI_Recover(), FTI_NREC, "there is no checkpoint");
  FTI_Protect(0, text.data(), 1, FTI_CHAR);
  EXPECT_EQ(FTI_Checkpoint(1, FTI_L1), FTI_DONE);
  relaunch();
  EXPECT_EQ(FTI_GetStoredSize(0), 1);
}

int checkpoint_without_room(int level) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100'000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const int result = FTI_Checkpoint(0, level);
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  return result;
}

TEST_F(Fti, AFailedSaveLeavesTheLastCheckpoint) {
  begin();
  std::vector<int> values(100'000);
  for (const auto& [good, failing] : {std::pair{4, 4}, {1, 1}, {3, 2}, {4, 1}, {2, 4}}) {
    values[0] = good;
    FTI_Protect(0, values.data(), 1, FTI_INTG);
    EXPECT_EQ(FTI_Checkpoint(1, good), FTI_DONE);
    values[0] = -1;
    FTI_Protect(0, values.data(), std::ssize(values), FTI_INTG);
    EXPECT_SAYS(checkpoint_without_room(failing), FTI_NSCS, "was not saved");
    FTI_Protect(0, values.data(), 1, FTI_INTG);
    EXPECT_EQ(FTI_Recover(), FTI_SCES);
    EXPECT_EQ(values[0], good);
  }
  EXPECT_EQ(FTI_Finalize(), FTI_SCES);
  EXPECT_TRUE(fs::is_empty(folder / "local") && fs::is_empty(folder / "global"));
  MPI_Barrier(MPI_COMM_WORLD);
  begin();
}

TEST_F(Fti, ARunWhoseOnlyCheckpointHasFailedLeavesNothing) {
  for (const int level : {2, 4}) {
    begin();
    std::vector<int> values(100'000);
    FTI_Protect(0, values.data(), std::ssize(values), FTI_INTG);
    EXPECT_SAYS(checkpoint_without_room(level), FTI_NSCS, "was not saved");
    EXPECT_SAYS(FTI_Recover(), FTI_NREC, "there is no checkpoint");
    EXPECT_EQ(FTI_Finalize(), FTI_SCES);
    EXPECT_TRUE(fs::is_empty(folder / "local") && fs::is_empty(folder / "global"));
    MPI_Barrier(MPI_COMM_WORLD);
  }
  begin();
}

TEST(FtiRecovery, ReadsOnlyWhatItHasVerified) {
  Registry state;
  state.allocate<int>("a", 2).write()[1] = 5;
  Service service(MPI_COMM_WORLD, state);
  const std::uint64_t id = service.snapshot().id;
  std::array<int, 2> copy{};
  const auto read = [&] {
    read_from_snapshot(service, id, "a", as_writable_bytes(std::span(copy)));
  };
  read();
  EXPECT_EQ(std::exchange(copy[1], 6), 5);
  damage_newest_snapshot(service);
  EXPECT_TRUE(throws(ErrorCode::damaged, "'a'", read));
  EXPECT_EQ(copy[1], 6);
  EXPECT_FALSE(is_on_device(copy.data()));
  service.close();
}

struct Tracer {
  char kind;
  double place[3];
  int undeclared;
};

TEST_F(Fti, FilesHaveTheNamesAndTypesThatWereDefined) {
  begin("ckpt_io = 5\nkeep_last_ckpt = 1\nkeep_l4_ckpt = 1\n");
  const int three = 3;
  const fti_id_t newer = FTI_InitCompositeType("Tracer", sizeof(Tracer), nullptr);
  EXPECT_EQ(FTI_AddScalarField(newer, "kind", FTI_CHAR, offsetof(Tracer, kind)), FTI_SCES);
  EXPECT_EQ(FTI_AddVectorField(newer, "place", FTI_DBLE, offsetof(Tracer, place), 1, &three), 0);
  EXPECT_SAYS(FTI_AddScalarField(newer, "far", FTI_DBLE, 36), FTI_NSCS, "'far' does not lie");
  FTIT_type older = 0;
  const auto definition = std::make_unique<FTIT_complexType>();
  FTI_AddSimpleField(definition.get(), &FTI_CHAR, offsetof(Tracer, kind), 0, "kind");
  FTI_AddComplexField(definition.get(), &FTI_DBLE, offsetof(Tracer, place), 1, &three, 1, "place");
  EXPECT_EQ(FTI_InitComplexType(&older, definition.get(), 2, sizeof(Tracer), "T", nullptr), 0);
  fti_id_t opaque = 0;
  EXPECT_EQ(FTI_InitType(&opaque, sizeof(Tracer)), FTI_SCES);

  FTIT_H5Group outer;
  FTIT_H5Group inner;
  EXPECT_EQ(FTI_InitGroup(&outer, "old", nullptr) + FTI_InitGroup(&inner, "in", &outer), FTI_SCES);
  EXPECT_SAYS(FTI_InitGroup(&inner, "in", &outer), FTI_NSCS, "already is a group /old/in");
  EXPECT_STREQ(inner.fullName, "/old/in");
  EXPECT_EQ(FTI_RenameGroup(&outer, "out"), FTI_SCES);

  std::array<Tracer, 6> tracers{};
  tracers[5] = {'x', {1, 2, 3}, 77};
  FTI_Protect(0, tracers.data(), 6, newer);
  FTI_Protect(1, tracers.data(), 6, older);
  FTI_Protect(2, tracers.data(), 6, opaque);
  FTI_Protect(3, tracers.data(), 1, FTI_CHAR);
  const std::array extents{2, 3};
  EXPECT_EQ(FTI_DefineDataset(0, 2, extents.data(), "tracers", &inner), FTI_SCES);
  EXPECT_EQ(FTI_DefineDataset(3, 0, nullptr, "Dataset_2", nullptr), FTI_SCES);
  EXPECT_SAYS(FTI_DefineDataset(1, 1, &three, "t", nullptr), FTI_NSCS, "make 3 elements");
  EXPECT_EQ(FTI_SetAttribute(0, {{1, {6}}, "dye"}, FTI_ATTRIBUTE_NAME | FTI_ATTRIBUTE_DIM), 0);
  EXPECT_EQ(FTI_Checkpoint(1, FTI_L4) + FTI_Checkpoint(2, FTI_L4), 2 * FTI_DONE);
  relaunch();

  const std::vector<fs::path> archived = disk_files("global/l4_archive");
  ASSERT_EQ(archived.size(), 2U);
  EXPECT_EQ(archived[0].extension(), ".h5");
  const Contents contents = CheckpointReader(archived[0]).contents();
  std::map<std::string, std::string> types;
  for (const StoredArray& array : contents.arrays) types[array.name] = to_string(array.type);
  EXPECT_EQ(types["out/in/tracers"], "{kind: int8, place: float64[3]}");
  EXPECT_EQ(types["Dataset_1"], types["out/in/tracers"]);
  EXPECT_EQ(types["Dataset_2"], "opaque(40)");
  EXPECT_EQ(contents.arrays.back().options.row_shape, std::vector<std::uint64_t>{3});
  EXPECT_EQ(contents.arrays.back().options.attributes.at("name"), Attribute("dye"));
  tracers = {};
  FTI_Protect(0, tracers.data(), sizeof tracers, FTI_CHAR);
  EXPECT_EQ(FTI_RecoverVar(0), FTI_SCES);
  EXPECT_EQ(tracers[5].undeclared, 77);
}

TEST_F(Fti, OnlyTwoValuesOfTheConfigurationChange) {
  const std::string before = "\xEF\xBB\xBF; mine\r\n[ Restart ]\r\n  FAILURE\u00A0=\u00A0";
  const std::string after = "  # by FTI\r\n" + basic_keys();
  write_config(before + "0" + after);
  ASSERT_EQ(init(), FTI_SCES);
  EXPECT_EQ(FTI_Checkpoint(1, FTI_L1), FTI_DONE);
  const std::string id = fs::directory_iterator(folder / "global")->path().filename();
  EXPECT_EQ(read_file(config), before + "1  # by FTI\r\nexec_id = " + id + "\r\n" + basic_keys());
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(Fti, ABrokenConfigurationIsNamed) {
  EXPECT_SAYS(init(), FTI_NSCS, "config.fti: cannot read");
  EXPECT_SAYS(FTI_Init(nullptr, MPI_COMM_WORLD), FTI_NSCS, "no configuration file");
  EXPECT_SAYS(FTI_Init(config.c_str(), MPI_COMM_NULL), FTI_NSCS, "communicator is null");
  for (const auto& [keys, words] : std::vector<std::pair<std::string, std::string>>{
           {"what", "line 7: expected [section]"},
           {"head = 2", "line 7: basic:head must be at most 1"},
           {"head = 1", "basic:node_size must be at least 2"},
           {"ckpt_l1 = soon", "must be a whole number, not 'soon'"},
           {"keep_last_ckpt = maybe", "must be 0 or 1"},
           {"group_size = 3", "4 ranks are not a multiple"},
           {"ckpt_dir =", "ckpt_dir is not set"},
           {"ckpt_dir = " + config.string(), "config.fti"},
           {"glbl_dir = " + config.string(), "config.fti"},
           {"[advanced]\nlocal_test = 0", "a host has 4 ranks"},
           {"[restart]\nfailure = 1\nexec_id = ../up", "names no run"}}) {
    write_config(basic_keys() + keys);
    EXPECT_TRUE(says(words, FTI_NSCS, [&] { return init(); })) << keys;
  }
  write_config(basic_keys() + "meta_dir = m\nchpt_l1 = 1\n");
  EXPECT_SAYS(init(), FTI_SCES, "line 8: basic:chpt_l1 is unknown");
}

TEST_F(Fti, AFailedStartIsRepeatedLoudlyButNotInEveryStep) {
  EXPECT_SAYS(init(), FTI_NSCS, "NOTHING IS BEING SAVED");
  EXPECT_SAYS(FTI_Snapshot(), FTI_NSCS, "FTI_Snapshot: *** FTI_Init has failed");
  EXPECT_FALSE(says("FTI_Init", FTI_NSCS, FTI_Snapshot));
  write_config(basic_keys());
  if (rank() == 0) {
    fs::create_directories(folder / "local");
    fs::create_directory_symlink(folder.path(), folder / "local/node-0");
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_FALSE(says("node.", FTI_NSCS, [&] { return init(); }));
  FTI_Finalize();
  if (rank() == 0) fs::remove_all(folder / "local");
  begin();
}

TEST_F(Fti, IntervalsAreTakenAsFtiTakesThem) {
  write_config(
      basic_keys() +
      "ckpt_l1 =\nckpt_l2 = 0.5\nckpt_l3 = 2,5\nckpt_l4 = 7\ninline_l3 = 0\nckpt_io = 5\n");
  EXPECT_SAYS(init(), FTI_SCES,
              "line 8: basic:ckpt_l2 is '0.5', which counts as 0 and turns it off");
  const FTIT_allConfiguration all = FTI_GetConfig(config.c_str(), FTI_COMM_WORLD);
  for (const auto& [level, minutes] : {std::pair{1, 0}, {2, 0}, {3, 2}, {4, 7}}) {
    EXPECT_EQ(all.checkpoint[level].ckptIntv, minutes);
    EXPECT_EQ(all.checkpoint[level].isInline, level != 3);
  }
  EXPECT_EQ(std::tuple(all.configuration.ioMode, all.topology.nbNodes, all.topology.groupSize),
            std::tuple(FTI_IO_HDF5, 4, 2));
  EXPECT_EQ(all.configuration.glbalDir, folder / "global");
  EXPECT_SAYS(FTI_GetConfig("none", FTI_COMM_WORLD).configuration.ioMode, -1, "cannot read");
}

TEST_F(Fti, WithDcpLevelFourIsWrittenOverItsSpare) {
  begin("enable_dcp = 1\nkeep_last_ckpt = 1\n");
  std::vector<int> values(300'000);
  FTI_Protect(0, values.data(), std::ssize(values), FTI_INTG);
  for (int id = 1; id <= 5; ++id) {
    values.at(50'000UL * id) = id;
    EXPECT_EQ(FTI_Checkpoint(id, FTI_L4_DCP), FTI_DONE);
  }
  EXPECT_EQ(disk_files().size(), 2U);
  relaunch();
  const std::vector<int> saved = std::exchange(values, std::vector<int>(values.size(), -1));
  FTI_Protect(0, values.data(), std::ssize(values), FTI_INTG);
  EXPECT_EQ(FTI_Recover(), FTI_SCES);
  EXPECT_EQ(values, saved);
}

TEST_F(Fti, CallsOutOfOrderAndBadArgumentsAreNamed) {
  int value = 0;
  EXPECT_SAYS(FTI_Protect(0, &value, 1, FTI_INTG), FTI_NSCS, "FTI_Protect: call FTI_Init first");
  EXPECT_SAYS(FTI_Checkpoint(1, 1), FTI_NSCS, "call FTI_Init first");
  EXPECT_SAYS(FTI_Recover(), FTI_NREC, "call FTI_Init first");
  EXPECT_SAYS(FTI_Finalize(), FTI_NSCS, "call FTI_Init first");
  begin();
  EXPECT_SAYS(init(), FTI_SCES, "called before");
  EXPECT_SAYS(FTI_Protect(-1, &value, 1, FTI_INTG), FTI_NSCS, "id -1");
  EXPECT_SAYS(FTI_Protect(0, &value, -5, FTI_INTG), FTI_NSCS, "-5 elements");
  EXPECT_SAYS(FTI_Protect(0, &value, 1, 77), FTI_NSCS, "no type with id 77");
  EXPECT_SAYS(FTI_InitType(nullptr, 4), FTI_NSCS, "null");
  EXPECT_SAYS(FTI_setIDFromString(nullptr), FTI_NSCS, "null");
  EXPECT_SAYS(FTI_GetStoredSize(0), 0, "there is no checkpoint");
  EXPECT_SAYS(FTI_Realloc(0, &value) == &value, true, "not a recovery");
  EXPECT_SAYS(FTI_SendFile("a", "b"), FTI_NSCS, "enable_staging");
  EXPECT_SAYS(FTI_Checkpoint(1, is_last_rank() ? 10 : 1), FTI_NSCS, "10 is no level");
  EXPECT_SAYS(FTI_Checkpoint(1, 1 + (rank() % 2)), FTI_NSCS, "different levels");
  FTI_Protect(0, is_last_rank() ? nullptr : &value, 1, FTI_INTG);
  EXPECT_SAYS(FTI_Checkpoint(1, 1), FTI_NSCS, "variable 0 has a null address (on rank 3)");
  FTI_Protect(0, &value, 1, FTI_INTG);
  EXPECT_EQ(FTI_Checkpoint(1, 1), FTI_DONE);
  EXPECT_SAYS(FTI_RecoverVar(9), FTI_NREC, "no variable with id 9");
}

TEST_F(Fti, SnapshotsFollowTheClockAndTakeTheHighestLevelDue) {
  begin("ckpt_l1 = 1\nckpt_l4 = 1\n[advanced]\nfast_forward = 600\n");
  EXPECT_EQ(FTI_Snapshot(), FTI_SCES);
  int result = FTI_SCES;
  while (result == FTI_SCES) result = FTI_Snapshot();
  EXPECT_EQ(result, FTI_DONE);
  EXPECT_EQ(disk_files().size(), 1U);
}

TEST_F(Fti, LeavesFloatingPointTrapsAndFlagsAlone) {
  write_config(basic_keys() + "keep_last_ckpt = 1\nckpt_l3 = 1\n[advanced]\nfast_forward = 6000\n");
  double value = std::numeric_limits<double>::signaling_NaN();
  std::feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_ALL_EXCEPT);
  const int traps = fegetexcept();
  int results = init();
  results += FTI_Protect(0, &value, 1, FTI_DBLE);
  results += FTI_SetAttribute(0, {{1, {1}}, "x"}, FTI_ATTRIBUTE_DIM);
  while (FTI_Snapshot() == FTI_SCES) continue;
  FTI_BitFlip(0);
  results += FTI_Finalize();
  results += init();
  results += FTI_Protect(0, &value, 1, FTI_DBLE);
  results += FTI_Recover();
  const int flags = std::fetestexcept(FE_ALL_EXCEPT);
  EXPECT_EQ(fedisableexcept(FE_ALL_EXCEPT), traps);
  EXPECT_EQ(flags, 0);
  EXPECT_EQ(results, FTI_SCES);
}

TEST_F(Fti, FlipsTheBitThatTheConfigurationNames) {
  begin("verbosity = 4\n[injection]\nrank = 1\nindex = 1\nposition = 63\nnumber = 1\n");
  std::array<double, 2> values{1, 2};
  FTI_Protect(0, values.data(), 2, FTI_DBLE);
  EXPECT_EQ(FTI_BitFlip(0), rank() == 1 ? FTI_SCES : FTI_NSCS);
  EXPECT_EQ(FTI_BitFlip(0), FTI_NSCS);
  EXPECT_EQ(values, (std::array<double, 2>{1, rank() == 1 ? -2.0 : 2.0}));
}

int status_at_end(int request) {
  int status = FTI_SI_PEND;
  while (status == FTI_SI_PEND || status == FTI_SI_ACTV) status = FTI_GetStageStatus(request);
  return status;
}

TEST_F(Fti, StagesFilesWithAndWithoutHeads) {
  for (const int head : {1, 0}) {
    write_config(basic_keys(2) +
                 fmt::format("enable_staging = 1\nhead = {0}\nkeep_heads_alive = {0}\n", head));
    const int started = init();
    const bool is_head = head == 1 && rank() % 2 == 0;
    EXPECT_EQ(started, is_head ? FTI_HEAD : FTI_SCES);
    std::array<char, FTI_BUFS> stage{};
    if (!is_head) {
      EXPECT_EQ(FTI_GetStageDir(stage.data(), FTI_BUFS), FTI_SCES);
      const std::string name = fmt::format("{}-{}", head, rank());
      const fs::path local = fs::path(stage.data()) / name;
      write_file(local, name);
      const int request = FTI_SendFile(local.c_str(), (folder / name).c_str());
      EXPECT_EQ(status_at_end(request), FTI_SI_SCES);
      EXPECT_EQ(FTI_GetStageStatus(request), FTI_SI_NINI);
      EXPECT_EQ(read_file(folder / name), name);
      const int hopeless = FTI_SendFile(local.c_str(), (folder / "none/x").c_str());
      EXPECT_EQ(head == 1 ? status_at_end(hopeless) : hopeless, head == 1 ? FTI_SI_FAIL : FTI_NSCS);
    }
    EXPECT_EQ(FTI_Finalize(), FTI_SCES);
    EXPECT_FALSE(fs::exists(stage.data()));
  }
  begin();
}

}  // namespace
}  // namespace belay::test
