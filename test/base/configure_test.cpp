#include "belay/configure.hpp"

#include <cstdlib>

#include "belay/service.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using namespace std::chrono_literals;

Options from_text(std::string_view text, const Options& options = {}) {
  const TempDir folder;
  if (rank() == 0) write_file(folder / "belay.ini", text);
  std::optional<Error> error;
  try {
    return configure(MPI_COMM_WORLD, options, folder / "belay.ini");
  } catch (const Error& thrown) {
    error = thrown;  // Rethrown below, so that the folder goes in an orderly way.
  }
  MPI_Barrier(MPI_COMM_WORLD);
  throw Error(*error);
}

testing::AssertionResult is_refused(std::string_view text, std::string_view words) {
  return all_throw(ErrorCode::invalid_argument, words, [&] { from_text(text); });
}

// Set on rank 0 only, whose environment counts.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (rank() == 0) setenv(name, value.c_str(), 1);
  }
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

TEST(Configure, TakesFilesAsPeopleSaveThem) {
  const Options options = from_text(
      "\xef\xbb\xbf; backups\r\n[Memory]\r\n  Depth = 5   # deep\r\n  CHECKSUMS: Off\r\n\r\n"
      "[ DISK ]\r\nevery=10 min\r\n\tbuffer-bytes = 2 GiB ; plenty\r\nFormat = HDF5\r\n"
      "directory = \"my runs; #1\"\r\n[hints]\rstriping_factor = 8");
  EXPECT_EQ(options.memory.depth, 5);
  EXPECT_FALSE(options.memory.checksums);
  EXPECT_EQ(options.disk.every, Interval(600s));
  EXPECT_EQ(options.disk.buffer_bytes, 2ULL << 30);
  EXPECT_EQ(options.disk.format, FileFormat::hdf5);
  EXPECT_EQ(options.disk.directory, "my runs; #1");
  EXPECT_EQ(options.disk.hints.at("striping_factor"), "8");
  EXPECT_EQ(to_string(from_text(to_string(options))), to_string(options));
}

TEST(Configure, ReadsUnits) {
  EXPECT_EQ(from_text("disk.every = 1.5h").disk.every, Interval(90min));
  EXPECT_EQ(from_text("disk.every = 1e3 steps").disk.every, Interval(1000));
  EXPECT_EQ(from_text("memory.every = Never").memory.every, never);
  EXPECT_EQ(from_text("disk.buffer_bytes = 1.5GB").disk.buffer_bytes, 1'500'000'000U);
  EXPECT_EQ(from_text("disk.buffer_bytes = 64m").disk.buffer_bytes, 64U << 20);
  EXPECT_EQ(from_text("disk.subfiles = Node").disk.subfiles, one_per_node);
}

TEST(Configure, TakesPastedSpacesAndNamesOtherPastedCharacters) {
  for (const std::string space : {"\u00a0", "\u202f", "\u2009", "\u2007"}) {
    EXPECT_EQ(from_text("disk.every = 10" + space + "min").disk.every, Interval(10min));
    EXPECT_EQ(from_text("disk.directory = a#1" + space + "# mine").disk.directory, "a#1");
  }
  EXPECT_TRUE(is_refused("disk.every = 10\xa0min", "byte 3 is not ASCII"));  // Latin-1.
  EXPECT_TRUE(is_refused("disk.ke\u200bep = 1", "byte 8 is not ASCII"));
}

TEST(Configure, KeepsLongLinesWhole) {
  const std::string path(900, 'p');
  EXPECT_EQ(from_text("# " + path + "\n[disk]\ndirectory = " + path).disk.directory, path);
}

TEST(Configure, NamesTheLineAndTheCause) {
  EXPECT_TRUE(is_refused("[memory]\n\ndepht = 3",
                         "line 3: unknown key 'memory.depht'; the nearest is 'memory.depth'"));
  EXPECT_TRUE(is_refused("[disk]\nthreads = 3", "the nearest is 'memory.threads'"));
  EXPECT_TRUE(is_refused("[disk]\nkeep 3", "line 2: expected"));
  EXPECT_TRUE(
      is_refused("[disk]\nkeep = 3\nKeep = 4", "line 3: disk.keep was already set on line 2"));
  EXPECT_TRUE(is_refused("disk.every = 1,000", "no thousands separator"));
  EXPECT_TRUE(is_refused("disk.every = 1.000", "no thousands separator"));
  EXPECT_TRUE(is_refused("disk.every = 2.5", "a number of steps"));
  EXPECT_TRUE(is_refused("memory.depth = 0", "from 1 to"));
  EXPECT_TRUE(is_refused("memory.depth =", "whole number"));
  EXPECT_TRUE(is_refused("disk.format = netcdf", "one of: mpiio hdf5"));
  EXPECT_TRUE(is_refused(std::string_view("\xff\xfe[\0", 4), "UTF-16"));
  EXPECT_TRUE(all_throw(ErrorCode::io_failed, "No such file",
                        [] { configure(MPI_COMM_WORLD, {}, "missing.ini"); }));
}

TEST(Configure, VariablesBeatTheFileWhichBeatsTheCode) {
  const Variable depth("BELAY_MEMORY_DEPTH", "9");
  const Options options = from_text("[memory]\ndepth = 5\nevery = 7",
                                    {.memory = {.every = 2, .depth = 3, .threads = 2}});
  EXPECT_EQ(options.memory.depth, 9);
  EXPECT_EQ(options.memory.every, Interval(7));
  EXPECT_EQ(options.memory.threads, 2);
}

TEST(Configure, AServiceReadsTheEnvironmentUnlessToldNotTo) {
  const TempDir folder;
  if (rank() == 0) write_file(folder / "a.ini", "memory.depth = 6");
  const Variable file("BELAY_CONFIG", folder / "a.ini");
  Registry state;
  for (const bool reads : {true, false}) {
    Service service(MPI_COMM_WORLD, state, {.read_environment = reads});
    EXPECT_EQ(service.options().memory.depth, reads ? 6 : 2);
    service.close();
  }
  const Variable unrelated("BELAY_LOG_FILE", "not stop.file");
  EXPECT_NO_THROW(configure(MPI_COMM_WORLD, {}));
  const Variable slip("BELAY_DISK_KEPP", "1");
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "BELAY_DISK_KEPP: unknown key",
                        [&] { const Service service(MPI_COMM_WORLD, state); }));
}

}  // namespace
}  // namespace belay::test
