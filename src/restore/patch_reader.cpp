#include "restore/patch_reader.hpp"

#include <algorithm>
#include <cstring>

#include "comm/exchange.hpp"
#include "encode/convert.hpp"
#include "restore/patch_directory.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t relay_bytes = std::uint64_t{16} << 20;

class PatchReader {
 public:
  PatchReader(const Comm& comm, SnapshotReader& reader, Spaces& spaces, const PatchRead& read)
      : comm_(comm),
        reader_(reader),
        spaces_(spaces),
        read_(read),
        spec_(*read.stored.spec),
        row_words_(patch_row_words(spec_)) {}

  SavedPatchesPtr run() {
    read_share_of_table();
    if (read_.keys != nullptr) {
      relay();
    } else {
      table_ = std::move(share_);
      agree([&] { data_ = acquire_data(spec_, elements_.count); });
      const ReadRequest request{read_.stored.array, elements_, data_.data()};
      if (read_.reads_data) reader_.read({&request, 1});
    }
    SavedPatchesPtr saved;
    agree([&] {
      if (read_.reads_data && spec_.type != read_.wanted->type) convert_data();
      saved = SavedPatches::from_table(*read_.wanted, spaces_.host_pool(), table_, data_);
    });
    return saved;
  }

 private:
  template <class Work>
  void agree(Work&& work) const {
    comm_.agree([&] { blaming(spec_.name, work); });
  }

  [[nodiscard]] std::span<const std::uint64_t> row(const Words& table, std::uint64_t at) const {
    return std::span(table).subspan(at * row_words_, row_words_);
  }

  [[nodiscard]] Buffer acquire_data(const ArraySpec& spec, std::uint64_t elements) const {
    if (!read_.reads_data) return {};
    const bool is_for_kernel = read_.wanted->has(on_device) && spec.type == read_.wanted->type;
    return (is_for_kernel ? spaces_.gpu()->pinned_pool() : spaces_.host_pool())
        .acquire(spec.bytes_of(elements));
  }

  void read_share_of_table() {
    agree([&] {
      require_patch_count(read_.share.count);
      share_.resize(read_.share.count * row_words_);
    });
    const ReadRequest request{read_.stored.table, read_.share,
                              reinterpret_cast<std::byte*>(share_.data())};
    reader_.read({&request, 1});
    agree([&] {
      const std::uint64_t total = reader_.contents().arrays[read_.stored.array].rows;
      elements_.first = share_.empty() ? 0 : share_[patch_row::offset];
      for (std::uint64_t at = 0; at < read_.share.count; ++at) {
        const auto patch = row(share_, at);
        const std::uint64_t offset = patch[patch_row::offset];
        std::uint64_t elements = 0;
        if (attempt([&] { elements = elements_in(patch); }) || offset > total ||
            offset != elements_.first + elements_.count || elements > total - offset) {
          fail(ErrorCode::damaged, "the table puts patch {} out of its place",
               patch[patch_row::key]);
        }
        elements_.count += elements;
      }
    });
  }

  void relay() {
    Words keys;
    agree([&] {
      for (std::uint64_t at = 0; at < read_.share.count; ++at) {
        keys.push_back(row(share_, at)[patch_row::key]);
      }
    });
    takers_ = blaming(spec_.name,
                      [&] { return find_takers(comm_, keys, *read_.keys, read_.may_leave_some); });
    send_table();
    if (!read_.reads_data) return;

    const std::uint64_t window = std::max<std::uint64_t>(relay_bytes / spec_.row_bytes, 1);
    const auto rounds =
        comm_.max(static_cast<std::int64_t>((elements_.count + window - 1) / window));
    Buffer staging;
    agree([&] {
      staging = spaces_.host_pool().acquire(spec_.bytes_of(std::min(window, elements_.count)));
    });
    for (std::int64_t round = 0; round < rounds; ++round) {
      const std::uint64_t done = std::min(round * window, elements_.count);
      relay_window({elements_.first + done, std::min(window, elements_.count - done)}, staging);
    }
  }

  // The data will come from each rank in the order of the rows that it sends here.
  void send_table() {
    ByRank<std::uint64_t> outgoing;
    agree([&] {
      for (std::uint64_t at = 0; at < takers_.size(); ++at) {
        if (takers_[at] == no_taker) continue;
        std::ranges::copy(row(share_, at), std::back_inserter(outgoing[takers_[at]]));
      }
    });
    const ByRank<std::uint64_t> incoming = exchange(comm_, std::move(outgoing));
    agree([&] {
      std::uint64_t elements = 0;
      for (const auto& [peer, rows] : incoming) {
        cursors_[peer] = spec_.bytes_of(elements);
        for (std::uint64_t at = 0; at < rows.size() / row_words_; ++at) {
          elements = spec_.bytes_of(elements + elements_in(row(rows, at))) / spec_.row_bytes;
        }
        table_.insert(table_.end(), rows.begin(), rows.end());
      }
      data_ = acquire_data(spec_, elements);
    });
  }

  void relay_window(RowRange window, const Buffer& staging) {
    const ReadRequest request{read_.stored.array, window, staging.data()};
    reader_.read({&request, 1});
    ByRank<std::byte> outgoing;
    agree([&] {
      const std::uint64_t window_end = window.first + window.count;
      for (; window.count != 0 && next_patch_ < takers_.size(); ++next_patch_) {
        const auto patch = row(share_, next_patch_);
        const std::uint64_t end = patch[patch_row::offset] + elements_in(patch);
        if (const int taker = takers_[next_patch_]; taker != no_taker) {
          const auto address = [&](std::uint64_t element) {
            return staging.data() +
                   ((std::clamp(element, window.first, window_end) - window.first) *
                    spec_.row_bytes);
          };
          outgoing[taker].insert(outgoing[taker].end(), address(patch[patch_row::offset]),
                                 address(end));
        }
        if (end > window_end) break;
      }
    });
    for (const auto& [peer, bytes] : exchange(comm_, std::move(outgoing))) {
      std::ranges::copy(bytes, data_.data() + cursors_[peer]);
      cursors_[peer] += bytes.size();
    }
  }

  void convert_data() {
    std::uint64_t elements = 0;
    for (std::uint64_t at = 0; at < table_.size() / row_words_; ++at) {
      elements += elements_in(row(table_, at));
    }
    Buffer converted = acquire_data(*read_.wanted, elements);
    if (convert(spec_.type, data_.data(), read_.wanted->type, converted.data(), elements)) {
      fail(ErrorCode::schema_mismatch, "an element does not fit in {}",
           to_string(read_.wanted->type));
    }
    data_ = std::move(converted);
  }

  const Comm& comm_;
  SnapshotReader& reader_;
  Spaces& spaces_;
  const PatchRead& read_;
  const ArraySpec& spec_;
  std::size_t row_words_;

  Words share_;
  RowRange elements_;  // Of the share.
  std::vector<int> takers_;
  std::uint64_t next_patch_ = 0;

  Words table_;
  Buffer data_;
  std::map<int, std::uint64_t> cursors_;  // Where each rank's next bytes go in data_.
};

}  // namespace

SavedPatchesPtr read_patches(const Comm& comm, SnapshotReader& reader, Spaces& spaces,
                             const PatchRead& read) {
  return PatchReader(comm, reader, spaces, read).run();
}

}  // namespace belay::detail
