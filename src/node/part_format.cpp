#include "node/part_format.hpp"

#include <algorithm>
#include <charconv>

#include "belay/limits.hpp"
#include "io/description.hpp"
#include "node/placement.hpp"

namespace belay::detail {
namespace {

constexpr std::string_view magic = "\x89node\r\n\x1a";
constexpr std::uint32_t version = 1;
constexpr std::uint64_t fields_feature = 1;
constexpr std::uint32_t native_order = std::endian::native == std::endian::little ? 1 : 2;
constexpr std::size_t checked_bytes = part_header_bytes - 8;
constexpr std::uint64_t most_part_bytes = std::uint64_t{1} << 60;

// Takes `label` and the number after it off the front.
bool take_number(std::string_view& text, std::string_view label, int& number) {
  if (!text.starts_with(label)) return false;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data() + label.size(), end, number);
  text = {rest, end};
  return error == std::errc() && number >= 0;
}

void require_sense(const PartHeader& header) {
  const SlotCopy& copy = header.copy;
  const auto within = [](int value, int least, int most) {
    return value >= least && value <= most;
  };
  bool sound = header.state <= PartState::committed && copy.first_stamp > 0 &&
               copy.first_stamp <= copy.stamp && copy.stamp <= limits::step &&
               within(copy.ranks, 1, limits::ranks) && within(header.rank, 0, copy.ranks - 1) &&
               within(copy.scheme.data, 1, most_stripe_pieces) &&
               within(copy.scheme.parity, 0, most_stripe_pieces) &&
               header.bytes <= most_part_bytes && (header.number != 0 || header.sources.empty());
  if (sound && header.number != 0 && header.state != PartState::blank) {
    sound = within(header.parity_index, 0, copy.scheme.parity - 1) &&
            std::ssize(header.sources) == copy.scheme.data;
    std::uint64_t longest = 0;
    for (int lane = 0; sound && lane < copy.scheme.data; ++lane) {
      const ImageFacts& source = header.sources[lane];
      sound = within(source.rank, no_rank, copy.ranks - 1) && source.bytes <= most_part_bytes;
      longest = std::max(longest, ImageLane(source.bytes, copy.scheme.data, lane).bytes);
    }
    sound = sound && header.bytes == longest;
  }
  if (!sound) fail(ErrorCode::damaged, "its header makes no sense");
}

}  // namespace

std::string node_folder_name(int node) { return fmt::format("node-{}", node); }

bool is_node_folder_name(std::string_view name) {
  int node = 0;
  return take_number(name, "node-", node) && name.empty();
}

std::string run_folder_name(std::string_view identity) {
  return fmt::format("run-{:016x}", xxh3(bytes_of(identity)));
}

bool is_run_folder_name(std::string_view name) {
  return name.starts_with("run-") && name.size() == 20 &&
         name.find_first_not_of("0123456789abcdef", 4) == std::string_view::npos;
}

std::optional<PartName> PartName::parse(const std::string& text) {
  PartName name;
  std::string_view rest = text;
  const bool fits = take_number(rest, "slot-", name.slot) &&
                    take_number(rest, ".rank-", name.rank) &&
                    (rest.empty() || take_number(rest, ".parity-", name.number));
  return fits && name.text() == text ? std::optional(name) : std::nullopt;
}

std::string PartName::text() const {
  return fmt::format("slot-{}.rank-{}{}", slot, rank,
                     number == 0 ? "" : fmt::format(".parity-{}", number));
}

std::string encode_part_header(const PartHeader& header) {
  const SlotCopy& copy = header.copy;
  Encoder out;
  out.raw(magic).u32(version).u32(native_order).u64(copy.has_fields ? fields_feature : 0);
  out.u8(static_cast<int>(header.state));
  out.u64(copy.stamp).u64(copy.first_stamp);
  encode(out, copy.info);
  out.u32(copy.slot).u32(copy.ranks).u32(copy.scheme.data).u32(copy.scheme.parity);
  out.u32(header.rank).u32(header.number).u32(header.parity_index);
  out.u64(header.bytes).u64(header.digest).u32(header.sources.size());
  for (const ImageFacts& source : header.sources) {
    out.u32(source.rank).u64(source.bytes).u64(source.digest);
  }
  out.text(std::string_view(header.identity).substr(0, most_stored_identity_bytes));
  out.raw(std::string(checked_bytes - out.bytes().size(), '\0'));
  return out.u64(xxh3(bytes_of(out.bytes()))).bytes();
}

PartHeader decode_part_header(std::string_view bytes) {
  if (bytes.size() != part_header_bytes || !bytes.starts_with(magic) ||
      Decoder(bytes.substr(checked_bytes)).u64() !=
          xxh3(bytes_of(bytes.substr(0, checked_bytes)))) {
    fail(ErrorCode::damaged, "its header is damaged");
  }
  Decoder in(bytes.substr(magic.size()));
  const std::uint32_t its_version = in.u32();
  const std::uint32_t order = in.u32();
  const std::uint64_t features = in.u64();
  if (its_version > version || (features & ~fields_feature) != 0) {
    fail(ErrorCode::too_new, "a newer release of belay wrote it (slot format {}, features {:#x})",
         its_version, features);
  }
  if (order != native_order) fail(ErrorCode::unknown_format, "it is in another byte order");

  const auto next_int = [&] { return static_cast<int>(in.u32()); };
  const auto next_stamp = [&] { return static_cast<std::int64_t>(in.u64()); };
  PartHeader header{static_cast<PartState>(in.u8()),
                    {next_stamp(),
                     next_stamp(),
                     decode_info(in),
                     next_int(),
                     next_int(),
                     {next_int(), next_int()},
                     features != 0},
                    next_int(),
                    next_int(),
                    next_int(),
                    in.u64(),
                    in.u64()};
  header.sources.resize(in.count(most_stripe_pieces, "lanes"));
  for (ImageFacts& source : header.sources) source = {next_int(), in.u64(), in.u64()};
  header.identity = in.text();
  require_sense(header);
  return header;
}

std::string encode_table(std::span<const std::uint64_t> checksums) {
  Encoder out;
  for (const std::uint64_t checksum : checksums) out.u64(checksum);
  return out.bytes();
}

std::uint64_t digest_of(std::span<const std::uint64_t> checksums) {
  return xxh3(bytes_of(encode_table(checksums)));
}

}  // namespace belay::detail
