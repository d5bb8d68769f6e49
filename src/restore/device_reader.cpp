#include "restore/device_reader.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

namespace belay::detail {
namespace {

constexpr std::uint64_t bounce_bytes = std::uint64_t{16} << 20;

class Uploader {
 public:
  Uploader(DeviceContext& gpu, std::span<const DeviceRead> reads)
      : gpu_(&gpu), left_(reads.begin(), reads.end()), round_(reads.size()) {
    std::uint64_t total = 0;
    for (const DeviceRead& read : reads) {
      room_ = std::max(room_, read.row_bytes);
      total += read.request.rows.count * read.row_bytes;
    }
    room_ = std::max(room_, std::min(total, bounce_bytes));
    for (Bounce& bounce : bounces_)
      bounce = {gpu.pinned_pool().acquire(room_), gpu.device().make_event()};
  }
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader() {
    std::ignore = attempt([&] { gpu_->wait(); });
  }

  [[nodiscard]] bool has_more() const {
    return std::ranges::any_of(left_,
                               [](const DeviceRead& read) { return read.request.rows.count != 0; });
  }

  // As many of the next rows as the free buffer holds.
  void plan_round() {
    std::swap(bounces_[0], bounces_[1]);
    bounces_[0].emptied->wait();
    std::uint64_t used = 0;
    for (std::size_t at = 0; at < left_.size(); ++at) {
      const auto& [request, row_bytes, space] = left_[at];
      round_[at] = request;
      if (space == Space::host) continue;
      round_[at].rows.count = std::min(request.rows.count, (room_ - used) / row_bytes);
      round_[at].destination = bounces_[0].buffer.data() + used;
      used += round_[at].rows.count * row_bytes;
    }
  }

  [[nodiscard]] std::span<const ReadRequest> round() const { return round_; }

  void upload_round() {
    for (std::size_t at = 0; at < left_.size(); ++at) {
      auto& [request, row_bytes, space] = left_[at];
      const std::uint64_t rows = round_[at].rows.count;
      if (space == Space::device && rows != 0) {
        gpu_->device().copy(request.destination, round_[at].destination, rows * row_bytes,
                            gpu_->stream());
      }
      request.destination += rows * row_bytes;
      request.rows = {request.rows.first + rows, request.rows.count - rows};
    }
    bounces_[0].emptied->record(gpu_->stream());
  }

 private:
  struct Bounce {
    Buffer buffer;
    std::unique_ptr<Event> emptied;
  };

  DeviceContext* gpu_;
  std::vector<DeviceRead> left_;
  std::vector<ReadRequest> round_;
  std::uint64_t room_ = 0;
  std::array<Bounce, 2> bounces_;
};

}  // namespace

void read_to_device(const Comm& comm, SnapshotReader& reader, DeviceContext& gpu,
                    std::span<const DeviceRead> reads) {
  std::optional<Uploader> uploader;
  comm.agree([&] { uploader.emplace(gpu, reads); });
  while (comm.any(uploader->has_more())) {
    comm.agree([&] { uploader->plan_round(); });
    reader.read(uploader->round());
    comm.agree([&] { uploader->upload_round(); });
  }
  comm.agree([&] { gpu.wait(); });
}

}  // namespace belay::detail
