#pragma once

#include "gpu/device.hpp"
#include "mesh/halo.hpp"

namespace clamr {

/// Takes records of border cells from one GPU to its peers' through the hosts' memory, so that MPI
/// need not know of CUDA.
template <class Record>
class Courier {
 public:
  Courier(belay::Registry& registry, const std::string& name)
      : on_host_(registry, "halo/" + name), on_device_(registry, "gpu/halo/" + name) {}

  /// No rank sends more records than it has room for ghosts.
  void make_room(Index most_ghosts) {
    on_host_.make_room(most_ghosts);
    on_device_.make_room(most_ghosts);
  }

  /// With all peers. `rows` are those of the halo's contacts. Ghosts go to `to` from `first_row`
  /// on.
  template <class From, class To>
  void exchange(Device& device, Halo& halo, const Index* rows, From from, To to, Index first_row) {
    const auto sent = static_cast<Index>(halo.contacts().size());
    device.launch(PackTask<From, Record>{from, rows, on_device_.data()}, sent);
    device.download(on_host_.data(), on_device_.data(), sent);
    Index packed = 0;
    Index received = 0;
    halo.exchange([&](Index) { return on_host_[packed++]; },
                  [&](Index, const Record& record) { on_host_[received++] = record; });
    device.upload(on_device_.data(), on_host_.data(), received);
    device.launch(UnpackTask<To, Record>{on_device_.data(), to, first_row}, received);
  }

 private:
  Scratch<Record> on_host_;
  DeviceScratch<Record> on_device_;
};

}  // namespace clamr
