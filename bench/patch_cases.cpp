#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "scratch_folder.hpp"
#include "workload.hpp"

namespace belay::bench {
namespace {

// Six names of patches in one arena: two thirds float64, checked for NaN, and the rest int32.
// Neither the order of their keys nor that of their listing is that of the memory.
class PatchLoad {
 public:
  PatchLoad(std::uint64_t patches, std::uint64_t patch_bytes)
      : words_(patch_bytes / sizeof(std::uint32_t)), keys_(patches / ranks()) {
    arena_ = outside_.allocate<std::uint32_t>("arena", keys_.size() * words_).write();
    room_ = outside_.allocate<std::uint32_t>("room", arena_.size()).write();
    for (std::uint64_t& key : keys_) key = random_();
    constexpr std::array ninths{0, 2, 4, 6, 7, 8, 9};
    for (std::size_t name = 0; name < 6; ++name) {
      bind(name, keys_.size() * ninths[name] / 9, keys_.size() * ninths[name + 1] / 9);
    }
    change();
  }

  /// Every element, and a tenth of the keys.
  void change() {
    ++generation_;
    for (std::size_t at = generation_ % 10; at < keys_.size(); at += 10) keys_[at] = random_();
    for (std::size_t at = 0; at < keys_.size(); ++at) {
      std::ranges::fill(arena_.subspan(at * words_, words_), word_of(at, generation_));
    }
  }

  /// Checks that `restore` brings back the present state.
  void verify(const Action& restore) {
    std::vector<std::uint64_t> saved_keys = keys_;
    const std::uint32_t saved = generation_;
    change();
    restore();
    bool same = true;
    for (std::size_t at = 0; at < keys_.size(); ++at) {
      same = same && std::ranges::count(arena_.subspan(at * words_, words_), word_of(at, saved)) ==
                         static_cast<std::ptrdiff_t>(words_);
    }
    std::vector<std::uint64_t> restored_keys = keys_;
    std::ranges::sort(saved_keys);
    std::ranges::sort(restored_keys);
    require(same && saved_keys == restored_keys, "the patches did not restore correctly");
  }

  [[nodiscard]] std::uint64_t patches() const { return keys_.size(); }
  [[nodiscard]] std::uint64_t bytes() const { return arena_.size_bytes() * ranks(); }
  [[nodiscard]] Timed memcpy_baseline() {
    return {"memcpy", [this] { std::memcpy(room_.data(), arena_.data(), arena_.size_bytes()); }};
  }

  Registry state;

 private:
  // Small enough that two of them make a finite double.
  [[nodiscard]] std::uint32_t word_of(std::size_t at, std::uint32_t generation) const {
    return (static_cast<std::uint32_t>(keys_[at]) + generation) & 0x3fff'ffffU;
  }

  void bind(std::size_t name, std::size_t first, std::size_t end) {
    const bool is_real = name < 3;
    const Shape shape{8, words_ / (is_real ? 16 : 8)};
    std::vector<std::size_t> order(end - first);
    std::iota(order.begin(), order.end(), first);
    std::ranges::shuffle(order, random_);
    const auto list = [=, this](AnyPatchList& patches) {
      for (const std::size_t at : order) patches.add({keys_[at], shape, &arena_[at * words_]});
    };
    const auto allocate = [=, this](std::span<const PatchInfo> wanted) {
      for (std::size_t at = first; at < end; ++at) keys_[at] = wanted[at - first].key;
    };
    state.bind_patches(fmt::format("patches/{}", name), is_real ? Scalar::float64 : Scalar::int32,
                       2, list, allocate, {.checks = is_real ? finite : Checks{}});
  }

  Registry outside_;
  std::uint64_t words_;
  std::vector<std::uint64_t> keys_;
  std::span<std::uint32_t> arena_;
  std::span<std::uint32_t> room_;
  std::mt19937_64 random_{static_cast<std::uint64_t>(rank())};
  std::uint32_t generation_ = 0;
};

void report_per_patch(benchmark::State& state, const PatchLoad& load, std::uint64_t stored_bytes) {
  const auto patches = static_cast<double>(load.patches());
  state.counters["ns_per_patch"] =
      1e6 * state.counters["ratio"] * state.counters["memcpy_ms"] / patches;
  state.counters["bytes_per_patch"] = static_cast<double>(stored_bytes) / patches;
}

void time_patch_snapshots(benchmark::State& state, std::uint64_t patches,
                          std::uint64_t patch_bytes) {
  PatchLoad load(patches, patch_bytes);
  Service service(MPI_COMM_WORLD, load.state, fixed_options({.memory = {.depth = 1}}));
  service.start();
  bool fell = false;
  compare(state, load.bytes(), [&] { load.change(); },
          {"snapshot", [&] { fell = service.finish_step() || fell; }}, {load.memcpy_baseline()});
  require(!fell, "a good step was judged bad");
  report_per_patch(state, load, load.state.memory_report().pool.snapshot_bytes);
  load.verify([&] { service.rollback(); });
  service.close();
}

// A durable checkpoint, and then a restore from it.
void time_patches_through_disk(benchmark::State& state, std::uint64_t patches,
                               std::uint64_t patch_bytes) {
  const ScratchFolder folder = ScratchFolder::on_disk();
  PatchLoad load(patches, patch_bytes);
  Service service(MPI_COMM_WORLD, load.state,
                  fixed_options({.memory = {.every = never},
                                 .disk = {.every = 1, .directory = folder.path(), .keep = 1}}));
  service.start();
  const Action round_trip = [&] {
    require(!service.finish_step(), "a good step was judged bad");
    service.rollback();
  };
  compare(
      state, load.bytes(), [&] { load.change(); }, {"disk", round_trip}, {load.memcpy_baseline()},
      1);
  const auto file = folder.path() / fmt::format("step-{:08}.belay", service.step());
  report_per_patch(state, load, std::filesystem::file_size(file) / ranks());
  load.verify([&] { service.rollback(); });
  service.close();
}

}  // namespace

void add_patch_cases() {
  add_case("snapshot_patches", 31,
           [](benchmark::State& state) { time_patch_snapshots(state, 65'536, 4096); });
  for (const std::uint64_t patches : {10'000, 100'000, 1'000'000}) {
    add_case(fmt::format("patches_in_memory_{}", patches), 11,
             [=](benchmark::State& state) { time_patch_snapshots(state, patches, 1024); });
    add_case(fmt::format("patches_on_disk_{}", patches), 3,
             [=](benchmark::State& state) { time_patches_through_disk(state, patches, 1024); });
  }
}

}  // namespace belay::bench
