#include "node/rebuild.hpp"

namespace belay::detail {

Rebuild::Rebuild(const Comm& comm, const SlotCopy& copy, Survey& survey, int rank,
                 std::uint64_t buffer_bytes, const std::filesystem::path& shown_path)
    : comm_(comm), scheme_(copy.scheme), survey_(survey) {
  const auto error = attempt([&] { comm_.agree([&] { plan(rank, buffer_bytes, shown_path); }); });
  if (!error) return;
  if (error->code() != ErrorCode::damaged) throw Error(*error);
  fail(error->code(), {.rank = error->rank(), .path = shown_path},
       "step {} cannot be recovered from the node level: {}", copy.info.step, error->cause());
}

void Rebuild::plan(int rank, std::uint64_t buffer_bytes, const std::filesystem::path& shown_path) {
  if (rank == no_rank) return;
  stripes_ = &survey_.stripes_of(rank);
  const bool is_found = survey_.images.contains(rank);
  if (is_found) mine_ = survey_.images.at(rank).image;
  for (int lane = 0; lane < scheme_.data && mine_.rank == no_rank; ++lane) {
    if (!(*stripes_)[lane].empty()) mine_ = sources_of(lane)[lane];
  }
  const auto give_up = [&](std::uint64_t block) {
    fail(ErrorCode::damaged, {.path = shown_path}, "{}, and {}",
         is_found ? fmt::format("block {} of the data of rank {} is damaged", block, rank)
                  : fmt::format("the data of rank {} is missing", rank),
         scheme_.parity == 0
             ? "there is no redundancy"
             : fmt::format("more is lost than the redundancy {} covers", name_of(scheme_)));
  };
  if (mine_.rank == no_rank) give_up(0);

  const std::uint64_t most_rows = piece_bytes_for(scheme_, buffer_bytes) / block_bytes;
  for (int lane = 0; lane < scheme_.data; ++lane) {
    const ImageLane range = lane_of(mine_, lane);
    for (std::uint64_t row = 0; row < block_count(range.bytes); ++row) {
      std::optional<Inputs> inputs = inputs_for(lane, row);
      if (!inputs) give_up((range.offset / block_bytes) + row);
      if (!inputs->empty()) {
        decoded_bytes_ += range.clip(row * block_bytes, block_bytes);
        formulas_.try_emplace({lane, *inputs}, scheme_.data, scheme_.parity, *inputs, lane);
      }
      if (row == 0 || runs_.back().rows == most_rows || runs_.back().inputs != *inputs) {
        runs_.push_back({lane, row, 0, std::move(*inputs)});
      }
      ++runs_.back().rows;
    }
  }
}

std::optional<Rebuild::Inputs> Rebuild::inputs_for(int lane, std::uint64_t row) const {
  const auto is_left = [&](const ImageFacts& image, int its_lane) {
    const ImageLane range = lane_of(image, its_lane);
    if (row * block_bytes >= range.bytes) return true;  // Zeros.
    const auto offer = survey_.images.find(image.rank);
    return offer != survey_.images.end() && offer->second.has((range.offset / block_bytes) + row);
  };
  Inputs inputs;
  if (is_left(mine_, lane)) return inputs;
  if ((*stripes_)[lane].empty()) return std::nullopt;
  for (int other = 0; other < scheme_.data; ++other) {
    if (other != lane && is_left(sources_of(lane)[other], other)) inputs.push_back(other);
  }
  for (const auto& [index, offer] : (*stripes_)[lane]) {
    if (offer.has(row)) inputs.push_back(scheme_.data + index);
    if (std::ssize(inputs) == scheme_.data) return inputs;
  }
  return std::nullopt;
}

std::vector<Parcel> Rebuild::pieces_of(const Run& run) const {
  const std::uint64_t from = run.first_row * block_bytes;
  const std::size_t length = lane_of(mine_, run.lane).clip(from, run.rows * block_bytes);
  const auto piece_of = [&](const ImageFacts& image, int lane) -> Parcel {
    const ImageLane range = lane_of(image, lane);
    const auto offer = survey_.images.find(image.rank);
    if (offer == survey_.images.end()) return {};
    return {offer->second.keeper, range.clip(from, length), offer->second.source,
            range.offset + from};
  };
  if (run.inputs.empty()) return {piece_of(mine_, run.lane)};
  std::vector<Parcel> pieces;
  for (const int input : run.inputs) {
    if (input < scheme_.data) {
      pieces.push_back(piece_of(sources_of(run.lane)[input], input));
    } else {
      const Offer& parity = (*stripes_)[run.lane].at(input - scheme_.data);
      pieces.push_back({parity.keeper, length, parity.source, from});
    }
  }
  return pieces;
}

void Rebuild::write_run(const Run& run, std::span<std::byte* const> pieces, PartWriter& image) {
  std::vector<std::byte*> blocks(pieces.begin(), pieces.end());
  const std::uint64_t first = (lane_of(mine_, run.lane).offset / block_bytes) + run.first_row;
  for (std::uint64_t block = first; block < first + run.rows; ++block) {
    std::span bytes(blocks[0], image.header().block_length(block));
    if (blocks.size() > 1) {
      bytes = std::span(decoded_).first(bytes.size());
      formulas_.at({run.lane, run.inputs}).apply(blocks, bytes);
    }
    image.write(block, bytes);
    for (std::byte*& next : blocks) next += block_bytes;
  }
}

void Rebuild::run(PartWriter* image, PartHeader header) {
  TransferPlan plan;
  ByRank<Parcel> orders;
  header.bytes = mine_.bytes;
  if (image != nullptr) image->begin(std::move(header), true);
  decoded_.resize(block_bytes);
  for (const Run& run : runs_) {
    for (const Parcel& piece : plan.steps.emplace_back(pieces_of(run))) {
      if (piece.length != 0) orders[piece.peer].push_back(piece);
    }
  }
  for (const auto& [peer, pieces] : detail::exchange(comm_, std::move(orders))) {
    for (const Parcel& piece : pieces) plan.sends.emplace_back(piece).peer = peer;
  }
  plan.fetch = [this](const Parcel& piece, std::span<std::byte> room) {
    survey_.kept[piece.source].reader.read_unverified(piece.offset, room);
    return room;
  };
  plan.consume = [&](std::size_t step, std::span<std::byte* const> pieces) {
    write_run(runs_[step], pieces, *image);
  };
  transfer(comm_, std::move(plan));
  comm_.agree([&] {
    if (image == nullptr) return;
    image->finish();
    if (image->header().digest == mine_.digest) return;
    fail(ErrorCode::damaged, {.path = image->path()}, "what was rebuilt is not what was saved");
  });
}

}  // namespace belay::detail
