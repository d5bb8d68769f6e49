#include "disk/hdf5/field_grids.hpp"

#include "boxes/box_directory.hpp"
#include "boxes/box_tree.hpp"
#include "encode/block_pass.hpp"

namespace belay::detail {
namespace {

using Views = std::vector<const SnapshotView*>;

void read_into(const SnapshotView& view, std::size_t array, std::uint64_t offset,
               std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  const auto found = view.read(array, offset, bytes.size(), bytes);
  if (found.data() != bytes.data()) std::ranges::copy(found, bytes.begin());
}

}  // namespace

/// This rank's range of one grid.
class FieldGrids::Grid {
 public:
  Grid(const Comm& comm, const Draft& draft, StoredName stored, std::uint64_t stored_elements)
      : name(std::move(stored)),
        spec(field_grid_spec(*name.spec)),
        keeps_boxes(stored_elements !=
                    name.spec->field->domain().cells() * name.spec->field->components()),
        field_(*name.spec->field),
        sources_(draft.order.views),
        cell_bytes_(spec->row_bytes * field_.lanes()),
        window_cells_(std::clamp<std::uint64_t>(draft.order.options.buffer_bytes / 4, block_bytes,
                                                256 * block_bytes) /
                      cell_bytes_),
        relay_(comm, {field_.patch_dimensions(), spec->row_bytes, false,
                      [this](std::uint64_t first, std::span<std::byte> bytes) {
                        read_boxes(first, bytes);
                      }}) {
    const std::uint64_t cells = field_.domain().cells() * field_.planes();
    const std::uint64_t writers = comm.size() * sources_.size();
    for (std::size_t view = 0; view <= sources_.size(); ++view) {
      const std::uint64_t writer = (comm.rank() * sources_.size()) + view;
      starts_.push_back((cells / writers * writer) + std::min(writer, cells % writers));
    }
  }

  /// Collective. False if the boxes do not cover the domain.
  bool plan(const Comm& comm, std::uint64_t stored_elements) {
    std::vector<PlacedBox> saved;
    for (const SnapshotView* view : sources_) {
      Words words(view->manifest().arrays[name.table].rows * stored_row_words(*name.spec));
      read_into(*view, name.table, 0, std::as_writable_bytes(std::span(words)));
      const auto table = PatchTable::from_stored(*name.spec, std::move(words), stored_elements);
      std::ranges::copy(placed_boxes(field_, table), std::back_inserter(saved));
      if (table.size() == 0) continue;
      if (table.end() - table.offset(0) != view->manifest().arrays[name.array].rows)
        fail(ErrorCode::damaged, "its table does not fit its data");
      sources_by_end_.emplace(table.end(), view);
    }
    if (match_boxes(comm, field_, saved, cut_windows(), relay_).unsaved) return false;
    relay_.assign_readers();
    return true;
  }

  [[nodiscard]] std::uint64_t elements(std::size_t view) const {
    return (starts_[view + 1] - starts_[view]) * field_.lanes();
  }

  void fetch(const Comm& comm, std::size_t view, std::uint64_t offset, std::uint64_t length) {
    const std::uint64_t end =
        std::min(block_count(offset + length) * block_bytes, elements(view) * spec->row_bytes);
    if (length != 0) needed_from_ = byte_of(view) + (offset / block_bytes * block_bytes);
    while (comm.any(length != 0 && held_from_ + held_.size() < byte_of(view) + end)) {
      const std::uint64_t dropped =
          std::min<std::uint64_t>(needed_from_ - held_from_, held_.size());
      held_.erase(held_.begin(), held_.begin() + static_cast<std::ptrdiff_t>(dropped));
      held_from_ += dropped;
      held_.resize(std::min(byte_of(sources_.size()), (round_ + 1) * window_cells_ * cell_bytes_) -
                   held_from_);
      const auto target_of = [this](std::uint64_t patch) -> RelayTarget {
        const Target& target = targets_[patch & UINT32_MAX];
        return {&held_[target.offset - held_from_], target.shape.extents().data()};
      };
      relay_.run(target_of, false, round_++);
    }
  }

  [[nodiscard]] std::span<const std::byte> read(std::size_t view, std::uint64_t offset,
                                                std::size_t length) const {
    return std::span(held_).subspan(byte_of(view) + offset - held_from_, length);
  }

  void release() { held_ = std::vector<std::byte>(); }

  StoredName name;
  SpecPtr spec;
  bool keeps_boxes;  ///< They overlap, and each must get its own values back.

 private:
  struct Target {
    std::uint64_t offset;  // In this rank's bytes of the grid.
    Shape shape;
  };

  [[nodiscard]] std::uint64_t byte_of(std::size_t view) const {
    return (starts_[view] - starts_[0]) * cell_bytes_;
  }

  // The boxes that make up this rank's range, of which each round fills one window.
  std::vector<PlacedBox> cut_windows() {
    const std::uint64_t plane_cells = field_.domain().cells();
    const bool has_planes = field_.first_axis() != 0;
    std::vector<PlacedBox> wanted;
    for (std::uint64_t cell = starts_.front(); cell < starts_.back();) {
      const std::uint64_t round = (cell - starts_[0]) / window_cells_;
      const std::uint64_t plane = cell / plane_cells;
      const std::uint64_t end = std::min(
          {starts_.back(), starts_[0] + ((round + 1) * window_cells_), (plane + 1) * plane_cells});
      for (const Region& region : regions_of_run(field_.domain(), cell % plane_cells, end - cell)) {
        wanted.push_back(placed(field_, region, (round << Relay::round_shift) | targets_.size(),
                                has_planes ? plane : PlacedBox::all_planes));
        targets_.push_back({(cell - starts_[0]) * cell_bytes_, field_.patch_of(region).shape});
        cell += region.cells();
      }
    }
    return wanted;
  }

  void read_boxes(std::uint64_t first, std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const auto& [end, view] = *sources_by_end_.upper_bound(first);
      const std::uint64_t start = end - view->manifest().arrays[name.array].rows;
      const std::uint64_t count = std::min(end - first, bytes.size() / spec->row_bytes);
      read_into(*view, name.array, (first - start) * spec->row_bytes,
                bytes.first(count * spec->row_bytes));
      first += count;
      bytes = bytes.subspan(count * spec->row_bytes);
    }
  }

  const FieldSpec& field_;
  Views sources_;
  std::map<std::uint64_t, const SnapshotView*> sources_by_end_;
  std::uint64_t cell_bytes_;
  std::uint64_t window_cells_;
  Relay relay_;
  std::vector<std::uint64_t> starts_;  // Each view's first cell, counted through the planes.
  std::vector<Target> targets_;
  std::uint64_t round_ = 0;
  std::vector<std::byte> held_;
  std::uint64_t held_from_ = 0;
  std::uint64_t needed_from_ = 0;
};

class FieldGrids::View final : public SnapshotView {
 public:
  View(const SnapshotView& source, std::size_t number, std::span<const std::unique_ptr<Grid>> grids)
      : source_(source), number_(number), manifest_(source.manifest()) {
    for (const ArrayExtent& extent : manifest_.arrays) parts_.push_back({extent, parts_.size()});
    for (const auto& grid : grids) {
      if (!grid->keeps_boxes) parts_[grid->name.array].extent.rows = 0;
      parts_.push_back({{grid->spec, grid->elements(number)}, 0, grid.get()});
    }
    std::ranges::sort(
        parts_, {}, [](const Part& part) -> const std::string& { return part.extent.spec->name; });
    manifest_.arrays.clear();
    for (const Part& part : parts_) manifest_.arrays.push_back(part.extent);
  }

  [[nodiscard]] Grid* grid(std::size_t array) const { return parts_[array].grid; }

  const Manifest& manifest() const override { return manifest_; }
  bool needs_staging(std::size_t array) const override {
    return grid(array) == nullptr && source_.needs_staging(parts_[array].source);
  }
  std::span<const std::uint64_t> checksums(std::size_t array) const override {
    return grid(array) != nullptr ? std::span<const std::uint64_t>()
                                  : source_.checksums(parts_[array].source);
  }
  std::span<const std::byte> read(std::size_t array, std::uint64_t offset, std::size_t length,
                                  std::span<std::byte> staging) const override {
    return grid(array) != nullptr ? grid(array)->read(number_, offset, length)
                                  : source_.read(parts_[array].source, offset, length, staging);
  }

 private:
  struct Part {
    ArrayExtent extent;
    std::size_t source = 0;
    Grid* grid = nullptr;
  };

  const SnapshotView& source_;
  std::size_t number_;
  Manifest manifest_;
  std::vector<Part> parts_;
};

FieldGrids::FieldGrids() = default;
FieldGrids::~FieldGrids() = default;

void FieldGrids::add_to(const Comm& comm, Draft& draft) {
  Views& views = draft.order.views;
  if (!draft.header.has(feature::fields)) return;
  std::vector<SpecPtr> specs;
  Comm::Words rows(views.front()->manifest().arrays.size());
  for (const ArrayExtent& array : views.front()->manifest().arrays) specs.push_back(array.spec);
  for (const SnapshotView* view : views) {
    for (std::size_t array = 0; array < rows.size(); ++array)
      rows[array] += static_cast<std::int64_t>(view->manifest().arrays[array].rows);
  }
  comm.sum(rows);
  for (StoredName& name : stored_names(specs)) {
    const FieldPtr field = name.spec->field;
    const std::uint64_t elements = rows[name.array];
    if (!field || name.grid || elements / field->components() < field->domain().cells()) continue;
    auto grid = std::make_unique<Grid>(comm, draft, std::move(name), elements);
    if (blaming(grid->name.spec->name, [&] { return grid->plan(comm, elements); }))
      grids_.push_back(std::move(grid));
  }
  for (const SnapshotView*& view : views)
    view = views_.emplace_back(std::make_unique<View>(*view, views_.size(), grids_)).get();
}

bool FieldGrids::has(std::size_t array) const {
  return !views_.empty() && views_.front()->grid(array) != nullptr;
}

void FieldGrids::fetch(const Comm& comm, std::size_t view, std::size_t array, std::uint64_t offset,
                       std::uint64_t length) {
  Grid* const grid = views_.front()->grid(array);
  if (Grid* const former = std::exchange(fetched_, grid); former != nullptr && former != grid)
    former->release();
  blaming(grid->name.spec->name, [&] { grid->fetch(comm, view, offset, length); });
}

}  // namespace belay::detail
