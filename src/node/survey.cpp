#include "node/survey.hpp"

#include <set>

#include "comm/message.hpp"

namespace belay::detail {
namespace {

template <class T>
void put_list(MessageWriter& out, const std::vector<T>& values) {
  out.put(values.size());
  for (const T& value : values) out.put(value);
}

template <class T>
std::vector<T> get_list(MessageReader& in) {
  std::vector<T> values(in.get<std::size_t>());
  for (T& value : values) value = in.get<T>();
  return values;
}

std::string text_of(const Offer& offer) {
  MessageWriter out;
  out.put(offer.keeper).put(offer.source).put(offer.image).put(offer.parity_index);
  put_list(out, offer.sources);
  put_list(out, offer.damaged);
  return out.bytes();
}

std::vector<Offer> deliver_offers(const Comm& comm, std::vector<Letter> letters) {
  std::vector<Offer> offers;
  for (Letter& letter : deliver_letters(comm, std::move(letters))) {
    MessageReader in(std::move(letter.text));
    offers.push_back({in.get<int>(), in.get<std::size_t>(), in.get<ImageFacts>(), in.get<int>(),
                      get_list<ImageFacts>(in), get_list<std::uint64_t>(in)});
  }
  return offers;
}

// A folder that was copied by hand may offer a part twice.
void keep_better(std::map<int, Offer>& offers, int key, const Offer& offer) {
  const auto [held, is_new] = offers.try_emplace(key, offer);
  if (!is_new && offer.damaged.size() < held->second.damaged.size()) held->second = offer;
}

bool is_as_placed(const NodeSetting& setting, const FoundPart& part) {
  const PartHeader& header = *part.header;
  if (!part.is_committed() || header.copy.scheme != setting.placement.scheme ||
      header.number >= setting.parts() ||
      part.path != setting.path_of(header.copy.slot, header.number)) {
    return false;
  }
  if (header.number == 0) return true;
  const Duty& duty = setting.placement.duties[header.number - 1];
  return header.parity_index == duty.parity_index &&
         std::ranges::equal(header.sources, duty.sources, {}, &ImageFacts::rank);
}

// A sound header of the copy, as a copy from another run's folder might not be.
bool belongs(const FoundPart& part, const SlotCopy& copy) {
  return part.is_of(copy) && part.header->copy.ranks == copy.ranks &&
         part.header->copy.scheme == copy.scheme;
}

}  // namespace

Survey::Survey(const NodeSetting& setting, const SlotCopy& copy, std::span<const FoundPart> found)
    : parities(copy.scheme.data) {
  const Comm& comm = setting.comm;
  std::vector<Letter> letters;
  int parts_in_order = 0;
  const auto offer_part = [&](const FoundPart& part) {
    const PartHeader& header = *part.header;
    PartReader reader(setting.files, part.path, header);
    PartDamage damage = reader.check();
    if (!damage.any() && is_as_placed(setting, part)) ++parts_in_order;
    const ImageFacts facts{header.rank, header.bytes, header.digest};
    const bool is_image = header.number == 0;
    if (is_image && header.rank == comm.rank() && damage.blocks.empty()) own_image = kept.size();
    const std::string text =
        text_of({comm.rank(), kept.size(), is_image ? facts : ImageFacts{}, header.parity_index,
                 header.sources, std::move(damage.blocks)});
    kept.push_back(std::move(reader));
    for (const ImageFacts& concerned : is_image ? std::vector{facts} : header.sources) {
      if (concerned.rank != no_rank) letters.push_back({concerned.rank, text});
    }
  };
  comm.agree([&] {
    for (const FoundPart& part : found) {
      if (!belongs(part, copy)) continue;
      // A part that cannot be read is a part that is lost.
      const auto error = attempt([&] { offer_part(part); });
      if (error && error->code() == ErrorCode::out_of_memory) throw Error(*error);
    }
  });
  is_in_order = parts_in_order == setting.parts();
  share(comm, std::move(letters));
}

// Each rank hears of its own image and of its stripes' parity, and then passes on the former.
void Survey::share(const Comm& comm, std::vector<Letter> letters) {
  std::set<int> stripe_mates;
  for (const Offer& offer : deliver_offers(comm, std::move(letters))) {
    if (offer.image.rank != no_rank) keep_better(images, offer.image.rank, offer);
    for (std::size_t lane = 0; lane < offer.sources.size(); ++lane) {
      const int source = offer.sources[lane].rank;
      if (source == comm.rank()) keep_better(parities[lane], offer.parity_index, offer);
      if (source != comm.rank() && source != no_rank) stripe_mates.insert(source);
    }
  }

  std::vector<Letter> passed_on;
  if (const auto mine = images.find(comm.rank()); mine != images.end()) {
    for (const int mate : stripe_mates) passed_on.push_back({mate, text_of(mine->second)});
  }
  for (const Offer& offer : deliver_offers(comm, std::move(passed_on))) {
    images.emplace(offer.image.rank, offer);
  }
}

}  // namespace belay::detail
