#include "node/parity_update.hpp"

#include <algorithm>

#include "comm/exchange.hpp"
#include "io/codec.hpp"

namespace belay::detail {
namespace {

// Both ends cut the rows that a holder lacks into the same pieces.
template <class Visit>
void for_each_run(std::string_view lacks, std::uint64_t most_rows, Visit&& visit) {
  for (std::size_t first = lacks.find('\1'); first != std::string_view::npos;) {
    const std::string_view rest = lacks.substr(first, most_rows);
    const std::size_t rows = std::min(rest.find('\0'), rest.size());
    visit(first, rows);
    first = lacks.find('\1', first + rows);
  }
}

// Returns one text from each of `senders`, in which a rank may stand more than once.
std::vector<std::string> swap_letters(const Comm& comm, std::vector<Letter> letters,
                                      std::span<const int> senders) {
  std::map<int, std::deque<std::string>> by_sender;
  for (Letter& letter : deliver_letters(comm, std::move(letters))) {
    by_sender[letter.peer].push_back(std::move(letter.text));
  }
  std::vector<std::string> texts;
  for (const int sender : senders) {
    texts.push_back(std::move(by_sender[sender].at(0)));
    by_sender[sender].pop_front();
  }
  return texts;
}

}  // namespace

ParityUpdate::ParityUpdate(const NodeSetting& setting, std::shared_ptr<Slot> slot,
                           const SlotCopy& copy, bool full)
    : setting_(setting), slot_(std::move(slot)), copy_(copy), full_(full) {
  for (const Duty& duty : setting_.placement.duties) {
    sources_.insert(sources_.end(), duty.sources.begin(), duty.sources.end());
  }
  std::erase(sources_, no_rank);
}

ImageLane ParityUpdate::own_lane(int lane) const {
  return {slot_->image().header().bytes, copy_.scheme.data, lane};
}

std::uint64_t ParityUpdate::Stripe::origin_of(std::uint64_t row) const {
  std::uint64_t origin = 0;
  for (const auto& lane : checksums) {
    const std::uint64_t checksum = row < lane.size() ? lane[row] : 0;
    origin = xxh3(std::as_bytes(std::span(&checksum, 1)), origin);
  }
  return origin;
}

void ParityUpdate::swap_checksums(const Comm& comm) {
  const PartWriter& image = slot_->image();
  std::vector<Letter> letters;
  for (const Feed& feed : setting_.placement.feeds) {
    const ImageLane lane = own_lane(feed.lane);
    Encoder out;
    out.u64(image.header().bytes).u64(image.header().digest);
    for (std::uint64_t row = 0; row < block_count(lane.bytes); ++row) {
      out.u64(image.checksums()[(lane.offset / block_bytes) + row]);
    }
    letters.push_back({feed.holder, out.bytes()});
  }
  letters_ = swap_letters(comm, std::move(letters), sources_);
}

void ParityUpdate::choose_rows() {
  const auto [lanes, parity] = copy_.scheme;
  auto letter = letters_.begin();
  for (const Duty& duty : setting_.placement.duties) {
    PartWriter& part = slot_->parity(stripes_.size());
    stripes_.push_back({StripeFormula::for_parity(lanes, parity, duty.parity_index)});
    Stripe& stripe = stripes_.back();
    PartHeader header = setting_.header_for(copy_, static_cast<int>(stripes_.size()));
    header.parity_index = duty.parity_index;
    for (int lane = 0; lane < lanes; ++lane) {
      const int rank = duty.sources[lane];
      Decoder in(rank == no_rank ? std::string_view() : *letter++);
      header.sources.push_back(rank == no_rank ? ImageFacts{}
                                               : ImageFacts{rank, in.u64(), in.u64()});
      const ImageLane& range = stripe.lanes.emplace_back(header.sources.back().bytes, lanes, lane);
      for (auto& checksum : stripe.checksums.emplace_back(block_count(range.bytes))) {
        checksum = in.u64();
      }
      header.bytes = std::max(header.bytes, range.bytes);
    }
    part.begin(std::move(header), full_);
    for (std::uint64_t row = 0; row < part.checksums().size(); ++row) {
      stripe.lacks += part.holds(row, stripe.origin_of(row)) ? '\0' : '\1';
    }
  }
}

void ParityUpdate::swap_choices(const Comm& comm) {
  std::vector<Letter> letters;
  for (std::size_t duty = 0; duty < stripes_.size(); ++duty) {
    for (const int source : setting_.placement.duties[duty].sources) {
      if (source != no_rank) letters.push_back({source, stripes_[duty].lacks});
    }
  }
  std::vector<int> holders;
  holders.reserve(setting_.placement.feeds.size());
  for (const Feed& feed : setting_.placement.feeds) holders.push_back(feed.holder);
  letters_ = swap_letters(comm, std::move(letters), holders);
}

TransferPlan ParityUpdate::plan() {
  const std::uint64_t most_rows =
      piece_bytes_for(copy_.scheme, setting_.buffer_bytes) / block_bytes;
  TransferPlan plan{.owner = slot_};
  auto lacks = letters_.begin();
  for (const Feed& feed : setting_.placement.feeds) {
    const ImageLane lane = own_lane(feed.lane);
    for_each_run(*lacks++, most_rows, [&](std::uint64_t first, std::uint64_t rows) {
      const std::uint64_t from = first * block_bytes;
      plan.sends.push_back(
          {feed.holder, lane.clip(from, rows * block_bytes), 0, lane.offset + from});
    });
  }
  plan.fetch = [this](const Parcel& piece, std::span<std::byte> room) {
    return slot_->image().read(piece.offset, room);
  };

  for (std::size_t duty = 0; duty < stripes_.size(); ++duty) {
    for_each_run(stripes_[duty].lacks, most_rows, [&](std::uint64_t first, std::uint64_t rows) {
      steps_.push_back({duty, first, rows});
      std::vector<Parcel>& pieces = plan.steps.emplace_back();
      for (const ImageLane& lane : stripes_[duty].lanes) {
        pieces.push_back({setting_.placement.duties[duty].sources[pieces.size()],
                          lane.clip(first * block_bytes, rows * block_bytes)});
      }
    });
  }
  encoded_.resize(block_bytes);
  plan.consume = [this](std::size_t at, std::span<std::byte* const> pieces) {
    std::vector<std::byte*> blocks(pieces.begin(), pieces.end());
    for (std::uint64_t row = 0; row < steps_[at].rows; ++row) {
      encode_row(steps_[at].duty, steps_[at].first_row + row, blocks);
      for (std::byte*& block : blocks) block += block_bytes;
    }
  };
  return plan;
}

void ParityUpdate::encode_row(std::size_t duty, std::uint64_t row,
                              std::span<std::byte* const> blocks) {
  const Stripe& stripe = stripes_[duty];
  PartWriter& part = slot_->parity(duty);
  const std::size_t length = part.header().block_length(row);
  const auto verify = [&](std::size_t lane, std::uint64_t checksum) {
    if (checksum == stripe.checksums[lane][row]) return;
    fail(ErrorCode::damaged, {.path = part.path()}, "a block from rank {} arrived damaged",
         setting_.placement.duties[duty].sources[lane]);
  };
  if (blocks.size() == 1)
    return verify(0, part.write(row, {blocks[0], length}, stripe.origin_of(row)));
  for (std::size_t lane = 0; lane < blocks.size(); ++lane) {
    const std::size_t bytes = stripe.lanes[lane].clip(row * block_bytes, block_bytes);
    if (bytes != 0) verify(lane, block_checksum({blocks[lane], bytes}));
  }
  const auto encoded = std::span(encoded_).first(length);
  stripe.formula.apply(blocks, encoded);
  part.write(row, encoded, stripe.origin_of(row));
}

void ParityUpdate::send_rows(const Comm& comm) {
  swap_choices(comm);
  transfer(comm, plan());
  for (std::size_t duty = 0; duty < stripes_.size(); ++duty) slot_->parity(duty).finish();
}

}  // namespace belay::detail
