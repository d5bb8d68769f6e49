// Each rank has 1 GiB on a GPU. Times are the host's, from the call until the stream is idle.

#include <fmt/core.h>

#include <numeric>
#include <random>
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

enum class Form { arrays, patches, boxes };

// One allocation. As arrays or patches, it is cut into six names, of which four are float64 and the
// rest int32. As boxes it is one field, and has room for their ghost cells too.
class DeviceLoad {
 public:
  explicit DeviceLoad(Form form = Form::arrays)
      : form_(form), words_(form == Form::boxes ? boxes * box_words : words) {
    agree(MPI_COMM_WORLD, [&] {
      check(cudaSetDevice(rank() % device_count()));
      check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
      state.set_stream(stream_);
      all_ = state.allocate<std::uint32_t>("all", words_, on_device | scratch).write().data();
      copy_ = state.allocate<std::uint32_t>("copy", words, on_device | scratch).write().data();
      if (form == Form::boxes) return bind_boxes();
      for (std::uint64_t name = 0; name < names; ++name)
        bind(name, form == Form::patches ? gibibyte / 16'384 : 0);
    });
    change();
  }
  DeviceLoad(const DeviceLoad&) = delete;
  DeviceLoad& operator=(const DeviceLoad&) = delete;
  ~DeviceLoad() { cudaStreamDestroy(stream_); }

  void change() { fill(all_, words_, ++seed_, 1); }
  /// Stands for a solver: bound by the GPU's memory, and about as long as a spill.
  void compute() { fill(copy_, words, 0, 32); }
  /// Two sweeps of a stencil, each followed by a download to pinned memory: a halo, and a time
  /// step.
  void solve(void* pinned) {
    const std::array sides{reinterpret_cast<double*>(all_), reinterpret_cast<double*>(copy_)};
    for (const std::size_t from : {0, 1}) {
      check(smooth(sides[from], sides[1 - from], words / 2, 512, stream_));
      check(cudaMemcpyAsync(pinned, sides[1 - from], from == 0 ? 2 * mebibyte : sizeof(double),
                            cudaMemcpyDefault, stream_));
      check(cudaStreamSynchronize(stream_));
    }
  }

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
    std::vector<std::uint32_t> restored(words_);
    check(cudaMemcpy(restored.data(), all_, words_ * sizeof(std::uint32_t), cudaMemcpyDefault));
    for (std::size_t at = 0; at < words_; ++at)
      same = same && restored[at] == pattern_word(at, is_ghost(at) ? seed_ : saved);
    require(same, "the snapshot did not restore correctly");
    service.close();
  }

  Registry state;

 private:
  static constexpr std::uint64_t names = 6;
  static constexpr std::uint64_t side = 32;
  static constexpr std::uint64_t outer = side + 4;
  static constexpr std::uint64_t components = 5;
  static constexpr std::uint64_t box_words = 2 * components * outer * outer * outer;
  static constexpr std::uint64_t boxes = words / (2 * components * side * side * side);

  [[nodiscard]] bool is_ghost(std::uint64_t word) const {
    const auto is_outside = [](std::uint64_t index) { return (index % outer) - 2 >= side; };
    return form_ == Form::boxes && (is_outside(word / 2) || is_outside(word / 2 / outer) ||
                                    is_outside(word / 2 / outer / outer));
  }

  void bind_boxes() {
    FieldOptions field{
        .domain = {boxes * side * ranks(), side, side}, .checks = finite, .flags = on_device};
    for (std::uint64_t at = 0; at < components; ++at)
      field.components.push_back({std::to_string(at)});
    std::vector<std::uint64_t> places(boxes);
    std::iota(places.begin(), places.end(), 0);
    std::ranges::shuffle(places, std::mt19937_64(1));
    state.bind_field<double>("u", field, [places, this](FieldBoxes<double>& list) {
      for (std::uint64_t at = 0; at < boxes; ++at) {
        list.add(box(reinterpret_cast<double*>(all_ + (places[at] * box_words)),
                     {((boxes * rank()) + at) * side, 0, 0}, {side, side, side}, 2));
      }
    });
  }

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

  void fill(std::uint32_t* target, std::uint64_t count, std::uint32_t seed, int times) {
    for (int time = 0; time < times; ++time) check(fill_pattern(target, count, seed, stream_));
    check(cudaStreamSynchronize(stream_));
  }

  Form form_;
  std::uint64_t words_;
  cudaStream_t stream_ = nullptr;
  std::uint32_t* all_ = nullptr;
  std::uint32_t* copy_ = nullptr;
  std::uint32_t seed_ = 0;
};

void time_snapshots(benchmark::State& state, Form form) {
  DeviceLoad load(form);
  Service service(MPI_COMM_WORLD, load.state, fixed_options({.memory = {.every = never}}));
  service.start();
  bool fell = false;
  compare(state, gibibyte, [&] { load.change(); },
          {"snapshot", [&] { fell = service.finish_step() || fell; }}, {load.copy_to(nullptr)});
  require(!fell, "a good step was judged bad");
  load.verify_and_close(service, Level::device);
}

void time_device_rollbacks(benchmark::State& state) {
  DeviceLoad load;
  Service service(MPI_COMM_WORLD, load.state, fixed_options({.memory = {.every = never}}));
  service.start();
  compare(state, gibibyte, [&] { load.change(); }, {"rollback", [&] { service.rollback(); }},
          {load.copy_to(nullptr)});
  load.change();
  service.snapshot();
  service.wait();
  load.verify_and_close(service, Level::device);
}

// Each timing is of enough steps for a spill to go on throughout. It ends before the other begins.
void time_solver(benchmark::State& state) {
  DeviceLoad load;
  void* memory = nullptr;
  check(cudaMallocHost(&memory, 2 * mebibyte));
  const std::shared_ptr<void> pinned(memory, cudaFreeHost);
  Service with_defaults(MPI_COMM_WORLD, load.state, fixed_options());
  Service device_only(MPI_COMM_WORLD, load.state, fixed_options({.memory = {.every = never}}));
  bool fell = false;
  const auto steps_with = [&](const char* name, Service& service) -> Timed {
    service.start();
    const Action steps = [&] {
      for (int step = 0; step < 100; ++step) {
        load.solve(memory);
        fell = service.finish_step() || fell;
      }
    };
    return {name, steps, [&] { service.wait(); }};
  };
  compare(state, gibibyte, [&] { load.change(); }, steps_with("defaults", with_defaults),
          {steps_with("device_only", device_only)});
  device_only.close();
  load.change();
  require(!fell && !with_defaults.finish_step(), "a good step was judged bad");
  load.verify_and_close(with_defaults, Level::device);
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
  add("device_snapshot", [](benchmark::State& state) { time_snapshots(state, Form::arrays); });
  add("device_patches", [](benchmark::State& state) { time_snapshots(state, Form::patches); });
  add("device_boxes", [](benchmark::State& state) { time_snapshots(state, Form::boxes); });
  add("device_rollback", time_device_rollbacks);
  add("device_solver", time_solver);
  add("device_spill", time_spills);
  add("kernel_beside_spill", time_kernel_beside_spill);
}

}  // namespace belay::bench
