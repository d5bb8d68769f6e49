// What the host does for a step on a GPU, measured on a device that does nothing.

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include "mallocplus/entry_table.hpp"
#include "workload.hpp"

namespace belay::bench {
namespace {

class IdleDevice final : public detail::Device {
 public:
  std::shared_ptr<Allocator> device_allocator() override { return std::make_shared<Memory>(false); }
  std::shared_ptr<Allocator> pinned_allocator() override { return std::make_shared<Memory>(true); }
  detail::MemoryKind kind_of(const void* /*address*/) override {
    return detail::MemoryKind::device;
  }
  DeviceStream make_stream() override { return nullptr; }
  std::unique_ptr<detail::Event> make_event() override { return std::make_unique<Done>(); }
  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/,
            DeviceStream /*stream*/) override {}
  void zero(void* /*memory*/, std::size_t /*bytes*/, DeviceStream /*stream*/) override {}
  void launch(const detail::Batch& /*batch*/, DeviceStream /*stream*/) override {}
  void launch(const detail::Gather& /*gather*/, DeviceStream /*stream*/) override {}
  void launch(const detail::Renumber& /*renumber*/, DeviceStream /*stream*/) override {}

 private:
  struct Done final : detail::Event {
    void record(DeviceStream /*stream*/) override {}
    bool is_done() override { return true; }
    void wait() override {}
    void hold_back(DeviceStream /*stream*/) override {}
  };

  // Device memory is never touched. Pinned memory of all ones reads as "no bad element".
  struct Memory final : Allocator {
    explicit Memory(bool pinned) : is_pinned(pinned) {}
    void* allocate(std::size_t bytes, std::size_t alignment) override {
      void* const memory = std::aligned_alloc(alignment, bytes);
      return is_pinned && memory != nullptr ? std::memset(memory, 0xff, bytes) : memory;
    }
    void deallocate(void* memory, std::size_t /*bytes*/,
                    std::size_t /*alignment*/) noexcept override {
      std::free(memory);
    }
    bool is_pinned;
  };
};

// The patches of device_patches. The baseline is the application's own part: making their list.
void time_host_work(benchmark::State& state) {
  constexpr std::uint64_t patches = 16'384;
  constexpr std::uint64_t cells = 8192;
  constexpr std::uint64_t names = 6;
  Registry registry;
  detail::Access::table(registry)->spaces().use_device(std::make_shared<IdleDevice>());
  double* const all =
      registry.allocate<double>("all", patches * cells, on_device | scratch).write().data();
  const auto list = [=](std::uint64_t name, auto&& add) {
    for (std::uint64_t at = patches * name / names; at < patches * (name + 1) / names; ++at)
      add(Patch<double>{at, cells, all + (at * cells)});
  };
  for (std::uint64_t name = 0; name < names; ++name) {
    registry.bind_patches<double>(fmt::format("name/{}", name), 1,
                                  [=](PatchList<double>& out) {
                                    list(name, [&](const Patch<double>& patch) { out.add(patch); });
                                  },
                                  {}, {.flags = on_device, .checks = finite});
  }
  std::vector<Patch<double>> listed;
  const Action only_list = [&] {
    listed.clear();
    for (std::uint64_t name = 0; name < names; ++name)
      list(name, [&](const Patch<double>& patch) { listed.push_back(patch); });
  };
  Service service(MPI_COMM_WORLD, registry, fixed_options({.memory = {.every = never}}));
  service.start();
  bool fell = false;
  compare(state, patches * cells * sizeof(double), [] {},
          {"step", [&] { fell = service.finish_step() || fell; }}, {{"list", only_list}});
  state.counters["host_ms"] = state.counters["ratio"] * state.counters["list_ms"];
  require(!fell && service.snapshots().front().step == service.step(), "a step was not saved");
  service.close();
}

}  // namespace

void add_host_work_case() { add_case("device_host_work", 201, time_host_work); }

}  // namespace belay::bench
