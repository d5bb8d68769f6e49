// Runs under the cache on two ranks, which are two nodes.

#include <fcntl.h>
#include <linux/magic.h>
#include <mpi.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "support/support.hpp"

namespace belay::test {
namespace {

class NodeCache : public testing::Test {
 protected:
  NodeCache() {
    on(0, [&] { write_file(path_, "...."); });
    file_ = open(path_.c_str(), O_RDWR);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  ~NodeCache() override { close(file_); }

  static void on(int node, const std::function<void()>& work) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank() == node) work();
    MPI_Barrier(MPI_COMM_WORLD);
  }
  static std::string text_of(int file) {
    std::string text(16, '?');
    text.resize(pread(file, text.data(), text.size(), 0));
    return text;
  }
  void put(char letter, off_t offset) const {
    EXPECT_EQ(pwrite(file_, &letter, 1, offset), 1);
    EXPECT_EQ(fsync(file_), 0);
  }
  [[nodiscard]] int lock_byte(short type, off_t offset) const {
    struct flock range{};
    range.l_type = type;
    range.l_start = offset;
    range.l_len = 1;
    return fcntl(file_, F_SETLK, &range);
  }

  const TempDir dir_;
  const std::filesystem::path path_ = dir_ / "file";
  int file_ = -1;
  const std::string locks_ = std::getenv("NODE_CACHE_LOCKS");
};

TEST_F(NodeCache, TwoWritersOfOnePageLoseAWrite) {
  on(0, [&] { put('a', 0); });
  on(1, [&] { put('b', 1); });
  EXPECT_EQ(read_file(path_), ".b..");
}

TEST_F(NodeCache, WritersOfDifferentPagesLoseNothing) {
  on(0, [&] { put('a', 0); });
  on(1, [&] { put('b', 4096); });
  EXPECT_EQ(read_file(path_), "a..." + std::string(4092, '\0') + "b");
}

TEST_F(NodeCache, AWriteIsSeenFromCloseToOpen) {
  on(0, [&] { EXPECT_EQ(write(file_, "longer", 6), 6); });
  EXPECT_EQ(text_of(file_), rank() == 0 ? "longer" : "....");
  on(0, [&] { close(std::exchange(file_, -1)); });
  on(1, [&] {
    EXPECT_TRUE(text_of(file_).starts_with("...."));
    close(open(path_.c_str(), O_RDONLY));
    EXPECT_EQ(text_of(file_), "longer");
  });
}

TEST_F(NodeCache, DirectReadsAndAdviceGetPastTheCopy) {
  const int direct = open(path_.c_str(), O_RDONLY | O_DIRECT);
  EXPECT_EQ(text_of(file_), "....");
  on(0, [&] { put('a', 0); });
  EXPECT_EQ(text_of(direct), "a...");
  EXPECT_EQ(text_of(file_), rank() == 0 ? "a..." : "....");
  posix_fadvise(file_, 0, 0, POSIX_FADV_DONTNEED);
  EXPECT_EQ(text_of(file_), "a...");
  close(direct);
}

TEST_F(NodeCache, WritesUnderALockAreExact) {
  if (locks_ != "shared" && locks_ != "local") GTEST_SKIP() << "locks are refused";
  EXPECT_EQ(lock_byte(F_WRLCK, rank()), 0);
  EXPECT_EQ(text_of(file_), "....");
  on(0, [&] { put('a', 0); });
  on(1, [&] { put('b', 1); });
  EXPECT_EQ(read_file(path_), "ab..");
}

TEST_F(NodeCache, LocksReachAsFarAsTheyAreTold) {
  const auto errno_of = [](int result) { return result == 0 ? 0 : errno; };
  const int refusal = std::atoi(locks_.c_str());
  const int from_afar = locks_ == "shared" ? EAGAIN : refusal;
  for (const int node : {0, 1}) {
    on(node, [&] {
      EXPECT_EQ(errno_of(flock(file_, LOCK_EX | LOCK_NB)), node == 0 ? refusal : from_afar);
      EXPECT_EQ(errno_of(lock_byte(F_WRLCK, 0)), node == 0 ? refusal : from_afar);
    });
  }
  const int again = open(path_.c_str(), O_RDWR);
  EXPECT_EQ(errno_of(flock(again, LOCK_EX | LOCK_NB)), refusal != 0 ? refusal : EAGAIN);
  close(again);
  MPI_Barrier(MPI_COMM_WORLD);  // The first lock must last until both have tried.
}

TEST_F(NodeCache, AMissingNameStaysMissingUntilTheFolderIsOpenedOrChanged) {
  const std::array<std::function<void()>, 3> cures{
      [&] { close(open(dir_.path().c_str(), O_RDONLY)); },
      [&] { EXPECT_NE(mkdir(path_.c_str(), 0700), 0); }, [&] { unlink(path_.c_str()); }};
  for (int round = 0; const auto& cure : cures) {
    const auto below = dir_ / std::to_string(round++) / "below";
    EXPECT_FALSE(exists(below));
    on(0, [&] { create_directories(below); });
    on(1, [&] {
      EXPECT_FALSE(exists(below.parent_path()));
      EXPECT_LT(open(below.c_str(), O_RDONLY), 0);
      cure();
    });
    EXPECT_TRUE(exists(below));
  }
}

TEST_F(NodeCache, AFolderThatIsMadeAgainHasNoMissingNames) {
  on(0, [&] { create_directory(dir_ / "folder"); });
  EXPECT_FALSE(exists(dir_ / "folder/new"));
  on(0, [&] {
    remove(dir_ / "folder");
    create_directories(dir_ / "folder/new");
  });
  EXPECT_TRUE(exists(dir_ / "folder/new"));
}

TEST_F(NodeCache, ItNamesTheHostAndTheFileSystem) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size());
  EXPECT_EQ(host.data(), "node" + std::to_string(rank()));
  struct statfs facts{};
  EXPECT_TRUE(statfs(path_.c_str(), &facts) == 0 && facts.f_type == NFS_SUPER_MAGIC);
  EXPECT_TRUE(fstatfs(file_, &facts) == 0 && facts.f_type == NFS_SUPER_MAGIC);
  EXPECT_TRUE(statfs("/proc", &facts) == 0 && facts.f_type == PROC_SUPER_MAGIC);
}

}  // namespace
}  // namespace belay::test
