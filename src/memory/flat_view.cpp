#include "memory/flat_view.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace belay::detail {
namespace {

class FlatView final : public SnapshotView {
 public:
  /// `first_elements` has, for each name of patches, the elements that lower ranks hold.
  FlatView(std::shared_ptr<const Snapshot> snapshot, std::span<const std::int64_t> first_elements)
      : snapshot_(std::move(snapshot)), manifest_(snapshot_->manifest()) {
    auto first_element = first_elements.begin();
    for (std::size_t array = 0; array < manifest_.arrays.size(); ++array) {
      const auto& [spec, rows] = manifest_.arrays[array];
      const SavedPatches* patches = snapshot_->data(array).patches.get();
      if (patches == nullptr) {
        parts_.push_back({{spec, rows}, array});
        continue;
      }
      parts_.push_back({{patch_data_spec(*spec), rows}, array});
      parts_.push_back({{patch_table_spec(*spec), patches->size()},
                        array,
                        true,
                        static_cast<std::uint64_t>(*first_element++)});
    }
    std::ranges::sort(
        parts_, {}, [](const Part& part) -> const std::string& { return part.extent.spec->name; });
    manifest_.arrays.clear();
    for (const Part& part : parts_) manifest_.arrays.push_back(part.extent);
    is_verified_ = std::vector<std::atomic<bool>>(parts_.size());
  }

  const Manifest& manifest() const override { return manifest_; }
  bool needs_staging(std::size_t array) const override {
    return snapshot_->needs_staging(parts_[array].source);
  }
  std::span<const std::uint64_t> checksums(std::size_t array) const override {
    return snapshot_->checksums(parts_[array].source);
  }

  std::span<const std::byte> read(std::size_t array, std::uint64_t offset, std::size_t length,
                                  std::span<std::byte> staging) const override {
    const Part& part = parts_[array];
    const SavedPatches* patches = snapshot_->data(part.source).patches.get();
    return blaming(part.extent.spec->name, [&]() -> std::span<const std::byte> {
      // At the table's end too, since it may have waited long for its turn.
      const bool ends_table = part.is_table && offset + length == part.extent.bytes();
      if (patches != nullptr && (ends_table || !is_verified_[array])) {
        patches->verify_index();
        is_verified_[array] = true;
      }
      if (!part.is_table) return snapshot_->read(part.source, offset, length, staging);
      read_table(part, *patches, offset, staging.first(length));
      return staging.first(length);
    });
  }

 private:
  struct Part {
    ArrayExtent extent;
    std::size_t source = 0;
    bool is_table = false;
    std::uint64_t first_element = 0;
  };

  void read_table(const Part& part, const SavedPatches& patches, std::uint64_t offset,
                  std::span<std::byte> bytes) const {
    const ArraySpec& set = *snapshot_->manifest().arrays[part.source].spec;
    const std::uint64_t row_bytes = part.extent.spec->row_bytes;
    std::array<std::uint64_t,
               patch_row::shape + limits::patch_dimensions + limits::field_dimensions>
        row{};
    std::size_t skipped = offset % row_bytes;
    for (std::uint64_t patch = offset / row_bytes; !bytes.empty(); ++patch, skipped = 0) {
      store_row(set, patches.row(patch), row);
      row[patch_row::offset] += part.first_element;
      const std::size_t count = std::min(bytes.size(), row_bytes - skipped);
      std::memcpy(bytes.data(), &std::as_bytes(std::span(row))[skipped], count);
      bytes = bytes.subspan(count);
    }
  }

  std::shared_ptr<const Snapshot> snapshot_;
  Manifest manifest_;
  std::vector<Part> parts_;
  mutable std::vector<std::atomic<bool>> is_verified_;
};

}  // namespace

std::shared_ptr<const SnapshotView> flatten(const Comm& comm,
                                            std::shared_ptr<const Snapshot> snapshot) {
  std::vector<std::int64_t> first_elements;
  for (const auto& [spec, rows] : snapshot->manifest().arrays) {
    if (spec->has(keyed)) first_elements.push_back(static_cast<std::int64_t>(rows));
  }
  if (first_elements.empty()) return snapshot;
  comm.sum_below(first_elements);
  std::shared_ptr<const SnapshotView> view;
  comm.agree([&] { view = std::make_shared<FlatView>(std::move(snapshot), first_elements); });
  return view;
}

}  // namespace belay::detail
