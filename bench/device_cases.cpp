// Each rank has 1 GiB on a GPU. Times are the host's, from the call until the stream is idle.

#include <fmt/core.h>

#include <stdexcept>

#include "device_kernels.hpp"
#include "workload.hpp"

namespace belay::bench {
namespace {

constexpr std::uint64_t gibibyte = 1024 * mebibyte;
constexpr std::uint64_t words = gibibyte / sizeof(std::uint32_t);

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

// One allocation, cut into six names of which four are float64 and the rest int32. Each is an
// array, or else patches of `patch_bytes`.
class DeviceLoad {
 public:
  explicit DeviceLoad(std::uint64_t patch_bytes = 0) {
    agree(MPI_COMM_WORLD, [&] {
      check(cudaSetDevice(rank() % device_count()));
      check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
      state.set_stream(stream_);
      all_ = state.allocate<std::uint32_t>("all", words, on_device | scratch).write().data();
      copy_ = state.allocate<std::uint32_t>("copy", words, on_device | scratch).write().data();
      for (std::uint64_t name = 0; name < names; ++name) bind(name, patch_bytes);
    });
    change();
  }
  DeviceLoad(const DeviceLoad&) = delete;
  DeviceLoad& operator=(const DeviceLoad&) = delete;
  ~DeviceLoad() { cudaStreamDestroy(stream_); }

  void change() { fill(all_, ++seed_, 1); }
  /// Stands for a solver: bound by the GPU's memory, and about as long as a spill.
  void compute() { fill(copy_, 0, 32); }

  [[nodiscard]] Timed copy_to(void* destination) {
    return {"cudaMemcpyAsync", [=, this] {
              check(cudaMemcpyAsync(destination != nullptr ? destination : copy_, all_, gibibyte,
                                    cudaMemcpyDefault, stream_));
              check(cudaStreamSynchronize(stream_));
            }};
  }

  /// The newest snapshot must be of the present state.
  void verify_and_close(Service& service, Level level) {
    const std::uint32_t saved = seed_;
    change();
    bool same = service.rollback().level == level;
    std::vector<std::uint32_t> restored(words);
    copy_to(restored.data()).run();
    for (std::size_t at = 0; at < words; ++at)
      same = same && restored[at] == pattern_word(at, saved);
    require(same, "the snapshot did not restore correctly");
    service.close();
  }

  Registry state;

 private:
  static constexpr std::uint64_t names = 6;

  void bind(std::uint64_t number, std::uint64_t patch_bytes) {
    const std::uint64_t unit = std::max<std::uint64_t>(patch_bytes / sizeof(std::uint32_t), 64);
    const std::uint64_t first = words / unit * number / names * unit;
    const std::uint64_t end = words / unit * (number + 1) / names * unit;
    const bool is_real = number < 4;
    const std::string name = fmt::format("name/{}", number);
    const Scalar type = is_real ? Scalar::float64 : Scalar::int32;
    const ArrayOptions options{.flags = on_device, .checks = is_real ? finite : Checks{}};
    if (patch_bytes == 0) {
      state.bind(name, type, all_ + first, (end - first) / (is_real ? 2 : 1), options);
      return;
    }
    const auto list = [=, this](AnyPatchList& patches) {
      const Shape shape(unit / (is_real ? 2 : 1));
      for (std::uint64_t at = first; at < end; at += unit) patches.add({at, shape, all_ + at});
    };
    state.bind_patches(name, type, 1, list, {}, options);
  }

  void fill(std::uint32_t* target, std::uint32_t seed, int times) {
    for (int time = 0; time < times; ++time) check(fill_pattern(target, words, seed, stream_));
    check(cudaStreamSynchronize(stream_));
  }

  cudaStream_t stream_ = nullptr;
  std::uint32_t* all_ = nullptr;
  std::uint32_t* copy_ = nullptr;
  std::uint32_t seed_ = 0;
};

void time_snapshots(benchmark::State& state, std::uint64_t patch_bytes) {
  DeviceLoad load(patch_bytes);
  Service service(MPI_COMM_WORLD, load.state, fixed_options({.memory = {.every = never}}));
  service.start();
  bool fell = false;
  compare(state, gibibyte, [&] { load.change(); },
          {"snapshot", [&] { fell = service.finish_step() || fell; }}, {load.copy_to(nullptr)});
  require(!fell, "a good step was judged bad");
  load.verify_and_close(service, Level::device);
}

Options spill_options() {
  return fixed_options({.device = {.every = never}, .memory = {.depth = 1}});
}

void time_spills(benchmark::State& state) {
  DeviceLoad load;
  Service service(MPI_COMM_WORLD, load.state, spill_options());
  void* memory = nullptr;
  check(cudaMallocHost(&memory, gibibyte));
  const std::shared_ptr<void> pinned(memory, cudaFreeHost);
  const Action spill = [&] {
    service.snapshot();
    service.wait();
  };
  compare(state, gibibyte, [&] { load.change(); }, {"spill", spill}, {load.copy_to(memory)});
  load.verify_and_close(service, Level::memory);
}

// The ratio is that of a kernel's time beside a spill to its time alone.
void time_kernel_beside_spill(benchmark::State& state) {
  DeviceLoad load;
  Service service(MPI_COMM_WORLD, load.state, spill_options());
  bool spills_next = false;
  const Action change = [&] {
    load.change();
    if (std::exchange(spills_next, !spills_next)) service.snapshot();
  };
  compare(state, gibibyte, change, {"beside", [&] { load.compute(); }, [&] { service.wait(); }},
          {{"alone", [&] { load.compute(); }}});
  load.verify_and_close(service, Level::memory);
}

void add(const std::string& name, const std::function<void(benchmark::State&)>& body) {
  add_case(name, 31, [=](benchmark::State& state) {
    int gpus = device_count();
    MPI_Allreduce(MPI_IN_PLACE, &gpus, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    gpus == 0 ? state.SkipWithError("skipped: no GPU") : body(state);
  });
}

}  // namespace

void add_device_cases() {
  add("device_snapshot", [](benchmark::State& state) { time_snapshots(state, 0); });
  add("device_patches", [](benchmark::State& state) { time_snapshots(state, gibibyte / 16'384); });
  add("device_spill", time_spills);
  add("kernel_beside_spill", time_kernel_beside_spill);
}

}  // namespace belay::bench
