#include "node/gathered_images.hpp"

#include <algorithm>

#include "node/rebuild.hpp"

namespace belay::detail {
namespace {

// The first rank of each process, and then the end. Each begins at the first image that it holds,
// as far as that leaves the shares about even.
Comm::Words share_out(const Comm& comm, const Survey& survey, std::int64_t ranks) {
  int held = 0;
  while (held < ranks && !survey.whole_image(held)) ++held;
  Comm::Words firsts = comm.gather_on_all({held});
  const std::int64_t takers = std::min<std::int64_t>(comm.size(), ranks);
  const std::int64_t share = (ranks + takers - 1) / takers;
  firsts.resize(takers);
  firsts.front() = 0;
  for (std::int64_t at = 1; at < takers; ++at) {
    const std::int64_t even = at * ranks / takers;
    const std::int64_t near =
        firsts[at] == ranks ? even : std::clamp(firsts[at], even - share, even + share);
    firsts[at] = std::clamp(near, firsts[at - 1] + 1, ranks - (takers - at));
  }
  firsts.resize(comm.size() + 1, ranks);
  return firsts;
}

}  // namespace

GatheredImages gather_images(const Comm& comm, FileSystem& files, const SlotCopy& copy,
                             std::span<const FoundPart> found,
                             const std::filesystem::path& shown_path,
                             const std::function<std::filesystem::path()>& scratch) {
  Survey survey(comm, files, copy, found);
  const Comm::Words firsts = share_out(comm, survey, copy.ranks);
  survey.share(comm, [&](int rank) {
    const auto next = std::ranges::upper_bound(firsts, std::clamp(rank, 0, copy.ranks - 1));
    return static_cast<int>(next - firsts.begin() - 1);
  });
  const auto first = static_cast<int>(firsts[comm.rank()]);
  const auto end = static_cast<int>(firsts[comm.rank() + 1]);
  std::vector<int> lacking;
  for (int rank = first; rank < end; ++rank) {
    if (!survey.whole_image(rank)) lacking.push_back(rank);
  }
  lacking.resize(comm.max(std::ssize(lacking)), no_rank);

  std::map<int, PartReader> fetched;
  std::array<std::int64_t, 1> rebuilt{};
  for (const int rank : lacking) {
    Rebuild rebuild(comm, copy, survey, rank, NodeOptions{}.buffer_bytes, shown_path);
    if (rank == no_rank) {
      rebuild.run(nullptr, {});
      continue;
    }
    PartWriter image(files, scratch());
    const auto remove = [&](const PartWriter*) {
      std::ignore = attempt([&] { files.remove(image.path()); });
    };
    const std::unique_ptr<const PartWriter, decltype(remove)> removal(&image, remove);
    rebuild.run(&image, {.copy = copy, .rank = rank});
    image.seal();
    fetched.try_emplace(rank, files, image.path(), image.header());
    rebuilt[0] += rebuild.decoded_bytes() > 0 ? 1 : 0;
  }
  comm.sum(rebuilt);

  GatheredImages images{{}, static_cast<int>(rebuilt[0])};
  for (int rank = first; rank < end; ++rank) {
    const auto whole = survey.whole_image(rank);
    images.views.emplace_back(std::move(whole ? survey.kept[*whole].reader : fetched.at(rank)));
  }
  const Manifest of_first = decode_description(
      comm.broadcast(comm.rank() == 0 ? describe(images.views.front().manifest()) : "", 0));
  for (const ImageView& view : images.views) view.image().require_arrays_of(of_first);
  return images;
}

}  // namespace belay::detail
