#include "comm/transfer.hpp"

#include <algorithm>

namespace belay::detail {
namespace {

constexpr int piece_tag = 2;

class Streams {
 public:
  Streams(Comm comm, TransferPlan plan) : comm_(std::move(comm)), plan_(std::move(plan)) {
    memory_->sent = plan_.owner;
    std::size_t longest = 0;
    for (const auto& step : plan_.steps) {
      width_ = std::max(width_, step.size());
      for (const Parcel& piece : step) longest = std::max(longest, piece.length);
    }
    for (std::size_t at = 0; at < transfer_window * width_; ++at) add_buffer(longest);
    for (const Parcel& piece : std::exchange(plan_.sends, {})) {
      if (piece.length != 0) outlets_[piece.peer].pieces.push_back(piece);
    }
    for (auto& [peer, outlet] : outlets_) {
      outlet.first_buffer = rooms_.size();
      longest = std::ranges::max(outlet.pieces, {}, &Parcel::length).length;
      for (std::size_t at = 0; at < transfer_window; ++at) add_buffer(longest);
    }
  }

  std::optional<Error> run() {
    for (Waiter waiter(comm_.stop());;) {
      if (comm_.stop() != nullptr && !error_)
        error_ = attempt([&] { comm_.stop()->throw_if_set(); });
      post_receives();
      post_sends();
      const bool has_finished_any = test();
      if (consume_step() || has_finished_any) {
        waiter.note_progress();
      } else if (std::ranges::none_of(requests_, &Request::is_pending)) {
        return error_;
      } else {
        waiter.pause();
      }
    }
  }

 private:
  struct Memory {
    std::vector<std::unique_ptr<std::byte[]>> buffers;
    std::shared_ptr<void> sent;
  };
  struct Outlet {
    std::vector<Parcel> pieces;
    std::size_t next = 0;
    std::size_t first_buffer = 0;
  };

  // Never touched if the pieces are sent from where they lie.
  void add_buffer(std::size_t bytes) {
    constexpr std::size_t line = 64;
    memory_->buffers.push_back(std::make_unique_for_overwrite<std::byte[]>(bytes + line));
    std::byte* const start = memory_->buffers.back().get();
    rooms_.push_back(start + (-reinterpret_cast<std::uintptr_t>(start) % line));
    requests_.emplace_back(memory_);
  }

  void post_receives() {
    for (; posted_ < std::min(plan_.steps.size(), consumed_ + transfer_window); ++posted_) {
      std::size_t buffer = posted_ % transfer_window * width_;
      for (const Parcel& piece : plan_.steps[posted_]) {
        if (piece.length != 0) {
          check_mpi(MPI_Irecv(rooms_[buffer], static_cast<int>(piece.length), MPI_BYTE, piece.peer,
                              piece_tag, comm_.handle(), requests_[buffer].handle()),
                    "MPI_Irecv");
        }
        ++buffer;
      }
    }
  }

  // Synchronous sends, so that a slow receiver is not flooded. After a failure they are empty.
  void post_sends() {
    for (auto& [peer, outlet] : outlets_) {
      for (std::size_t at = 0; at < transfer_window && outlet.next < outlet.pieces.size(); ++at) {
        const std::size_t buffer = outlet.first_buffer + at;
        if (requests_[buffer].is_pending()) continue;
        const Parcel& piece = outlet.pieces[outlet.next++];
        std::span<const std::byte> bytes;
        if (!error_) {
          error_ = attempt([&] { bytes = plan_.fetch(piece, {rooms_[buffer], piece.length}); });
        }
        check_mpi(MPI_Issend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, piece.peer,
                             piece_tag, comm_.handle(), requests_[buffer].handle()),
                  "MPI_Issend");
      }
    }
  }

  bool test() {
    bool has_finished_any = false;
    for (std::size_t at = 0; at < requests_.size(); ++at) {
      MPI_Status status;
      if (!requests_[at].is_pending() || !requests_[at].test(&status)) continue;
      has_finished_any = true;
      int received = 1;
      if (at < transfer_window * width_) MPI_Get_count(&status, MPI_BYTE, &received);
      if (received == 0) peer_failed_ = true;
    }
    return has_finished_any;
  }

  bool consume_step() {
    if (consumed_ == posted_) return false;
    const std::vector<Parcel>& step = plan_.steps[consumed_];
    const std::size_t first = consumed_ % transfer_window * width_;
    std::size_t longest = 0;
    for (std::size_t at = 0; at < step.size(); ++at) {
      if (requests_[first + at].is_pending()) return false;
      longest = std::max(longest, step[at].length);
    }
    if (!error_ && !peer_failed_) {
      const auto pieces = std::span(rooms_).subspan(first, step.size());
      for (std::size_t at = 0; at < step.size(); ++at) {
        std::fill(pieces[at] + step[at].length, pieces[at] + longest, std::byte{});
      }
      error_ = attempt([&] { plan_.consume(consumed_, pieces); });
    }
    ++consumed_;
    return true;
  }

  Comm comm_;
  TransferPlan plan_;
  std::size_t width_ = 0;
  std::map<int, Outlet> outlets_;
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
  std::vector<std::byte*> rooms_;  // One per request: first the receives, then the sends.
  std::vector<Request> requests_;
  std::size_t posted_ = 0;
  std::size_t consumed_ = 0;
  std::optional<Error> error_;
  bool peer_failed_ = false;
};

}  // namespace

void transfer(const Comm& comm, TransferPlan plan) {
  std::optional<Streams> streams;
  comm.agree([&] { streams.emplace(comm, std::move(plan)); });
  comm.agree_on(streams->run());
}

}  // namespace belay::detail
