#include "belay/inspect.hpp"
#include "support/disk_fixture.hpp"
#include "support/patch_owner.hpp"

namespace belay::test {
namespace {

constexpr std::uint64_t patch_total = 23;

Shape shape_for(std::uint64_t key) {
  return key == 5 ? Shape{150, 170} : Shape{key % 4, 1 + (key % 7)};
}

std::vector<std::uint64_t> keys_where(const std::function<bool(std::uint64_t)>& is_mine) {
  std::vector<std::uint64_t> keys;
  for (std::uint64_t key = 0; key < patch_total; ++key) {
    if (is_mine(key)) keys.push_back(key);
  }
  return keys;
}

// Two names of one layout, a box list, and a name that sorts between "u" and "u/data".
struct PatchJob {
  PatchJob(MPI_Comm its_comm, const Options& options)
      : comm(its_comm),
        u(state, "u", 1, {.layout = "boxes", .checks = finite, .attributes = {{"unit", "m"}}}),
        v(state, "v", 0, {.layout = "boxes"}),
        service(comm, state, options) {
    MPI_Comm_rank(comm, &me);
    state.bind("u-boxes", boxes, replicated);
  }
  ~PatchJob() {
    if (!testing::Test::HasFailure()) service.suspend();
  }

  static void fill(PatchOwner& code, std::span<const std::uint64_t> keys, double base) {
    code.patches.clear();
    for (const std::uint64_t key : keys) code.set(key, shape_for(key), base + (1e5 * key), 1);
  }
  void take(const std::vector<std::uint64_t>& keys, double base) {
    boxes = keys_where([](std::uint64_t) { return true; });
    fill(u, keys, base);
    fill(v, keys, -base);
  }
  bool holds(const std::vector<std::uint64_t>& keys, double base) {
    Registry other;
    PatchOwner expected(other, "expected");
    fill(expected, keys, base);
    const bool has_u = u.values() == expected.values();
    fill(expected, keys, -base);
    return has_u && v.values() == expected.values();
  }
  [[nodiscard]] std::vector<std::uint64_t> my_keys() const {
    return keys_where([&](std::uint64_t key) { return u.patches.contains(key); });
  }
  SnapshotCopy resume_with(const std::vector<std::uint64_t>& keys,
                           RestoreOptions::Extra extra = {}) {
    return service
        .resume([&](Checkpoint& checkpoint) {
          checkpoint.restore(state, {.only = {"u-boxes"}});
          EXPECT_EQ(boxes.size(), patch_total);
          checkpoint.restore(state, {.only = {"u"}, .extra = extra, .keys = {{"boxes", keys}}});
          checkpoint.restore(state, {.only = {"v"}, .extra = extra});
        })
        .value();
  }

  MPI_Comm comm;
  int me = 0;
  Registry state;
  std::vector<std::uint64_t> boxes;
  PatchOwner u;
  PatchOwner v;
  Service service;
};

class PatchRestart : public OnDisk {
 protected:
  // Rank 1 has none.
  void write(const Options& how, int writers = 4) {
    on_ranks(writers, [&](MPI_Comm comm, int size) {
      PatchJob job(comm, how);
      job.take(written_by(job.me, size), 0.5);
      job.service.start();
    });
  }
  static std::vector<std::uint64_t> written_by(int writer, int size) {
    return keys_where([&](std::uint64_t key) {
      const auto owner = static_cast<int>(key % size);
      return (owner == 1 ? 0 : owner) == writer;
    });
  }
};
INSTANTIATE_TEST_SUITE_P(, PatchRestart, both_formats);

TEST_P(PatchRestart, RanksGetWhatTheyWroteOrAnEvenShare) {
  Options how = options(1);
  how.disk.compression = Compression::lz4;
  write(how);
  for (const int readers : {4, 3, 1, 7}) {
    on_ranks(readers, [&](MPI_Comm comm, int size) {
      PatchJob job(comm, how);
      ASSERT_TRUE(job.service.resume());
      const auto keys = job.my_keys();
      EXPECT_TRUE(job.holds(keys, 0.5));
      if (size == std::min(4, ranks())) {
        EXPECT_EQ(keys, written_by(job.me, size));
      } else {
        EXPECT_LE(keys.size() - (patch_total / size), 1U);
      }
      int seen = 0;
      for (const std::uint64_t key : keys) seen += 1 << key;
      MPI_Allreduce(MPI_IN_PLACE, &seen, 1, MPI_INT, MPI_SUM, comm);
      EXPECT_EQ(seen, (1 << patch_total) - 1);
    });
  }
}

TEST_P(PatchRestart, RanksAskForTheirKeysAndCanFallBackToThatFile) {
  write(options(1));
  for (const int readers : {3, 7, 4}) {
    on_ranks(readers, [&](MPI_Comm comm, int size) {
      PatchJob job(comm, options(100, never));
      const auto keys =
          keys_where([&](std::uint64_t key) { return key * 7 / 3 % size == 1UL * job.me; });
      const SnapshotCopy resumed = job.resume_with({keys.rbegin(), keys.rend()});
      EXPECT_TRUE(job.holds(keys, 0.5));
      job.take({}, 0);
      EXPECT_EQ(job.service.finish_step(false).value().restored.id, resumed.id);
      EXPECT_TRUE(job.holds(keys, 0.5));
    });
  }
  EXPECT_EQ(list_checkpoints(folder.path()).size(), 1U);
}

TEST_P(PatchRestart, ComeBackFromTheNodeLevelWithANodeLost) {
  const TempDir nodes;
  Options how = options(never);
  how.node = {.every = 1, .directory = nodes.path(), .redundancy = partner, .ranks_per_node = 1};
  how.logger = [](Severity, std::string_view) {};
  write(how);
  if (rank() == 2) std::filesystem::remove_all(nodes / "node-2");
  MPI_Barrier(MPI_COMM_WORLD);
  on_ranks(4, [&](MPI_Comm comm, int size) {
    PatchJob job(comm, how);
    const auto keys = written_by(size - 1 - job.me, size);
    EXPECT_EQ(job.resume_with(keys).level, Level::node);
    EXPECT_TRUE(job.holds(keys, 0.5));
  });
}

TEST_P(PatchRestart, WrongKeysAreNamed) {
  write(options(1));
  PatchJob job(MPI_COMM_WORLD, options(never));
  const auto refused = [&](ErrorCode code, std::string_view words,
                           std::vector<std::uint64_t> keys) {
    if (!is_last_rank()) keys.clear();
    return all_throw(code, words, [&] { job.resume_with(keys); });
  };
  auto keys = keys_where([](std::uint64_t) { return true; });
  keys.push_back(99);
  EXPECT_TRUE(refused(ErrorCode::unknown_name, "has no patch 99", keys));
  keys.back() = 7;
  EXPECT_TRUE(refused(ErrorCode::invalid_argument, "has already asked for patch 7", keys));
  keys.resize(patch_total - 1);
  EXPECT_TRUE(refused(ErrorCode::schema_mismatch, "no rank asks for patch 22", keys));
  EXPECT_TRUE(all_throw(ErrorCode::unknown_name, "named 'u'",
                        [&] { job.service.resume({.keys = {{"u", {}}}}); }));
  EXPECT_TRUE(job.u.patches.empty());
  if (!is_last_rank()) keys.clear();
  job.resume_with(keys, RestoreOptions::Extra::skip);
  EXPECT_TRUE(job.holds(keys, 0.5));
}

TEST_P(PatchRestart, AreStoredFlatWithATableOfGlobalOffsets) {
  write(options(1));
  CheckpointReader reader(file(0));
  const auto& arrays = reader.contents().arrays;
  ASSERT_EQ(arrays.size(), 5U);
  EXPECT_EQ(arrays[1].name, "u/data");
  EXPECT_EQ(arrays[1].options.attributes.size(), 1U);
  EXPECT_EQ(arrays[2].name, "u/table");
  std::vector<std::array<std::uint64_t, 4>> table(patch_total);
  reader.read(2, 0, std::as_writable_bytes(std::span(table)));
  for (const auto& [key, offset, rows, columns] : table) {
    EXPECT_EQ(Shape(rows, columns), shape_for(key));
    if (rows == 0) continue;
    double first = 0;
    reader.read(1, offset * sizeof first, std::as_writable_bytes(std::span(&first, 1)));
    EXPECT_EQ(first, 0.5 + (1e5 * key));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  damage(file(0), 5e5 + 100.5);
  PatchJob job(MPI_COMM_WORLD, options(never));
  EXPECT_TRUE(all_throw(ErrorCode::damaged, "u/data", [&] { job.service.resume(); }));
  EXPECT_TRUE(job.v.patches.empty());
}

// Never write these files again: they stand for what users have stored.
TEST_P(PatchRestart, FilesOfVersion1StillOpen) {
  const auto golden = std::filesystem::path(BELAY_GOLDEN_FOLDER) / "patches-v1";
  PatchJob job(MPI_COMM_WORLD, {});
  const auto keys = written_by(rank(), ranks());
  job.service.restart(golden.string() + file(0).extension().string(), {.keys = {{"boxes", keys}}});
  EXPECT_TRUE(job.holds(keys, 0.5));
}

TEST_P(PatchRestart, CanBeAdoptedConvertedOrRefused) {
  write(options(1), 1);
  Registry state;
  Checkpoint checkpoint(MPI_COMM_SELF, file(0));
  state.allocate_patches<double>("u", 3);
  EXPECT_TRUE(throws(ErrorCode::schema_mismatch, "keyed float64 in 2-dimensional patches",
                     [&] { checkpoint.restore(state, {.only = {"u"}}); }));
  state.remove("u");
  const auto narrow = state.allocate_patches<float>("u", 2);
  checkpoint.restore(
      state, {.extra = RestoreOptions::Extra::adopt, .retyped = RestoreOptions::Retyped::convert});
  EXPECT_EQ(narrow.read(5)(1, 0), 500'170.5F);
  EXPECT_EQ(state.allocate_patches<double>("v", 2, {}, {2, 2}).read(5)(1, 0), 500'169.5);
  checkpoint.close();
}

TEST_P(PatchRestart, PatchesLargerThanARoundOfTheRelayArriveWhole) {
  const Shape shape{1100, 1000};
  const auto run = [&](int size_asked, const std::function<void(PatchJob&, int)>& work) {
    on_ranks(size_asked, [&](MPI_Comm comm, int size) {
      PatchJob job(comm, options(100, never));
      job.state.remove("v");
      work(job, size);
    });
  };
  run(1, [&](PatchJob& job, int) {
    for (const int key : {0, 1, 2, 3}) job.u.set(key, shape, key);
    job.service.start();
  });
  run(2, [&](PatchJob& job, int size) {
    const auto keys =
        keys_where([&](std::uint64_t key) { return key < 4 && key % size == 1UL * job.me; });
    job.service.resume({.keys = {{"boxes", keys}}});
    for (const std::uint64_t key : keys) job.v.set(key, shape, static_cast<double>(key));
    EXPECT_TRUE(job.u.values() == job.v.values());
  });
}

}  // namespace
}  // namespace belay::test
