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

// A sound header of the copy, as a copy from another run's folder might not be.
bool belongs(const FoundPart& part, const SlotCopy& copy) {
  return part.is_of(copy) && part.header->copy.ranks == copy.ranks &&
         part.header->copy.scheme == copy.scheme;
}

}  // namespace

Survey::Survey(const Comm& comm, FileSystem& files, const SlotCopy& copy,
               std::span<const FoundPart> found)
    : lanes_(copy.scheme.data) {
  const auto keep = [&](const FoundPart& part) {
    PartReader reader(files, part.path, *part.header);
    PartDamage damage = reader.check();
    if (part.name.number == 0 && damage.blocks.empty()) whole_images_[part.name.rank] = kept.size();
    kept.push_back({std::move(reader), std::move(damage)});
  };
  comm.agree([&] {
    for (const FoundPart& part : found) {
      if (!belongs(part, copy)) continue;
      // A part that cannot be read is a part that is lost.
      const auto error = attempt([&] { keep(part); });
      if (error && error->code() == ErrorCode::out_of_memory) throw Error(*error);
    }
  });
}

std::optional<std::size_t> Survey::whole_image(int rank) const {
  const auto found = whole_images_.find(rank);
  return found != whole_images_.end() ? std::optional(found->second) : std::nullopt;
}

// Each home hears of its images and of their stripes' parity, and then passes on the former.
void Survey::share(const Comm& comm, const std::function<int(int)>& home_of) {
  std::vector<Letter> letters;
  for (std::size_t source = 0; source < kept.size(); ++source) {
    const PartHeader& header = kept[source].reader.header();
    const ImageFacts facts{header.rank, header.bytes, header.digest};
    const bool is_image = header.number == 0;
    const std::string text =
        text_of({comm.rank(), source, is_image ? facts : ImageFacts{}, header.parity_index,
                 header.sources, kept[source].damage.blocks});
    for (const ImageFacts& concerned : is_image ? std::vector{facts} : header.sources) {
      if (concerned.rank != no_rank) letters.push_back({home_of(concerned.rank), text});
    }
  }

  std::set<std::pair<int, int>> mates;  // An image here, and the home of another in its stripe.
  for (const Offer& offer : deliver_offers(comm, std::move(letters))) {
    if (offer.image.rank != no_rank) keep_better(images, offer.image.rank, offer);
    for (std::size_t lane = 0; lane < offer.sources.size(); ++lane) {
      const int rank = offer.sources[lane].rank;
      if (rank == no_rank || home_of(rank) != comm.rank()) continue;
      keep_better(stripes_of(rank)[lane], offer.parity_index, offer);
      for (const ImageFacts& other : offer.sources) {
        if (other.rank != no_rank && home_of(other.rank) != comm.rank())
          mates.emplace(rank, home_of(other.rank));
      }
    }
  }

  std::vector<Letter> passed_on;
  for (const auto& [rank, home] : mates) {
    if (images.contains(rank)) passed_on.push_back({home, text_of(images.at(rank))});
  }
  for (const Offer& offer : deliver_offers(comm, std::move(passed_on))) {
    images.emplace(offer.image.rank, offer);
  }
}

}  // namespace belay::detail
