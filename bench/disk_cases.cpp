// These write under the current folder, or under BELAY_BENCH_DIR.

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "scratch_folder.hpp"
#include "workload.hpp"

namespace belay::bench {
namespace {

namespace fs = std::filesystem;

// Repeats pread or pwrite until all is done.
template <class Transfer, class Byte>
bool transfer_all(Transfer transfer, int file, std::span<Byte> bytes, off_t& offset) {
  while (!bytes.empty()) {
    const ssize_t done = transfer(file, bytes.data(), bytes.size(), offset);
    if (done <= 0) return false;
    offset += done;
    bytes = bytes.subspan(done);
  }
  return true;
}

// Deleting is timed on neither side, and is finished before the next timing starts.
void remove_for_good(const fs::path& path) {
  fs::remove(path);
  const int folder = open(path.parent_path().c_str(), O_RDONLY);
  syncfs(folder);
  close(folder);
}

class DiskCase {
 public:
  explicit DiskCase(FileFormat format, bool differential = false)
      : folder_(ScratchFolder::on_disk()),
        extension_(format == FileFormat::mpiio ? "belay" : "h5"),
        service_(MPI_COMM_WORLD, load.state(),
                 fixed_options({.disk = {.directory = folder_.path(),
                                         .format = format,
                                         .keep = differential ? DiskOptions{}.keep : 0,
                                         .differential = differential}})) {}

  void begin_save() { service_.snapshot({.step = service_.step() + 1, .level = Level::disk}); }
  void wait() { service_.wait(); }
  void drop_older() {
    if (rank() == 0) remove_for_good(file_of(service_.step() - 1));
  }

  Timed pwrite_baseline() {
    const fs::path path = folder_.path() / fmt::format("plain-{}", rank());
    const Action write = [=, this] {
      const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
      off_t offset = 0;
      for (const AnyArray& array : load.arrays()) {
        sound_ = transfer_all(pwrite, file, array.read_bytes(), offset) && sound_;
      }
      sound_ = fsync(file) == 0 && close(file) == 0 && sound_;
    };
    return {"pwrite", write, [=] { remove_for_good(path); }};
  }

  Timed pread_baseline() {
    return {"pread", [this] {
              const int file = open(file_of(service_.step()).c_str(), O_RDONLY);
              auto offset = static_cast<off_t>(load.bytes() / ranks() * rank());
              for (std::size_t at = 0; at < load.arrays().size(); ++at) {
                sound_ = transfer_all(pread, file, load.room_for(at), offset) && sound_;
              }
              close(file);
            }};
  }

  void restore() {
    Checkpoint checkpoint(MPI_COMM_WORLD, file_of(service_.step()));
    checkpoint.restore(load.state());
    checkpoint.close();
  }

  void verify_and_close() {
    begin_save();
    wait();
    const std::uint64_t saved = hash_of_state();
    load.change();
    restore();
    require(sound_, "a baseline could not read or write");
    require(hash_of_state() == saved, "the checkpoint did not restore correctly");
    service_.close();
  }

  Workload load{standard_bytes, Storage::copied};

 private:
  [[nodiscard]] std::uint64_t hash_of_state() const {
    std::uint64_t hash = 0;
    for (const AnyArray& array : load.arrays()) {
      const auto bytes = array.read_bytes();
      hash = (hash * 31) + std::hash<std::string_view>{}(
                               {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    }
    return hash;
  }

  [[nodiscard]] fs::path file_of(std::int64_t step) const {
    return folder_.path() / fmt::format("step-{:08}.{}", step, extension_);
  }

  ScratchFolder folder_;
  std::string extension_;
  Service service_;

  bool sound_ = true;
};

void time_durable(benchmark::State& state, FileFormat format) {
  DiskCase disk(format);
  const Action save = [&] {
    disk.begin_save();
    disk.wait();
  };
  compare(
      state, disk.load.bytes(), [&] { disk.load.change(); },
      {"save", save, [&] { disk.drop_older(); }}, {disk.pwrite_baseline()}, 3);
  disk.verify_and_close();
}

// Every tenth block changes: the same ones each time or, if they are `moving`, others.
void time_differential(benchmark::State& state, bool is_moving) {
  constexpr std::size_t block = 64 << 10;
  DiskCase disk(FileFormat::mpiio, true);
  std::size_t saves = 0;
  const Action change = [&] {
    for (const AnyArray& array : disk.load.arrays()) {
      const std::span<std::byte> bytes = array.write_bytes();
      for (std::size_t at = block * (is_moving ? saves % 10 : 0); at < bytes.size();
           at += 10 * block)
        std::ranges::fill(bytes.subspan(at, std::min(block, bytes.size() - at)),
                          static_cast<std::byte>(saves % 100));
    }
  };
  const Action save = [&] {
    disk.begin_save();
    disk.wait();
    ++saves;
  };
  // The first checkpoints of a launch have no file to write over.
  compare(state, disk.load.bytes(), change, {"save", save}, {disk.pwrite_baseline()},
          DiskOptions{}.keep + 2);
  disk.verify_and_close();
}

void time_blocking(benchmark::State& state) {
  DiskCase disk(FileFormat::mpiio);
  const Action finish = [&] {
    disk.wait();
    disk.drop_older();
  };
  compare(
      state, disk.load.bytes(), [&] { disk.load.change(); },
      {"save", [&] { disk.begin_save(); }, finish}, disk.load.memcpy_baselines(), 3);
  disk.verify_and_close();
}

void time_restart(benchmark::State& state) {
  DiskCase disk(FileFormat::mpiio);
  disk.begin_save();
  disk.wait();
  compare(state, disk.load.bytes(), [&] { disk.load.change(); },
          {"restart", [&] { disk.restore(); }}, {disk.pread_baseline()});
  disk.verify_and_close();
}

}  // namespace

void add_disk_cases() {
  add_case("disk_mpiio", 15,
           [](benchmark::State& state) { time_durable(state, FileFormat::mpiio); });
  add_case("disk_hdf5", 15, [](benchmark::State& state) { time_durable(state, FileFormat::hdf5); });
  add_case("disk_differential", 21,
           [](benchmark::State& state) { time_differential(state, false); });
  add_case("moving_differential", 21,
           [](benchmark::State& state) { time_differential(state, true); });
  add_case("disk_blocking", 15, time_blocking);
  add_case("restart_mpiio", 21, time_restart);
}

}  // namespace belay::bench
