#include "restore/patch_reader.hpp"

#include "boxes/box_directory.hpp"
#include "comm/exchange.hpp"
#include "encode/convert.hpp"
#include "mallocplus/entry_table.hpp"
#include "restore/patch_directory.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t streaming_from = std::uint64_t{4} << 20;

/// Patches as they were saved.
struct PatchSource {
  const ArraySpec& spec;
  PatchTable share;
  RelaySource elements;
  bool is_grid = false;  ///< The elements are those of the domain, not of the table's boxes.
  /// Collective. Reads the elements of the share faster than a relay. May be empty.
  std::function<void(std::byte*)> read_share{};
};

class PatchReader {
 public:
  PatchReader(const Comm& comm, Spaces& spaces, PatchSource source, const WantedPatches& wanted)
      : comm_(comm),
        spaces_(spaces),
        source_(std::move(source)),
        wanted_(wanted),
        spec_(*wanted.spec),
        table_(source_.share.sorted()),
        relay_(std::make_shared<Relay>(comm, source_.elements)) {}

  FetchedPatches run() {
    bool takes_share = wanted_.keys == nullptr;
    if (spec_.field) {
      choose_boxes();
      takes_share = !source_.is_grid && !comm_.any(table_ != source_.share.sorted());
    }
    if (!takes_share) spec_.field ? match_wanted_boxes() : match_wanted_keys();

    const bool can_read_in_place = !spec_.has(on_device) && spec_.type == source_.spec.type;
    if (keeps_unsaved_ && !can_read_in_place) {
      fail(ErrorCode::schema_mismatch,
           "cells that were not saved can be kept only on the host, and in the saved type");
    }
    Buffer data;
    if (!wanted_.reads_data) {
      // Their shapes are all that is restored.
    } else if (can_read_in_place && (wanted_.reads_in_place || keeps_unsaved_)) {
      if (takes_share) move_share_to_self();
      verify_for_filler();
    } else if (takes_share && source_.read_share) {
      table_ = std::move(source_.share);
      data = acquire_data(source_.spec);
      source_.read_share(data.data());
    } else {
      if (takes_share) move_share_to_self();
      data = relay_to_buffer();
    }
    if (data && source_.spec.type != spec_.type) data = converted(data);
    fetched_.saved =
        SavedPatches::from_table(wanted_.spec, spaces_.host_pool(), table_, std::move(data));
    return std::move(fetched_);
  }

 private:
  [[nodiscard]] std::uint64_t elements() const {
    return table_.size() == 0 ? 0 : table_.end() - table_.offset(0);
  }

  [[nodiscard]] Buffer acquire_data(const ArraySpec& spec) const {
    const bool is_for_kernel = spec_.has(on_device) && spec.type == spec_.type;
    return (is_for_kernel ? spaces_.gpu()->pinned_pool() : spaces_.host_pool())
        .acquire(spec.bytes_of(elements()));
  }

  void choose_boxes() {
    const bool is_fixed = wanted_.target != nullptr && wanted_.target->is_fixed();
    if (!is_fixed && wanted_.boxes == nullptr) return;
    if (is_fixed && wanted_.boxes != nullptr) {
      fail(ErrorCode::invalid_argument,
           "it has no BoxAllocator, so it cannot be given other boxes than it lists");
    }
    PatchTable chosen(spec_);
    if (is_fixed) {
      for (const LivePatch& patch : wanted_.target->list(spec_).listed())
        chosen.append(patch.key, patch.shape());
    } else {
      require_patch_count(wanted_.boxes->size());
      for (const auto& [origin, shape] : *wanted_.boxes) {
        const std::optional<Region> box = spec_.field->place(origin, shape);
        if (!box) continue;
        const PatchInfo patch = spec_.field->patch_of(*box);
        chosen.append(patch.key, patch.shape.extents());
        std::ignore = spec_.bytes_of(chosen.end());
      }
    }
    table_ = chosen.sorted();
  }

  void match_wanted_boxes() {
    const FieldSpec& field = *spec_.field;
    const std::vector<PlacedBox> wanted = placed_boxes(field, table_, true);
    require_fitting_boxes(comm_, field, wanted);
    if (!wanted_.reads_data) return;
    const std::vector<PlacedBox> saved =
        source_.is_grid ? std::vector(comm_.rank() == 0 ? 1 : 0, placed(field, field.domain(), 0))
                        : placed_boxes(field, source_.share);
    const auto [unsaved, unwanted] = match_boxes(comm_, field, saved, wanted, *relay_);
    if (unsaved && !wanted_.may_keep_unsaved) {
      fail(ErrorCode::schema_mismatch,
           "cell {} is wanted, but was not saved (see RestoreOptions::unsaved)",
           to_string(field.index_of(*unsaved)));
    }
    if (unwanted && !wanted_.may_leave_some) {
      fail(ErrorCode::schema_mismatch,
           "cell {} was saved, but no rank has a box with it (see RestoreOptions::extra)",
           to_string(field.index_of(*unwanted)));
    }
    keeps_unsaved_ = unsaved.has_value();
    fetched_.is_partial = unsaved || unwanted;
  }

  void match_wanted_keys() {
    const PatchTable& share = source_.share;
    Words held(share.size());
    for (std::uint64_t at = 0; at < share.size(); ++at) held[at] = share.key(at);
    Words keys = *wanted_.keys;
    std::ranges::sort(keys);
    const std::vector<Taker> takers = find_takers(comm_, held, keys, wanted_.may_leave_some);
    ByRank<std::uint64_t> outgoing;
    for (std::uint64_t at = 0; at < share.size(); ++at) {
      if (takers[at].rank == Taker::none) continue;
      std::ranges::copy(share.row(at), std::back_inserter(outgoing[takers[at].rank]));
      move_patch(at, takers[at]);
    }
    Words rows;
    for (const auto& [peer, its] : exchange(comm_, std::move(outgoing)))
      rows.insert(rows.end(), its.begin(), its.end());
    table_ = PatchTable(spec_, std::move(rows)).sorted();
    fetched_.is_partial = wanted_.may_leave_some;
  }

  void move_patch(std::uint64_t at, const Taker& taker) {
    if (elements_in(source_.share.row(at)) == 0) return;
    PatchExtents shape{};
    std::ranges::copy(source_.share.shape(at), shape.begin());
    relay_->add({shape, shape, source_.share.offset(at), 0, shape, 0, taker.place, taker.rank,
                 comm_.rank()});
  }

  void move_share_to_self() {
    std::uint64_t place = 0;
    for (const auto& [key, at] : source_.share.by_key()) move_patch(at, {comm_.rank(), place++});
  }

  [[nodiscard]] bool is_large() const { return elements() * spec_.row_bytes >= streaming_from; }

  void verify_for_filler() {
    relay_->assign_readers();
    relay_->verify();
    fetched_.filler = [relay = relay_, streaming = is_large()](const LivePatches& live) {
      const auto target_of = [&](std::uint64_t at) -> RelayTarget {
        const LivePatch& patch = live.by_key(at);
        return {patch.data, patch.extents, patch.is_strided ? patch.strides() : nullptr};
      };
      relay->run(target_of, streaming);
    };
  }

  Buffer relay_to_buffer() {
    relay_->assign_readers();
    Buffer data = acquire_data(source_.spec);
    const auto target_of = [&](std::uint64_t at) -> RelayTarget {
      return {data.data() + (table_.offset(at) * source_.spec.row_bytes), table_.shape(at).data()};
    };
    relay_->run(target_of, is_large());
    return data;
  }

  [[nodiscard]] Buffer converted(const Buffer& data) const {
    Buffer result = acquire_data(spec_);
    if (convert(source_.spec.type, data.data(), spec_.type, result.data(), elements())) {
      fail(ErrorCode::schema_mismatch, "an element does not fit in {}", to_string(spec_.type));
    }
    return result;
  }

  const Comm& comm_;
  Spaces& spaces_;
  PatchSource source_;
  const WantedPatches& wanted_;
  const ArraySpec& spec_;
  PatchTable table_;  // What this rank gets.
  std::shared_ptr<Relay> relay_;
  bool keeps_unsaved_ = false;
  FetchedPatches fetched_;
};

}  // namespace

PatchTable read_share(const Comm& comm, SnapshotReader& reader, const StoredName& stored,
                      RowRange share) {
  Words words;
  comm.agree([&] {
    require_patch_count(share.count);
    words.resize(share.count * stored_row_words(*stored.spec));
  });
  const ReadRequest request{stored.table, share, reinterpret_cast<std::byte*>(words.data())};
  reader.read({&request, 1});
  return PatchTable::from_stored(*stored.spec, std::move(words),
                                 stored.elements(reader.contents()));
}

FetchedPatches read_patches(const Comm& comm, const std::shared_ptr<SnapshotReader>& reader,
                            Spaces& spaces, const StoredName& stored, RowRange share,
                            const WantedPatches& wanted) {
  const ArraySpec& spec = *stored.spec;
  const bool is_grid = stored.is_only_grid(reader->contents());
  const std::size_t array = is_grid ? *stored.grid : stored.array;
  const auto read = [reader, array, size = spec.row_bytes](std::uint64_t first,
                                                           std::span<std::byte> bytes) {
    reader->read_here(array, first * size, bytes);
  };
  PatchSource source{spec,
                     read_share(comm, *reader, stored, share),
                     {spec.patches.dimensions, spec.row_bytes, reader->is_shared(), read},
                     is_grid};
  const std::uint64_t first = source.share.size() == 0 ? 0 : source.share.offset(0);
  source.read_share = [&, rows = RowRange{first, source.share.end() - first}](std::byte* data) {
    const ReadRequest request{array, rows, data};
    reader->read({&request, 1});
  };
  return PatchReader(comm, spaces, std::move(source), wanted).run();
}

SavedPatchesPtr recut_field(const Comm& comm, Entry& entry, const SavedPatches& saved,
                            DeviceContext* gpu) {
  const ArraySpec& spec = *entry.spec;
  saved.verify_index();
  const auto read = [&](std::uint64_t first, std::span<std::byte> bytes) {
    saved.read(first * spec.row_bytes, bytes, gpu);
  };
  PatchSource source{
      spec, saved.copy_of_table(), {spec.patches.dimensions, spec.row_bytes, false, read}};
  const WantedPatches wanted{.spec = entry.spec, .target = entry.patches()};
  return PatchReader(comm, entry.table->spaces(), std::move(source), wanted).run().saved;
}

}  // namespace belay::detail
