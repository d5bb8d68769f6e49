#include "comm/post.hpp"

#include "comm/request.hpp"

namespace belay::detail {
namespace {

constexpr int post_tag = 100;

// A synchronous send ends only once it has been received. So when all ranks' sends have ended,
// which the barrier tells, nothing is left to receive.
class Office final : public Post {
 public:
  Office(const Comm& comm, PostLimits limits, const ParcelReceiver& receive)
      : comm_(comm),
        receive_(receive),
        parcel_bytes_(limits.parcel_bytes),
        memory_(new std::byte[(limits.in_flight + 1) * parcel_bytes_]),
        waiter_(comm.stop()) {
    for (std::size_t at = 0; at < limits.in_flight; ++at) sends_.emplace_back(memory_);
  }

  void serve() override {
    while (receive_one()) {
    }
  }

  std::span<std::byte> room() override {
    serve();
    serve_until_ended(sends_[next_]);
    return buffer(next_);
  }

  void send(int peer, std::size_t bytes) override {
    check_mpi(MPI_Issend(buffer(next_).data(), static_cast<int>(bytes), MPI_BYTE, peer, post_tag,
                         comm_.handle(), sends_[next_].handle()),
              "MPI_Issend");
    next_ = (next_ + 1) % sends_.size();
  }

  std::optional<Error> run(const std::function<void(Post&)>& send_all) {
    const auto unsent = attempt([&] { send_all(*this); });
    for (Request& send : sends_) serve_until_ended(send);
    Request barrier(memory_);
    check_mpi(MPI_Ibarrier(comm_.handle(), barrier.handle()), "MPI_Ibarrier");
    serve_until_ended(barrier);
    return unsent ? unsent : unreceived_;
  }

 private:
  [[nodiscard]] std::span<std::byte> buffer(std::size_t number) const {
    return {memory_.get() + (number * parcel_bytes_), parcel_bytes_};
  }

  void serve_until_ended(Request& request) {
    while (request.is_pending() && !request.test()) {
      if (!receive_one()) waiter_.pause();
    }
  }

  bool receive_one() {
    int found = 0;
    MPI_Status status;
    check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, post_tag, comm_.handle(), &found, &status), "MPI_Iprobe");
    if (found == 0) return false;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    const std::span parcel = buffer(sends_.size()).first(bytes);
    Request arrival(memory_);
    check_mpi(MPI_Irecv(parcel.data(), bytes, MPI_BYTE, status.MPI_SOURCE, post_tag, comm_.handle(),
                        arrival.handle()),
              "MPI_Irecv");
    arrival.wait(comm_.stop());
    if (!unreceived_) unreceived_ = attempt([&] { receive_(status.MPI_SOURCE, parcel); });
    waiter_.note_progress();
    return true;
  }

  const Comm& comm_;
  const ParcelReceiver& receive_;
  std::size_t parcel_bytes_;
  std::shared_ptr<std::byte[]> memory_;  // A buffer for each send, and one to receive in.
  std::vector<Request> sends_;
  std::size_t next_ = 0;
  Waiter waiter_;
  std::optional<Error> unreceived_;
};

}  // namespace

std::optional<Error> stream_parcels(const Comm& comm, PostLimits limits,
                                    const std::function<void(Post&)>& send_all,
                                    const ParcelReceiver& receive) {
  Office office(comm, limits, receive);
  comm.agree_on();
  return office.run(send_all);
}

}  // namespace belay::detail
