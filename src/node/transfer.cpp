#include "node/transfer.hpp"

#include <algorithm>
#include <chrono>
#include <climits>
#include <map>
#include <thread>
#include <utility>

#include "encode/block_pass.hpp"

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): requests are tested in loops.

namespace belay::detail {
namespace {

using std::chrono::microseconds;

constexpr int letter_tag = 1;
constexpr int piece_tag = 2;
constexpr std::size_t window = 2;  // Pieces in flight to one peer, and steps being received.
constexpr std::size_t most_piece_blocks = 4;

class Patience {
 public:
  explicit Patience(const std::atomic<bool>& stop) : stop_(stop) {}

  void note_progress() {
    idle_ = 0;
    since_stop_ = {};
  }
  void pause() {
    if (++idle_ <= yields) return std::this_thread::yield();
    const microseconds pause = std::min(microseconds(10 * (idle_ - yields)), longest_pause);
    std::this_thread::sleep_for(pause);
    if (stop_) since_stop_ += pause;
    if (since_stop_ > grace) fail(ErrorCode::invalid_call, "the write was stopped");
  }
  void wait_for(MPI_Request& request) {
    for (int done = 0;; pause()) {
      check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
      if (done != 0) return note_progress();
    }
  }

 private:
  static constexpr std::int64_t yields = 20;
  static constexpr microseconds longest_pause{500};
  static constexpr microseconds grace{1'000'000};

  const std::atomic<bool>& stop_;
  std::int64_t idle_ = 0;
  microseconds since_stop_{};
};

int count_of(std::size_t bytes) {
  if (bytes > INT_MAX) fail(ErrorCode::limit_exceeded, "a message of {} bytes is too long", bytes);
  return static_cast<int>(bytes);
}

int count_in(const MPI_Status& status) {
  int count = 0;
  check_mpi(MPI_Get_count(&status, MPI_BYTE, &count), "MPI_Get_count");
  return count;
}

}  // namespace

std::vector<std::string> swap_letters(const Comm& comm, std::vector<Letter> letters,
                                      std::span<const int> senders, const std::atomic<bool>& stop) {
  struct Mail {
    std::vector<Letter> out;
    std::vector<std::string> in;
  };
  std::vector<MPI_Request> sends(letters.size(), MPI_REQUEST_NULL);
  // Left to MPI if anything below throws.
  auto* const mail = new Mail{std::move(letters), std::vector<std::string>(senders.size())};
  for (std::size_t at = 0; at < sends.size(); ++at) {
    const Letter& letter = mail->out[at];
    check_mpi(MPI_Isend(letter.text.data(), count_of(letter.text.size()), MPI_BYTE, letter.peer,
                        letter_tag, comm.handle(), &sends[at]),
              "MPI_Isend");
  }
  Patience patience(stop);
  for (std::size_t at = 0; at < senders.size(); ++at) {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    for (int found = 0;; patience.pause()) {
      check_mpi(MPI_Improbe(senders[at], letter_tag, comm.handle(), &found, &message, &status),
                "MPI_Improbe");
      if (found != 0) break;
    }
    mail->in[at].resize(count_in(status));
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(MPI_Imrecv(mail->in[at].data(), count_in(status), MPI_BYTE, &message, &request),
              "MPI_Imrecv");
    patience.wait_for(request);
  }
  for (MPI_Request& request : sends) patience.wait_for(request);
  return std::move(std::unique_ptr<Mail>(mail)->in);
}

std::vector<Letter> deliver_letters(const Comm& comm, std::vector<Letter> letters) {
  ByRank<char> outgoing;
  for (const Letter& letter : letters)
    std::ranges::copy(letter.text, std::back_inserter(outgoing[letter.peer]));
  letters.clear();
  for (const auto& [peer, text] : comm.exchange(outgoing))
    letters.push_back({peer, {text.begin(), text.end()}});
  return letters;
}

std::size_t piece_bytes_for(Redundancy scheme, std::uint64_t buffer_bytes) {
  const std::uint64_t buffers = window * scheme.data * (scheme.parity + 1) + 1;
  return std::clamp<std::uint64_t>(buffer_bytes / buffers / block_bytes, 1, most_piece_blocks) *
         block_bytes;
}

class Transfer::Streams {
 public:
  explicit Streams(TransferPlan plan) : plan_(std::move(plan)) {
    std::size_t longest = 0;
    for (const auto& step : plan_.steps) {
      width_ = std::max(width_, step.size());
      for (const Parcel& piece : step) longest = std::max(longest, piece.length);
    }
    for (std::size_t at = 0; at < window * width_; ++at) add_buffer(longest);
    for (const Parcel& piece : std::exchange(plan_.sends, {})) {
      if (piece.length != 0) outlets_[piece.peer].pieces.push_back(piece);
    }
    for (auto& [peer, outlet] : outlets_) {
      outlet.first_buffer = rooms_.size();
      longest = std::ranges::max(outlet.pieces, {}, &Parcel::length).length;
      for (std::size_t at = 0; at < window; ++at) add_buffer(longest);
    }
    requests_.resize(rooms_.size(), MPI_REQUEST_NULL);
    finished_.resize(rooms_.size());
    statuses_.resize(rooms_.size());
  }

  std::optional<Error> run(const Comm& comm, const std::atomic<bool>& stop) {
    for (Patience patience(stop);;) {
      if (stop && !error_) error_.emplace(ErrorCode::invalid_call, "the write was stopped");
      post_receives(comm);
      post_sends(comm);
      const int finished = test();
      if (consume_step() || finished > 0) {
        patience.note_progress();
      } else if (finished == MPI_UNDEFINED) {
        return error_;
      } else {
        patience.pause();
      }
    }
  }

 private:
  struct Outlet {
    std::vector<Parcel> pieces;
    std::size_t next = 0;
    std::size_t first_buffer = 0;
  };

  // Never touched if the pieces are sent from where they lie.
  void add_buffer(std::size_t bytes) {
    constexpr std::size_t line = 64;
    std::byte* const start = memory_.emplace_back(new std::byte[bytes + line]).get();
    rooms_.push_back(start + (-reinterpret_cast<std::uintptr_t>(start) % line));
  }

  void post_receives(const Comm& comm) {
    for (; posted_ < std::min(plan_.steps.size(), consumed_ + window); ++posted_) {
      std::size_t buffer = posted_ % window * width_;
      for (const Parcel& piece : plan_.steps[posted_]) {
        if (piece.length != 0) {
          check_mpi(MPI_Irecv(rooms_[buffer], count_of(piece.length), MPI_BYTE, piece.peer,
                              piece_tag, comm.handle(), &requests_[buffer]),
                    "MPI_Irecv");
        }
        ++buffer;
      }
    }
  }

  // Synchronous sends, so that a slow receiver is not flooded. After a failure they are empty.
  void post_sends(const Comm& comm) {
    for (auto& [peer, outlet] : outlets_) {
      for (std::size_t at = 0; at < window && outlet.next < outlet.pieces.size(); ++at) {
        const std::size_t buffer = outlet.first_buffer + at;
        if (requests_[buffer] != MPI_REQUEST_NULL) continue;
        const Parcel& piece = outlet.pieces[outlet.next++];
        std::span<const std::byte> bytes;
        if (!error_) {
          error_ = attempt([&] { bytes = plan_.fetch(piece, {rooms_[buffer], piece.length}); });
        }
        check_mpi(MPI_Issend(bytes.data(), count_of(bytes.size()), MPI_BYTE, piece.peer, piece_tag,
                             comm.handle(), &requests_[buffer]),
                  "MPI_Issend");
      }
    }
  }

  int test() {
    int count = MPI_UNDEFINED;
    if (requests_.empty()) return count;
    check_mpi(MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                           finished_.data(), statuses_.data()),
              "MPI_Testsome");
    for (int at = 0; at < count; ++at) {
      const bool is_receive = static_cast<std::size_t>(finished_[at]) < window * width_;
      if (is_receive && count_in(statuses_[at]) == 0) peer_failed_ = true;
    }
    return count;
  }

  bool consume_step() {
    if (consumed_ == posted_) return false;
    const std::vector<Parcel>& step = plan_.steps[consumed_];
    const std::size_t first = consumed_ % window * width_;
    std::size_t longest = 0;
    for (std::size_t at = 0; at < step.size(); ++at) {
      if (requests_[first + at] != MPI_REQUEST_NULL) return false;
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

  TransferPlan plan_;
  std::size_t width_ = 0;
  std::map<int, Outlet> outlets_;
  std::vector<std::unique_ptr<std::byte[]>> memory_;
  std::vector<std::byte*> rooms_;  // One per request: first the receives, then the sends.
  std::vector<MPI_Request> requests_;
  std::vector<int> finished_;
  std::vector<MPI_Status> statuses_;
  std::size_t posted_ = 0;
  std::size_t consumed_ = 0;
  std::optional<Error> error_;
  bool peer_failed_ = false;
};

Transfer::Transfer(TransferPlan plan) : streams_(std::make_unique<Streams>(std::move(plan))) {}
Transfer::~Transfer() = default;

std::optional<Error> Transfer::run(const Comm& comm, const std::atomic<bool>& stop) {
  Streams* const left_to_mpi_if_it_throws = streams_.release();
  std::optional<Error> error = left_to_mpi_if_it_throws->run(comm, stop);
  streams_.reset(left_to_mpi_if_it_throws);
  return error;
}

}  // namespace belay::detail

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
