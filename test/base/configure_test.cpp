#include "belay/configure.hpp"

#include <pwd.h>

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

TEST(Configure, ReadsSlurmsTimes) {
  for (const auto& [text, time] : {std::pair<std::string, Seconds>{"12:00:00", 12h},
                                   {"0:90:05", 90min + 5s},
                                   {"1-00:00:00", 24h},
                                   {"2-3", 51h},
                                   {"2-03:04", 51h + 4min},
                                   {"2-03:04:05", 51h + 4min + 5s},
                                   {"UNLIMITED", 0s}}) {
    const Options options = from_text("stop.wall_time: " + text + "\ndisk.every = " + text);
    EXPECT_EQ(options.stop.wall_time, time) << text;
    EXPECT_EQ(options.disk.every, Interval(time)) << text;
  }
  EXPECT_EQ(from_text("stop.margin = 1e-3").stop.margin, 1ms);
  EXPECT_TRUE(is_refused("stop.margin = 12:00", "12:00:00 for hours and minutes, or 0:12:00"));
  EXPECT_TRUE(is_refused("disk.every = 12:00", "ambiguous"));
  for (const std::string text : {"1:2:3:4", "1-", "1::3", "-1:00:00", "2025-01-01", "1e308 d"}) {
    EXPECT_TRUE(is_refused("stop.margin = " + text, "is not a time"));
    EXPECT_TRUE(is_refused("disk.every = " + text, "is not a number of steps"));
  }
}

TEST(Configure, ReadsFortransSwitchesAndComments) {
  for (const std::string yes : {".true.", ".TRUE.", ".t.", "T"}) {
    EXPECT_TRUE(from_text("disk.md5 = " + yes).disk.md5);
  }
  for (const std::string no : {".false.", ".F.", "F"}) {
    EXPECT_FALSE(from_text("disk.background = " + no).disk.background);
  }
  const Options options = from_text(
      "\ufeff! keep = 9\n[disk] ! slow\nkeep = 5! few\nevery = 1 h ! it's $5\n"
      "directory = 'ck' ! mine\n[node]\ndirectory = a!b");
  EXPECT_EQ(options.disk.keep, 5);
  EXPECT_EQ(options.disk.every, Interval(1h));
  EXPECT_EQ(options.disk.directory, "ck");
  EXPECT_EQ(options.node.directory, "a!b");
  for (const std::string key : {"disk.directory", "node.run_name", "hints.cb_nodes"}) {
    EXPECT_TRUE(is_refused(key + " = 4 ! mine", key + ": '! mine' may be a comment"));
  }
}

TEST(Configure, ExpandsPathsOnceAndOnRankZero) {
  const Variable home("HOME", "/home/me");
  const Variable top("TOP", "/s/$HOME");
  const Variable user("WHO", "root");
  const std::string roots_home = getpwnam("root")->pw_dir;
  for (const auto& [typed, path] : {std::pair<std::string, std::string>{"~", "/home/me"},
                                    {"~/ck # mine", "/home/me/ck"},
                                    {"~root/ck", roots_home + "/ck"},
                                    {"~$WHO", roots_home},
                                    {"$TOP/ck", "/s/$HOME/ck"},
                                    {"a/${WHO}_1/$WHO.2", "a/root_1/root.2"},
                                    {"\"~/a; $WHO\"", "/home/me/a; root"},
                                    {"'~/$WHO'", "~/$WHO"},
                                    {"\"$WHO\"/'$b'/c ; d", "root/$b/c"},
                                    {"c$/~/o'neil’s$", "c$/~/o'neil’s$"}}) {
    std::string text;
    for (const char* key : {"node.directory", "disk.directory", "stop.file", "trace.file"}) {
      text += key + (" = " + typed) + "\n";
    }
    const Options got = from_text(text);
    EXPECT_EQ((std::vector{got.node.directory, got.disk.directory, got.stop.file, got.trace.file}),
              std::vector<std::filesystem::path>(4, path));
  }
  EXPECT_EQ(from_text("node.run_name = $WHO").node.run_name, "$WHO");
  const Variable expanded("BELAY_DISK_DIRECTORY", "~/$WHO #1");
  const Variable quoted("BELAY_STOP_FILE", "'$WHO'");
  const Options options = configure(MPI_COMM_WORLD, {});
  EXPECT_EQ(options.disk.directory, "/home/me/root #1");
  EXPECT_EQ(options.stop.file, "$WHO");
}

TEST(Configure, RefusesPathsThatItWouldHaveToGuess) {
  const Variable empty("EMPTY", "");
  const Variable tilde("TILDE", "~/a");
  for (const auto& [typed, words] :
       {std::pair<std::string, std::string>{"$NOT_SET/ck",
                                            "line 1: disk.directory: the variable NOT_SET is not"},
        {"${EMPTY}/ck", "EMPTY is empty"},
        {"$TILDE/ck", "no shell has replaced"},
        {"~no-such-user/ck", "no user 'no-such-user'"},
        {"$(pwd)/ck", "runs no commands"},
        {"`pwd`/ck", "runs no commands"},
        {"${EMPTY:-a}", "must begin $NAME"},
        {"${EMPTY", "must begin $NAME"},
        {"ck$$", "must begin $NAME"},
        {"$1", "must begin $NAME"},
        {"\\$EMPTY", "backslash"},
        {"“my ck”", "curly quote"},
        {"‘ck’ # mine", "curly quote"},
        {"a/\"b c\"", "quotes must begin"},
        {"'it''s'", "do not enclose"},
        {"'ck',", "do not enclose"},
        {"'ck", "do not enclose"}}) {
    EXPECT_TRUE(is_refused("disk.directory = " + typed, words)) << typed;
  }
}

TEST(Configure, ReportsAFolderOfTheUnexpandedName) {
  const TempDir folder;
  const Variable run("RUN", "new");
  for (const std::string name : {"$RUN", "$NOT_SET", "ck ! mine", "ck”"}) {
    const std::string literal = folder / name;
    if (rank() == 0) create_directory(folder / name);
    EXPECT_TRUE(is_refused("disk.directory = " + literal, literal + "' exists under that very"));
    EXPECT_EQ(from_text("disk.directory = '" + literal + "'").disk.directory, literal);
  }
  const Variable named("BELAY_NODE_DIRECTORY", folder / "$RUN");
  EXPECT_TRUE(is_refused("", "move it to '" + (folder / "new").string()));
  if (rank() == 0) create_directory_symlink("$RUN", folder / "new");
  EXPECT_EQ(from_text("").node.directory, folder / "new");
}

TEST(Configure, PathsFromCodeStayLiteralAndReadBack) {
  for (const std::string path : {"~/ck", "$NOT_SET", "it's \"$5\" ''", "'", "`a`", "\\~", "a ! b",
                                 "“a”", "a/'b' #c", "a\\$"}) {
    Options options{.node = {.run_name = path}, .disk = {.directory = path}};
    set_option(options, "stop.file", path);
    for (const Options& read : {from_text("", options), from_text(to_string(options))}) {
      EXPECT_EQ(read.disk.directory, path);
      EXPECT_EQ(read.stop.file, path);
      EXPECT_EQ(read.node.run_name, path);
    }
  }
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
