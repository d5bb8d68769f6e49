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
  explicit DiskCase(FileFormat format)
      : folder_(ScratchFolder::on_disk()),
        extension_(format == FileFormat::mpiio ? "belay" : "h5"),
        service_(
            MPI_COMM_WORLD, load.state(),
            fixed_options({.disk = {.directory = folder_.path(), .format = format, .keep = 0}})) {}

  void begin_save() {
    service_.snapshot({.step = service_.step() + 1, .level = Level::disk});
    saved_ = load.generation();
  }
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
    load.change();
    restore();
    require(sound_, "a baseline could not read or write");
    require(load.holds(saved_), "the checkpoint did not restore correctly");
    service_.close();
  }

  Workload load{standard_bytes, Storage::copied};

 private:
  [[nodiscard]] fs::path file_of(std::int64_t step) const {
    return folder_.path() / fmt::format("step-{:08}.{}", step, extension_);
  }

  ScratchFolder folder_;
  std::string extension_;
  Service service_;
  std::int32_t saved_ = 0;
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
  add_case("disk_blocking", 15, time_blocking);
  add_case("restart_mpiio", 21, time_restart);
}

}  // namespace belay::bench
