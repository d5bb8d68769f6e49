// The part of Comm that carries errors. Nothing here may fail for want of memory.

#include <algorithm>
#include <cstring>

#include "belay/agree.hpp"
#include "comm/comm.hpp"
#include "comm/message.hpp"

namespace belay {
namespace detail {

struct Comm::Agreement {
  std::optional<Error> error{};
  bool all_end_section = false;
};

void Comm::find_maxima(Ballot& ballot) const {
  if (background_ && stop()->has_given_up) stop()->throw_if_set();
  Ballot& words = background_ ? (background_->ballot = ballot) : ballot;
  Request request(background_);
  check_mpi(MPI_Iallreduce(MPI_IN_PLACE, words.data(), static_cast<int>(words.size()), MPI_INT64_T,
                           MPI_MAX, handle_, request.handle()),
            "MPI_Iallreduce");
  request.wait(stop());
  ballot = words;
}

Comm::Agreement Comm::meet(std::span<std::int64_t> values, const std::optional<Error>& mine,
                           bool ends_section) const {
  enum Word { failed_from_end = vote_words, any_sound, any_ends, any_goes_on };
  Ballot ballot;
  ballot.fill(INT64_MIN);
  std::ranges::copy(values, ballot.begin());
  ballot[failed_from_end] = mine ? size_ - rank_ : 0;
  ballot[any_sound] = mine ? 0 : 1;
  ballot[any_ends] = ends_section ? 1 : 0;
  ballot[any_goes_on] = ends_section ? 0 : 1;
  find_maxima(ballot);
  std::copy_n(ballot.begin(), values.size(), values.begin());

  Agreement agreement{.all_end_section = ballot[any_goes_on] == 0};
  if (ballot[failed_from_end] != 0) {
    const int root = size_ - static_cast<int>(ballot[failed_from_end]);
    // What all ranks bring to the end of a section is no one rank's fault.
    const bool is_common = agreement.all_end_section && ballot[any_sound] == 0;
    agreement.error = share_error(root, mine, is_common ? std::nullopt : std::optional(root));
  } else if (ballot[any_ends] != 0 && !agreement.all_end_section) {
    agreement.error = detail::attempt([] {
      fail(ErrorCode::ranks_disagree, "some ranks make more collective calls than others");
    });
  }
  return agreement;
}

// In rounds through the ballot. A rank that has no room for the text still takes part in all.
Error Comm::share_error(int root, const std::optional<Error>& mine,
                        std::optional<int> blamed) const {
  std::string text;
  bool has_room = rank_ != root || !detail::attempt([&] {
                    text = MessageWriter().put_error(*mine, blamed).bytes();
                  });
  Ballot ballot;
  constexpr std::size_t round_bytes = sizeof ballot - sizeof(std::int64_t);
  std::size_t length = 1;
  for (std::size_t at = 0; at < length; at += round_bytes) {
    ballot.fill(INT64_MIN);
    if (rank_ == root) {
      ballot.back() = std::ssize(text);
      text.copy(reinterpret_cast<char*>(ballot.data()), round_bytes, at);
    }
    find_maxima(ballot);
    length = ballot.back();
    has_room = has_room && length > 0 && !detail::attempt([&] { text.resize(length); });
    if (has_room) std::memcpy(&text[at], ballot.data(), std::min(round_bytes, length - at));
  }
  try {
    return has_room ? MessageReader(std::move(text)).get_error() : out_of_memory();
  } catch (...) {
    return out_of_memory();
  }
}

std::optional<Error> Comm::end_section(std::optional<Error> mine) const {
  while (true) {
    Agreement agreement = meet({}, mine, true);
    if (agreement.all_end_section) return std::move(agreement.error);
    mine = std::move(agreement.error);
  }
}

std::optional<Error> Comm::vote(std::span<std::int64_t> values,
                                const std::optional<Error>& mine) const {
  return meet(values, mine, false).error;
}

void Comm::agree_on(const std::optional<Error>& mine) const {
  if (const auto error = vote({}, mine)) throw Error(*error);
}

}  // namespace detail

void agree(MPI_Comm comm, const std::function<void()>& work) { detail::Comm(comm).agree(work); }

}  // namespace belay
