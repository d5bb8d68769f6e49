#include <cstring>

#include "belay/belay.hpp"
#include "disk/checkpoint_file.hpp"
#include "genericio/gio_fixture.hpp"
#include "io/posix_file.hpp"

namespace belay::test {
namespace {

std::vector<GioSample> all_kinds() {
  std::vector<GioSample> samples;
  for (const bool big : {false, true}) {
    for (const int partitions : {0, 3}) {
      const GioSample usual{.is_big_endian = big, .partitions = partitions};
      for (const GioBlocks blocks :
           {GioBlocks::none, GioBlocks::plain, GioBlocks::blosc, GioBlocks::blosc_copied}) {
        samples.emplace_back(usual).blocks = blocks;
      }
      for (const auto& [global, column, rank] :
           {std::array{104, 272, 40}, {152, 272, 48}, {200, 300, 60}}) {
        samples.emplace_back(usual).global_bytes = global;
        samples.back().column_bytes = column;
        samples.back().rank_bytes = rank;
      }
    }
  }
  return samples;
}

/// Changes a number of a little-endian header, and keeps its CRC right.
void forge_word(const std::filesystem::path& path, std::size_t offset, std::uint64_t value) {
  std::string bytes = read_file(path);
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, &bytes[8], 8);
  std::memcpy(&bytes[offset], &value, 8);
  seal_gio(bytes, 0, header_bytes);
  write_file(path, bytes);
}

TEST_F(GenericIo, EveryKindRestoresOnAnyRankCount) {
  for (const GioSample& sample : all_kinds()) {
    share(sample);
    expect_gio_values(path, sample.columns, 200);
    Registry state;
    std::vector<double> values;
    state.bind("f64", values);
    Checkpoint checkpoint(MPI_COMM_WORLD, path);
    EXPECT_EQ(checkpoint.contents().ranks, 4);
    EXPECT_EQ(checkpoint.contents().attributes.at("genericio_scale"),
              Attribute(std::vector(3, sample.global_bytes > 104 ? 256.0 : 0.0)));
    checkpoint.restore(state, {.extra = RestoreOptions::Extra::adopt});
    checkpoint.close();
    ASSERT_EQ(values.size(), ranks() == 1 ? 200U : rank() < 2 ? 67U : 66U);
    for (std::size_t at = 0; at < values.size(); ++at) {
      EXPECT_EQ(values[at], (0.25 * ((67 * rank()) + at)) - 100);
    }
  }
}

TEST_F(GenericIo, EachRestartBeginsANewRunWithTheWritersRows) {
  std::uint64_t earlier_run = 0;
  for (const std::uint64_t rows : {5, 9}) {
    GioSample sample{.rows = std::vector<std::uint64_t>(ranks(), 2), .columns = {{"i32", 2}}};
    sample.rows[0] = rows;
    share(sample);
    for (const bool resumes : {false, true}) {
      Registry state;
      std::vector<std::int32_t> values;
      state.bind("i32", values);
      Service service(MPI_COMM_WORLD, state,
                      {.memory = {.every = 1}, .disk = {.directory = folder / "runs"}});
      if (resumes) {
        const std::uint64_t run = service.resume().value().run;
        EXPECT_NE(run, 0U);
        EXPECT_NE(run, std::exchange(earlier_run, run));
      } else {
        service.restart(path);
        values.assign(1, 0);
        service.rollback();
        service.snapshot({.step = 1, .level = Level::disk});
      }
      ASSERT_EQ(values.size(), sample.rows[rank()]);
      if (rank() == 0) {
        EXPECT_EQ(values[1], 997);
      }
      service.close();
    }
  }
}

TEST_F(GenericIo, DamageIsTheSameErrorOnAllRanks) {
  share({.partitions = 2});
  if (rank() == 0) {
    std::string bytes = read_file(path.string() + "#1");
    bytes[bytes.size() - 9] ^= 1;
    write_file(path.string() + "#1", bytes);
  }
  Registry state;
  Checkpoint checkpoint(MPI_COMM_WORLD, path);
  EXPECT_TRUE(all_throw(ErrorCode::damaged, "rank 3 in particles#1, does not match its CRC", [&] {
    checkpoint.restore(state, {.extra = RestoreOptions::Extra::adopt});
  }));
  checkpoint.close();
  if (rank() == 0) std::filesystem::remove(path.string() + "#1");
  EXPECT_TRUE(all_throw(ErrorCode::damaged, "particles#1: it is missing",
                        [&] { const Checkpoint absent(MPI_COMM_WORLD, path); }));
}

TEST_F(GenericIoAlone, FindsEveryChangedByteAndEveryCut) {
  for (const int partitions : {0, 2}) {
    const GioSample sample{.rows = {40, 0},
                           .columns = {{"f64", 3, 8}},
                           .blocks = partitions == 0 ? GioBlocks::none : GioBlocks::blosc,
                           .partitions = partitions};
    sample.write(path);
    const auto is_refused = [&] {
      try {
        return !CheckpointReader(path).verify().empty();
      } catch (const Error& error) {
        return error.code() == ErrorCode::damaged || error.code() == ErrorCode::unknown_format;
      }
    };
    for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
      const std::string sound = read_file(entry);
      for (std::size_t at = 0; at < sound.size(); ++at) {
        std::string changed = sound;
        changed[at] ^= static_cast<char>(1 << at % 8);
        for (const std::string& bytes : {changed, sound.substr(0, at)}) {
          std::filesystem::resize_file(entry, bytes.size());
          detail::PosixFile(entry, detail::OpenMode::write)
              .write(0, std::as_bytes(std::span(bytes)));
          ASSERT_TRUE(is_refused()) << entry << " at " << at << " of " << bytes.size();
        }
      }
      write_file(entry, sound);
    }
    EXPECT_FALSE(is_refused());
  }
}

TEST_F(GenericIoAlone, AProgressCallbackThatThrowsIsNoDamage) {
  share({});
  const auto cancel = [](std::uint64_t /*done*/, std::uint64_t /*total*/) {
    throw Error(ErrorCode::callback_failed, "cancelled");
  };
  for (const auto& file : {path, converted(path, FileFormat::mpiio)}) {
    EXPECT_TRUE(throws(ErrorCode::callback_failed, "cancelled",
                       [&] { std::ignore = CheckpointReader(file).verify(cancel); }));
  }
}

TEST_F(GenericIoAlone, RefusesAbsurdHeadersWithTheCause) {
  constexpr std::size_t column = 168;
  constexpr std::size_t second_rank = column + (5 * 280) + 48;
  constexpr std::size_t block = second_rank + (3 * 48);
  constexpr std::uint64_t huge = UINT64_MAX - 3;
  struct Forgery {
    GioBlocks blocks;
    std::size_t offset;
    std::uint64_t value;
    const char* words;
  };
  using enum GioBlocks;
  for (const Forgery& forgery :
       std::vector<Forgery>{{none, 8, huge, "claims a header"},
                            {none, 16, 7, "not the sum"},
                            {none, 48, huge, "column records"},
                            {none, 56, 8, "column records"},
                            {none, 72, 0, "no ranks"},
                            {none, 88, huge, "rank records"},
                            {none, 96, huge, "global records"},
                            {none, column + 264, 0, "rows of 0 bytes"},
                            {none, column + 272, 3, "elements of 3"},
                            {none, second_rank + 32, huge, "cut short"},
                            {none, second_rank + 32, 2000, "overlap"},
                            {none, second_rank + 32, 0, "overlap"},
                            {plain, 160, huge, "block records"},
                            {plain, block + 40, 8, "cannot hold"},
                            {blosc, block + 40, huge, "cut short"},
                            {blosc, column + 264, 1ULL << 32, "cannot hold"}}) {
    GioSample{.blocks = forgery.blocks}.write(path);
    forge_word(path, forgery.offset, forgery.value);
    EXPECT_TRUE(
        throws(ErrorCode::damaged, forgery.words, [&] { const CheckpointReader file(path); }));
  }

  GioSample{.blocks = blosc}.write(path);
  forge_word(path, block, 'S' + ('Z' << 8));
  CheckpointReader file(path);
  EXPECT_TRUE(throws(ErrorCode::unknown_format, "filter 'SZ'", [&] { bytes_of_array(file, 0); }));
  EXPECT_EQ(bytes_of_array(file, 1), gio_values({"f64"}, 0, 200));
  EXPECT_TRUE(throws(ErrorCode::unknown_format, "unsupported filter 'SZ'",
                     [&] { std::ignore = file.verify(); }));
  std::string bytes = read_file(path);
  bytes.back() ^= 1;
  write_file(path, bytes);
  const auto damage = CheckpointReader(path).verify();
  ASSERT_EQ(damage.size(), 1U);
  EXPECT_EQ(damage[0].array, "u16");
}

TEST_F(GenericIoAlone, RefusesPartitionsThatDoNotBelongTogether) {
  const std::string second = path.string() + "#1";
  for (const auto& [other, words] : std::vector<std::pair<GioSample, const char*>>{
           {{.columns = {{"x"}}, .partitions = 2}, "differ from the first"},
           {{.partitions = 3}, "holds 1 ranks"}}) {
    GioSample{.partitions = 2}.write(path);
    other.write(folder / "other");
    std::filesystem::rename(folder / "other#1", second);
    EXPECT_TRUE(throws(ErrorCode::damaged, words, [&] { const CheckpointReader file(path); }));
  }
  write_file(second, read_file(path.string() + "#0"));
  EXPECT_TRUE(
      throws(ErrorCode::damaged, "holds rank 0 where", [&] { const CheckpointReader file(path); }));
  EXPECT_EQ(CheckpointReader(second).contents().ranks, 2) << "a partition can be read alone";
}

// What this process has read from files.
std::uint64_t bytes_read_so_far() {
  std::FILE* counters = std::fopen("/proc/self/io", "r");
  unsigned long bytes = 0;
  if (counters != nullptr && std::fscanf(counters, "rchar: %lu", &bytes) != 1) bytes = 0;
  if (counters != nullptr) std::fclose(counters);
  return bytes;
}

TEST_F(GenericIoAlone, ReadsLargeBlocksPieceByPieceInLinearTime) {
  constexpr std::uint64_t rows = 300'007;
  const GioColumn column{"f64", 3, 8};
  const std::string expected = gio_values(column, 0, rows);
  for (const GioBlocks blocks : {GioBlocks::blosc, GioBlocks::none}) {
    GioSample{.rows = {rows},
              .columns = {column},
              .is_big_endian = blocks == GioBlocks::blosc,
              .blocks = blocks}
        .write(path);
    CheckpointReader file(path);
    const std::uint64_t before = bytes_read_so_far();
    std::string found(expected.size(), '\0');
    const auto bytes = std::as_writable_bytes(std::span(found));
    for (std::size_t at = 0; at < found.size(); at += 5003) {
      file.read(0, at, bytes.subspan(at, std::min<std::size_t>(5003, found.size() - at)));
    }
    EXPECT_TRUE(found == expected);
    EXPECT_LE(bytes_read_so_far() - before, 3 * expected.size());
    if (blocks != GioBlocks::none) continue;

    std::string changed = read_file(path);
    changed[5000] ^= 1;
    write_file(path, changed);
    EXPECT_TRUE(
        throws(ErrorCode::damaged, "has changed", [&] { file.read(0, 0, bytes.first(8)); }));
    EXPECT_TRUE(throws(ErrorCode::damaged, "CRC",
                       [&] { CheckpointReader(path).read(0, 2'000'000, bytes.first(8)); }));
  }
}

TEST_F(GenericIoAlone, HoldsNothingPerRankAndColumn) {
  GioSample sample{.rows = std::vector<std::uint64_t>(1100, 1),
                   .columns = {},
                   .blocks = GioBlocks::plain,
                   .partitions = 40,
                   .has_reversed_coords = true};
  for (int at = 10; at < 30; ++at) sample.columns.push_back({std::to_string(at)});
  sample.write(path);
  expect_gio_values(path, sample.columns, 1100);
  const auto files = detail::make_posix_file_system();
  const detail::CheckpointFile file(path, *files);
  EXPECT_LT(file.head().size(), 100 * (1100 + 20));
  EXPECT_EQ(file.contents().attributes.at("genericio_coords"), Attribute("too many to keep"));
  EXPECT_EQ(list_checkpoints(path).at(0).storage.subfiles, 40);
}

}  // namespace
}  // namespace belay::test
