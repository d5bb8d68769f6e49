// Lost nodes, damaged files, and launches that find their files elsewhere.

#include <bit>
#include <random>

#include "belay/node_copies.hpp"
#include "node/part_format.hpp"
#include "node_job.hpp"
#include "support/disk_fixture.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;
constexpr std::int64_t header = detail::part_header_bytes;

// Leaves step 5 in slot 0, and nothing else.
void save_once(const Options& options, MPI_Comm comm,
               const std::function<std::size_t(int)>& bytes_of = {}) {
  NodeJob job(options, comm);
  if (bytes_of) job.bytes_of = bytes_of;
  job.begin();
  job.save(5);
}

void expect_no_damage(const fs::path& folder, MPI_Comm comm) {
  on_first(
      [&] {
        const auto runs = verify_node_runs(folder);
        ASSERT_EQ(runs.size(), 1);
        EXPECT_TRUE(runs[0].damage.empty()) << runs[0].damage[0].cause;
        ASSERT_EQ(runs[0].copies.size(), 1);
        EXPECT_EQ(runs[0].copies[0].ranks_here, detail::Comm(comm).size());
      },
      comm);
}

struct Shape {
  const char* name;
  int ranks;
  int per_node;
  Redundancy redundancy;
  bool uneven_data;

  [[nodiscard]] int nodes() const { return (ranks + per_node - 1) / per_node; }
};

class EveryLoss : public testing::TestWithParam<Shape> {};

TEST_P(EveryLoss, GivesExactDataOrSaysWhyNot) {
  const Shape& shape = GetParam();
  const RamDir folder;
  const Options options = node_options(folder.path(), shape.redundancy, shape.per_node);
  const auto bytes_of = [&](int rank) -> std::size_t {
    if (!shape.uneven_data) return (5 * block) + 17;
    return std::array<std::size_t, 4>{0, (21 * block) + 5, 3, 2 * block}[rank % 4];
  };
  on_ranks(shape.ranks, [&](MPI_Comm comm, int) {
    const unsigned all = (1U << shape.nodes()) - 1;
    for (unsigned lost = 0; lost <= all && !HasFailure(); ++lost) {
      SCOPED_TRACE(fmt::format("lost {:b}", lost));
      save_once(options, comm, bytes_of);
      on_first(
          [&] {
            for (int node = 0; node < shape.nodes(); ++node) {
              if ((lost >> node & 1U) != 0) lose_node(folder.path(), node);
            }
          },
          comm);
      NodeJob job(options, comm);
      job.bytes_of = bytes_of;
      const int step = job.resume();
      const bool is_one_full_group =
          shape.nodes() == shape.redundancy.data + shape.redundancy.parity && !shape.uneven_data;
      if (lost == all) {
        EXPECT_EQ(step, found_nothing);
      } else if (std::popcount(lost) <= shape.redundancy.parity) {
        EXPECT_EQ(step, 5) << job.why;
        expect_no_damage(folder.path(), comm);
      } else if (step != 5 || is_one_full_group) {
        EXPECT_EQ(step, unrecoverable);
        EXPECT_NE(job.why.find("step 5 cannot be recovered"), std::string::npos) << job.why;
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(
    Node, EveryLoss,
    testing::Values(Shape{"none", 2, 1, no_redundancy, false},
                    Shape{"partner", 2, 1, partner, false},
                    Shape{"partner_on_5", 5, 1, partner, true},
                    Shape{"partner_6_and_1", 7, 6, partner, false},
                    Shape{"3_1", 4, 1, {3, 1}, false}, Shape{"3_1_on_5", 5, 1, {3, 1}, true},
                    Shape{"2_2", 4, 1, {2, 2}, false}, Shape{"2_2_uneven", 7, 2, {2, 2}, true},
                    Shape{"1_2", 7, 3, {1, 2}, false}, Shape{"2_3", 5, 1, {2, 3}, false}),
    [](const auto& shape) { return shape.param.name; });

class FourNodes : public testing::Test {
 protected:
  /// Saves, lets the first rank do harm, and returns the step that a relaunch finds.
  int after(Redundancy redundancy, const std::function<void()>& harm) {
    int step = 0;
    on_ranks(4, [&](MPI_Comm comm, int) {
      const Options options = node_options(folder.path(), redundancy);
      save_once(options, comm);
      on_first(harm, comm);
      NodeJob job(options, comm);
      step = job.resume();
      why = job.why;
      if (step == 5) expect_no_damage(folder.path(), comm);
    });
    why = detail::Comm(MPI_COMM_WORLD).broadcast(why, 0);
    MPI_Bcast(&step, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return step;
  }
  [[nodiscard]] fs::path image(int rank) const {
    return file_named(folder.path(), fmt::format("slot-0.rank-{}", rank));
  }

  RamDir folder;
  std::string why;
};

TEST_F(FourNodes, EveryNodeMayBeDamagedInAnotherStripe) {
  const auto harm = [&] {
    // The first block of each image is in a stripe of its own.
    for (int rank = 0; rank < 4; ++rank) flip_byte(image(rank), header + 9);
  };
  EXPECT_EQ(after({3, 1}, harm), 5) << why;
}

TEST_F(FourNodes, TwoBlocksOfOneStripeAreTooMuchForOneParity) {
  const auto harm = [&] {
    flip_byte(image(0), header);
    flip_byte(image(1), header + (2 * block));
  };
  EXPECT_EQ(after({3, 1}, harm), unrecoverable);
  EXPECT_NE(why.find("block 0 of the data of rank 0 is damaged, and more is lost than the "
                     "redundancy 3+1 covers"),
            std::string::npos)
      << why;
}

TEST_F(FourNodes, HeadersAndTablesOfAllSurvivorsMayBeDamagedBesideALostNode) {
  for (const Redundancy redundancy : {partner, Redundancy{3, 1}}) {
    for (const std::int64_t offset : {0L, 9L, 30L, header - 1, -1L, -header, -header - 1}) {
      const auto harm = [&] {
        lose_node(folder.path(), 2);
        for (const fs::path& file : files_under(folder.path())) flip_byte(file, offset);
      };
      EXPECT_EQ(after(redundancy, harm), 5) << offset << why;
    }
  }
}

TEST_F(FourNodes, AnyHarmToOneNodeBesideALostOneIsRepairedUnderTwoPlusTwo) {
  for (unsigned seed = 0; seed < 16; ++seed) {
    const auto harm = [&] {
      std::mt19937 random(seed);
      lose_node(folder.path(), seed % 4);
      const int other = (seed + 1 + (random() % 3)) % 4;
      for (const fs::path& file : files_under(folder / fmt::format("node-{}", other))) {
        const std::uint64_t size = fs::file_size(file);
        for (int flips = 0; flips < 3; ++flips) flip_byte(file, random() % size);
        if (random() % 4 == 0) fs::resize_file(file, random() % (size + 100));
        if (random() % 8 == 0) write_file(file, std::string(size, 'x'));
      }
    };
    EXPECT_EQ(after({2, 2}, harm), 5) << seed << why;
  }
}

TEST_F(FourNodes, TwoDamagedTablesMendEachOther) {
  const auto harm = [&] {
    flip_byte(image(1), -header - 1);
    flip_byte(image(1), -header - (2 * 5 * 8));
  };
  EXPECT_EQ(after(no_redundancy, harm), 5) << why;
}

TEST_F(FourNodes, FilesThatAreAllUnreadableAreNoFreshStart) {
  const auto harm = [&] {
    for (const fs::path& file : files_under(folder.path())) write_file(file, "rubbish");
  };
  EXPECT_EQ(after(partner, harm), unrecoverable);
  EXPECT_NE(why.find("header is damaged"), std::string::npos) << why;
}

TEST_F(FourNodes, SwappedFilesAreNotTakenForEachOther) {
  const auto harm = [&] {
    const std::string first = read_file(image(0));
    write_file(image(0), read_file(image(2)));
    write_file(image(2), first);
  };
  EXPECT_EQ(after(partner, harm), 5) << why;
}

TEST(NodeRelaunch, RanksFoldersAndSchemesMayAllChange) {
  const RamDir folder;
  save_once(node_options(folder.path(), {2, 2}, 2), MPI_COMM_WORLD);
  std::mt19937 random(3);
  int nodes = 4;
  const std::vector<std::pair<Redundancy, int>> launches{
      {{2, 2}, 2}, {{3, 1}, 1}, {partner, 3}, {{2, 2}, 4}, {{4, 3}, 1}, {{2, 1}, 2}, {partner, 7}};
  for (const auto& [redundancy, per_node] : launches) {
    std::vector<int> order{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    std::ranges::shuffle(order, random);
    const int lost = random() % nodes;
    on_first([&] {
      // Each loss needs the redundancy that the launch before has restored.
      lose_node(folder.path(), lost);
      for (const fs::path& node : files_under(folder.path(), "node-")) {
        fs::rename(node, node.string() + "x");
      }
      auto index = order.begin();
      for (const fs::path& node : files_under(folder.path(), "node-")) {
        fs::rename(node, folder / fmt::format("node-{}", *index++));
      }
    });
    MPI_Comm shuffled = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, order[rank()], &shuffled);
    {
      NodeJob job(node_options(folder.path(), redundancy, per_node), shuffled);
      EXPECT_EQ(job.resume(), 5) << job.why;
      EXPECT_TRUE(job.has_said("rebuilt")) << job.said;
    }
    MPI_Comm_free(&shuffled);
    nodes = (ranks() + per_node - 1) / per_node;
    expect_no_damage(folder.path(), MPI_COMM_WORLD);
    on_first([&] { EXPECT_EQ(files_under(folder.path(), "node-").size(), nodes); });
  }
}

TEST(NodeRelaunch, NodesAreThoseThatMpiSees) {
  const RamDir folder;
  const Options options = node_options(folder.path(), {2, 1}, 0);
  save_once(options, MPI_COMM_WORLD);
  const bool has_three = fs::exists(folder / "node-2");
  MPI_Barrier(MPI_COMM_WORLD);
  if (!has_three) GTEST_SKIP() << "this MPI does not pretend to have several nodes";
  for (int node = 0; node < 3; ++node) {
    on_first([&] { lose_node(folder.path(), node); });
    EXPECT_EQ(NodeJob(options).resume(), 5);
  }
}

TEST(NodeRelaunch, WhatIsSoundAndInPlaceIsNotWrittenAgain) {
  const RamDir folder;
  const Options options = node_options(folder.path(), {3, 2});
  save_once(options, MPI_COMM_WORLD);
  NodeJob job(options);
  job.files.before = [](std::string_view operation, const fs::path&) {
    EXPECT_NE(operation, "write");
  };
  EXPECT_EQ(job.resume(), 5);
  EXPECT_EQ(job.said, "");
}

TEST(NodeSpace, EvenRanksStayWithinATenthOfTheMinimum) {
  constexpr std::size_t bytes = (2 << 20) + 12345;
  for (const Redundancy scheme : {no_redundancy, partner, Redundancy{3, 1}, {2, 2}, {4, 3}}) {
    const RamDir folder;
    save_once(node_options(folder.path(), scheme), MPI_COMM_WORLD, [](int) { return bytes; });
    std::uint64_t used = 0;
    for (const fs::path& file : files_under(folder / fmt::format("node-{}", rank()))) {
      used += fs::file_size(file);
    }
    const double minimum = double{bytes} * (scheme.data + scheme.parity) / scheme.data;
    EXPECT_GE(used, minimum);
    EXPECT_LE(used, 1.1 * minimum);
  }
}

}  // namespace
}  // namespace belay::test
