#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <random>

#include "scratch_folder.hpp"
#include "workload.hpp"

namespace belay::bench {
namespace {

using Cells = std::array<std::int64_t, 3>;

struct BoxSetting {
  Cells side{};
  std::int64_t boxes = 0;  ///< Of all ranks. 0 makes the standard size.
  std::int64_t components = 5;
  std::int64_t ghosts = 2;
  bool as_patches = false;
  bool is_lent = false;
};

// Boxes in three dimensions, each in its own malloc, and listed in no order.
class BoxLoad {
 public:
  /// The boxes of `side` that tile the domain are dealt out in runs.
  BoxLoad(const BoxSetting& setting, const Cells& domain, std::int64_t count) : setting_(setting) {
    const Cells& side = setting.side;
    const Cells tiles{(domain[0] + side[0] - 1) / side[0], (domain[1] + side[1] - 1) / side[1],
                      (domain[2] + side[2] - 1) / side[2]};
    if (count == 0) count = tiles[0] * tiles[1] * tiles[2];
    for (std::int64_t at = count * rank() / ranks(); at < count * (rank() + 1) / ranks(); ++at) {
      Box& box = now_->emplace_back();
      box.origin = {at / tiles[2] / tiles[1] * side[0], at / tiles[2] % tiles[1] * side[1],
                    at % tiles[2] * side[2]};
      for (std::size_t axis = 0; axis < 3; ++axis)
        box.shape[axis] = std::min(side[axis], domain[axis] - box.origin[axis]);
      box.values.resize(setting.components * outer(box, 0) * outer(box, 1) * outer(box, 2));
      bytes_ += sizeof(double) * setting.components * box.shape[0] * box.shape[1] * box.shape[2];
    }
    std::ranges::shuffle(*now_, std::mt19937_64(rank()));
    setting.as_patches ? bind_patches()
                       : bind_field(domain, count < tiles[0] * tiles[1] * tiles[2]);
    if (setting.is_lent) {
      old_ = std::make_shared<std::vector<Box>>(*now_);
      state.lend("u", now_, old_);
    }
    change();
  }

  /// A lent state goes to the other of two sets of boxes.
  void change() {
    if (setting_.is_lent && state.is_lent(now_.get())) now_.swap(old_);
    ++generation;
    for_each_row([&](std::span<double> row, double first) {
      for (std::size_t at = 0; at < row.size(); ++at)
        row[at] = first + generation + static_cast<double>(at);
    });
  }

  [[nodiscard]] bool holds(int saved) {
    bool same = true;
    for_each_row([&](std::span<double> row, double first) {
      for (std::size_t at = 0; at < row.size(); ++at)
        same = same && row[at] == first + saved + static_cast<double>(at);
    });
    return same;
  }

  /// Of this rank.
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t boxes() const { return now_->size(); }
  [[nodiscard]] std::span<std::byte> room(const std::string& name) {
    const auto bytes = outside_.allocate<std::byte>(name, bytes_).write();
    std::ranges::fill(bytes, std::byte{1});
    return bytes;
  }
  [[nodiscard]] Timed memcpy_baseline() {
    return {"memcpy", [from = room("from"), to = room("to")] {
              std::memcpy(to.data(), from.data(), from.size());
            }};
  }

  Registry state;
  int generation = 0;

 private:
  struct Box {
    Cells origin;
    Cells shape;
    std::vector<double> values;
  };

  [[nodiscard]] std::int64_t outer(const Box& box, std::size_t axis) const {
    return box.shape[axis] + (2 * setting_.ghosts);
  }

  template <class Visit>
  void for_each_row(Visit&& visit) {
    const std::int64_t ghosts = setting_.ghosts;
    for (Box& box : *now_) {
      for (std::int64_t plane = 0; plane < setting_.components * box.shape[0]; ++plane) {
        const std::int64_t component = plane / box.shape[0];
        const std::int64_t z = plane % box.shape[0];
        for (std::int64_t y = 0; y < box.shape[1]; ++y) {
          const std::int64_t row =
              (((component * outer(box, 0)) + z + ghosts) * outer(box, 1)) + y + ghosts;
          const std::int64_t first = (component << 48) + ((box.origin[0] + z) << 32) +
                                     ((box.origin[1] + y) << 16) + box.origin[2];
          visit(std::span(box.values).subspan((row * outer(box, 2)) + ghosts, box.shape[2]),
                static_cast<double>(first));
        }
      }
    }
  }

  void bind_field(const Cells& domain, bool has_gaps) {
    FieldOptions field{
        .domain = {domain[0], domain[1], domain[2]}, .checks = finite, .has_gaps = has_gaps};
    for (int at = 0; at < setting_.components; ++at)
      field.components.push_back({std::to_string(at)});
    state.bind_field<double>("u", field, [this](FieldBoxes<double>& list) {
      for (Box& its : *now_) {
        list.add(box(its.values.data(), CellIndex(its.origin),
                     {its.shape[0], its.shape[1], its.shape[2]}, setting_.ghosts));
      }
    });
  }

  void bind_patches() {
    const auto list = [this](PatchList<double>& patches) {
      const std::int64_t ghosts = setting_.ghosts;
      for (Box& box : *now_) {
        patches.add(interior((box.origin[0] << 40) + (box.origin[1] << 20) + box.origin[2],
                             {setting_.components, box.shape[0], box.shape[1], box.shape[2]},
                             box.values.data(), {0, ghosts, ghosts, ghosts}));
      }
    };
    state.bind_patches<double>("u", 4, list, {}, {.checks = finite});
  }

  BoxSetting setting_;
  Registry outside_;
  std::shared_ptr<std::vector<Box>> now_ = std::make_shared<std::vector<Box>>();
  std::shared_ptr<std::vector<Box>> old_;
  std::uint64_t bytes_ = 0;
};

void report_per_box(benchmark::State& state, const BoxLoad& load, const char* baseline) {
  state.counters["ns_per_box"] =
      1e6 * state.counters["ratio"] * state.counters[baseline] / static_cast<double>(load.boxes());
}

void time_in_memory(benchmark::State& state, const BoxSetting& setting, bool rolls_back) {
  const auto [depth, height, width] = setting.side;
  const std::int64_t count = setting.boxes != 0
                                 ? setting.boxes
                                 : static_cast<std::int64_t>(standard_bytes / sizeof(double)) /
                                       (setting.components * depth * height * width);
  BoxLoad load(setting, {depth * ((count / 100) + 1), height * 10, width * 10}, count);
  Service service(MPI_COMM_WORLD, load.state, fixed_options({.memory = {.depth = 1}}));
  service.start();
  int saved = load.generation;
  const Action snapshot = [&] { saved = service.finish_step() ? -1 : load.generation; };
  compare(state, load.bytes() * ranks(), [&] { load.change(); },
          rolls_back ? Timed{"rollback", [&] { service.rollback(); }} : Timed{"snapshot", snapshot},
          {load.memcpy_baseline()});
  report_per_box(state, load, "memcpy_ms");
  load.change();
  service.rollback();
  require(load.holds(saved), "the boxes did not restore correctly");
  service.close();
}

void time_recut(benchmark::State& state, const Cells& domain, const BoxSetting& written,
                const BoxSetting& read) {
  const ScratchFolder folder = ScratchFolder::on_disk();
  {
    BoxLoad writer(written, domain, 0);
    Service service(MPI_COMM_WORLD, writer.state,
                    fixed_options({.memory = {.every = never},
                                   .disk = {.every = 1, .directory = folder.path()}}));
    service.start();
    service.close();
  }
  const auto file = folder.path() / "step-00000000.belay";
  BoxLoad load(read, domain, 0);
  const Action restore = [&] {
    Checkpoint checkpoint(MPI_COMM_WORLD, file);
    checkpoint.restore(load.state);
    checkpoint.close();
  };
  const auto room = load.room("read");
  const auto offset = static_cast<off_t>((std::filesystem::file_size(file) - room.size()) * rank() /
                                         std::max(ranks() - 1, 1));
  bool is_read = true;
  const Action read_plainly = [&] {
    const int descriptor = open(file.c_str(), O_RDONLY);
    is_read = is_read && pread(descriptor, room.data(), room.size(), offset) == std::ssize(room);
    close(descriptor);
  };
  compare(
      state, load.bytes() * ranks(), [&] { load.change(); }, {"restart", restore},
      {{"pread", read_plainly}}, 2);
  report_per_box(state, load, "pread_ms");
  load.change();
  restore();
  require(is_read && load.holds(1), "the checkpoint did not restore correctly");
}

}  // namespace

void add_box_cases() {
  for (const std::int64_t side : {32, 16, 8}) {
    const BoxSetting cubes{{side, side, side}};
    add_case(fmt::format("snapshot_boxes{}", side), 21,
             [=](benchmark::State& state) { time_in_memory(state, cubes, false); });
  }
  add_case("rollback_boxes16", 21,
           [](benchmark::State& state) { time_in_memory(state, {{16, 16, 16}}, true); });
  add_case("snapshot_lent", 21, [](benchmark::State& state) {
    time_in_memory(state, {.side = {16, 16, 16}, .is_lent = true}, false);
  });
  add_case("strided_patches16", 21, [](benchmark::State& state) {
    time_in_memory(state, {.side = {16, 16, 16}, .as_patches = true}, false);
  });

  // The process grids are given with the fastest dimension first, and the cells here with it last.
  constexpr Cells whole{205, 128, 256};
  const BoxSetting cut_rows{{whole[0], whole[1], (whole[2] + ranks() - 1) / ranks()}};
  const BoxSetting slabs{{(whole[0] + ranks() - 1) / ranks(), whole[1], whole[2]}};
  add_case("restart_recut", 15,
           [=](benchmark::State& state) { time_recut(state, whole, cut_rows, slabs); });
  add_case("recut_across_rows", 15,
           [=](benchmark::State& state) { time_recut(state, whole, slabs, cut_rows); });

  for (const std::int64_t boxes : {10'000, 100'000, 1'000'000}) {
    const BoxSetting small{{4, 4, 4}, boxes, 2, 1};
    add_case(fmt::format("boxes_in_memory_{}", boxes), 7,
             [=](benchmark::State& state) { time_in_memory(state, small, false); });
    // Nearly every box that is read takes cells from two that were written.
    add_case(fmt::format("boxes_recut_{}", boxes), 3, [=](benchmark::State& state) {
      time_recut(state, {boxes / 500, 200, 160}, {{5, 4, 4}, 0, 2, 1}, small);
    });
  }
}

}  // namespace belay::bench
