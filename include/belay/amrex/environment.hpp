#pragma once

// What belay takes from the way AMReX was built and started.

#include <AMReX.H>
#include <AMReX_Arena.H>
#include <AMReX_GpuDevice.H>
#include <AMReX_ParallelDescriptor.H>
#include <AMReX_ParmParse.H>

#include <cstdlib>
#include <string>
#include <vector>

#include "belay/belay.hpp"

#if defined(AMREX_USE_GPU) && !defined(AMREX_USE_CUDA)
#error "belay's only GPUs are CUDA's"
#endif

namespace belay::amrex::detail {

inline MPI_Comm communicator() {
#if defined(AMREX_USE_MPI)
  return ::amrex::ParallelDescriptor::Communicator();
#else
  int is_running = 0;
  MPI_Initialized(&is_running);
  if (is_running == 0) {
    MPI_Init(nullptr, nullptr);
    std::atexit([] { MPI_Finalize(); });
  }
  return MPI_COMM_SELF;
#endif
}

/// Collective. The inputs that begin with "belay." override `options`.
inline Options with_inputs(Options options) {
  agree(communicator(), [&] {
    for (const std::string& key : ::amrex::ParmParse::getEntries("belay")) {
      // AMReX has cut the value at its spaces.
      std::vector<std::string> words;
      ::amrex::ParmParse().queryarr(key.c_str(), words);
      std::string value;
      for (const std::string& word : words) value += (value.empty() ? "" : " ") + word;
      if (value.starts_with('~') || value.find('$') != std::string::npos) {
        throw Error(ErrorCode::invalid_argument,
                    key + " is '" + value +
                        "', but an inputs file expands neither ~ nor $; write the path out");
      }
      set_option(options, key.substr(key.find('.') + 1), value);
    }
  });
  if (options.logger) return options;
  options.logger = [](Severity severity, std::string_view message) {
    const bool is_warning = severity == Severity::warning;
    (is_warning ? ::amrex::ErrorStream() : ::amrex::OutStream())
        << (is_warning ? "belay: warning: " : "belay: ") << message << std::endl;
  };
  return options;
}

inline void wait_for_amrex() {
#if defined(AMREX_USE_CUDA)
  ::amrex::Gpu::streamSynchronizeAll();
#endif
}

/// Of memory from this arena.
inline Flags space_of([[maybe_unused]] const ::amrex::Arena& arena) {
#if defined(AMREX_USE_CUDA)
  if (arena.isDevice() || arena.isManaged()) return on_device;
#endif
  return {};
}

class ArenaAllocator final : public Allocator {
 public:
  explicit ArenaAllocator(::amrex::Arena* arena) : arena_(arena) {}

  void* allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    // An arena aborts when it is full, whereas belay can go to the host.
    return !arena_->isDevice() || arena_->hasFreeDeviceMemory(bytes) ? arena_->alloc(bytes)
                                                                     : nullptr;
  }
  void deallocate(void* memory, std::size_t /*bytes*/,
                  std::size_t /*alignment*/) noexcept override {
    if (arena_->isDevice()) wait_for_amrex();
    arena_->free(memory);
  }

 private:
  ::amrex::Arena* arena_;
};

inline RegistryOptions registry_options() {
  RegistryOptions options;
#if defined(AMREX_USE_CUDA)
  options.gpu = {::amrex::Gpu::Device::deviceId(),
                 std::make_shared<ArenaAllocator>(::amrex::The_Device_Arena()),
                 std::make_shared<ArenaAllocator>(::amrex::The_Pinned_Arena())};
#endif
  return options;
}

inline std::string level_group(int level) { return "level" + std::to_string(level) + "/"; }

/// What an object, a pointer or a smart pointer stands for. May be null.
template <class T>
auto* pointer_to(T&& held) {
  if constexpr (
      std::is_pointer_v<std::remove_cvref_t<T>> || requires { held.use_count(); } ||
      requires { held.get_deleter(); }) {
    return held ? &*held : nullptr;
  } else {
    static_assert(std::is_lvalue_reference_v<T>, "return the level's data by reference");
    return &held;
  }
}

}  // namespace belay::amrex::detail
