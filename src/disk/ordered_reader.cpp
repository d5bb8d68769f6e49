#include "disk/ordered_reader.hpp"

#include <cstring>
#include <queue>

#include "boxes/box_tree.hpp"
#include "disk/byte_order.hpp"

namespace belay::detail {
namespace {

using Run = OrderedReader::Run;

// A block of a field's file is read again for each batch that takes rows from it.
constexpr std::uint64_t batch_bytes = std::uint64_t{2} << 20;
constexpr std::uint64_t field_batch_bytes = std::uint64_t{16} << 20;
constexpr std::size_t batch_runs = std::size_t{1} << 17;

OrderedReader::Runs numbered_runs(std::uint64_t count, std::function<Run(std::uint64_t)> run_at) {
  return [count, run_at = std::move(run_at), next = std::uint64_t{0}]() mutable {
    return next < count ? std::optional(run_at(next++)) : std::nullopt;
  };
}

/// Merges the rows of a field's boxes by their places in the domain, plane after plane.
class FieldRows {
 public:
  FieldRows(const ArraySpec& set, PatchTable table)
      : field_(set.field),
        cell_bytes_(set.row_bytes * field_->lanes()),
        element_bytes_(set.row_bytes),
        table_(std::move(table)) {
    for (const auto& [key, at] : table_.by_key()) parts_.push_back({box(at), at});
    const BoxTree tree = without_overlaps(std::move(parts_));
    cells_ = tree.cells();
    parts_ = tree.parts();
    std::ranges::sort(parts_, {}, [](const BoxPart& part) { return part.region.low; });
  }

  [[nodiscard]] std::uint64_t bytes() const { return cells_ * cell_bytes_ * field_->planes(); }

  std::optional<Run> operator()() {
    if (open_.empty() && unopened_ == parts_.size()) {
      if (parts_.empty() || plane_ + 1 == field_->planes()) return std::nullopt;
      ++plane_;
      unopened_ = 0;
    }
    if (unopened_ < parts_.size() &&
        (open_.empty() || parts_[unopened_].region.low < open_.top().cell)) {
      open_.push({parts_[unopened_].region.low, unopened_, box(parts_[unopened_].box)});
      ++unopened_;
    }
    Cursor cursor = open_.top();
    open_.pop();
    const BoxPart& part = parts_[cursor.part];
    const std::size_t last_axis = field_->dimensions() - 1;
    const std::uint64_t cells_before =
        (plane_ * cursor.box.cells()) + cursor.box.place_of(cursor.cell);
    const Run run{plane_, field_->domain().place_of(cursor.cell),
                  (table_.offset(part.box) * element_bytes_) + (cells_before * cell_bytes_),
                  part.region.extent(last_axis) * cell_bytes_};
    if (advance(cursor.cell, part.region, last_axis)) open_.push(cursor);
    return run;
  }

 private:
  struct Cursor {
    Coordinates cell;
    std::size_t part;
    Region box;
    bool operator<(const Cursor& other) const { return cell > other.cell; }
  };

  [[nodiscard]] Region box(std::uint64_t at) const {
    return field_->box_of(table_.key(at), table_.shape(at));
  }

  FieldPtr field_;
  std::uint64_t cell_bytes_;
  std::uint64_t element_bytes_;
  PatchTable table_;
  std::vector<BoxPart> parts_;
  std::uint64_t cells_ = 0;
  std::priority_queue<Cursor> open_;
  std::size_t unopened_ = 0;
  std::uint64_t plane_ = 0;
};

}  // namespace

OrderedReader::OrderedReader(CheckpointFile& file, std::size_t array)
    : file_(file),
      array_(array),
      unit_bytes_(file.spec(array)->type.size()),
      bytes_(file.contents().arrays[array].rows * file.spec(array)->row_bytes),
      runs_(numbered_runs(
          1, [bytes = bytes_](std::uint64_t /*number*/) { return Run{.bytes = bytes}; })) {
  if (!file.spec(array)->has(keyed)) return;
  follow_patches(*std::ranges::find_if(file.names(), [&](const StoredName& name) {
    return name.spec->has(keyed) &&
           (name.array == array || name.table == array || name.grid == array);
  }));
}

void OrderedReader::follow_patches(const StoredName& name) {
  const ArraySpec& set = *name.spec;
  if (array_ == name.table) {
    const PatchTable sorted = file_.read_table(name).sorted();
    const std::size_t words = stored_row_words(set);
    table_.resize(sorted.size() * words);
    for (std::uint64_t at = 0; at < sorted.size(); ++at)
      store_row(set, sorted.row(at), std::span(table_).subspan(at * words));
    runs_ = numbered_runs(sorted.size(), [this, words](std::uint64_t at) {
      return Run{table_[at * words], 0, at * unit_bytes_, unit_bytes_};
    });
    return;
  }
  if (!set.field) {
    const auto table = std::make_shared<const PatchTable>(file_.read_table(name));
    runs_ = numbered_runs(table->size(), [table, order = table->by_key(),
                                          size = unit_bytes_](std::uint64_t number) {
      const std::uint64_t at = order[number].place;
      return Run{table->key(at), 0, table->offset(at) * size, elements_in(table->row(at)) * size};
    });
    return;
  }
  unit_bytes_ *= set.field->lanes();
  if (name.grid) {
    std::ignore = name.elements(file_.contents());
    array_ = *name.grid;
    const std::uint64_t plane_bytes = set.field->domain().cells() * unit_bytes_;
    bytes_ = plane_bytes * set.field->planes();
    runs_ = numbered_runs(set.field->planes(), [=](std::uint64_t plane) {
      return Run{plane, 0, plane * plane_bytes, plane_bytes};
    });
    return;
  }
  FieldRows rows(set, file_.read_table(name));
  bytes_ = rows.bytes();
  runs_ = std::move(rows);
}

void OrderedReader::read_batch() {
  batch_.clear();
  starts_.clear();
  next_ = 0;
  const std::uint64_t room =
      (file_.spec(array_)->field ? field_batch_bytes : batch_bytes) / unit_bytes_ * unit_bytes_;
  std::uint64_t used = 0;
  std::vector<KeyedPlace> order;
  while (used < room && batch_.size() < batch_runs) {
    if (!rest_ || rest_->bytes == 0) {
      if (!(rest_ = runs_())) break;
      continue;
    }
    const std::uint64_t bytes = std::min(rest_->bytes, room - used);
    order.push_back({rest_->offset, batch_.size()});
    batch_.push_back({rest_->part, rest_->place, rest_->offset, bytes});
    starts_.push_back(std::exchange(used, used + bytes));
    rest_ = {rest_->part, rest_->place + (bytes / unit_bytes_), rest_->offset + bytes,
             rest_->bytes - bytes};
  }
  buffer_.resize(used);
  std::vector<KeyedPlace> spare;
  sort_by_key(order, spare);
  for (const auto& [offset, at] : order) {
    const auto bytes = std::span(buffer_).subspan(starts_[at], batch_[at].bytes);
    if (table_.empty()) {
      file_.read_bytes(array_, offset, bytes);
    } else {
      std::memcpy(bytes.data(), &std::as_bytes(std::span(table_))[offset], bytes.size());
    }
  }
}

Stretch OrderedReader::next(std::endian order) {
  if (has_ended_batch()) {
    try {
      read_batch();
    } catch (...) {
      batch_.clear();
      runs_ = [error = std::current_exception()]() -> std::optional<Run> {
        std::rethrow_exception(error);
      };
      rest_.reset();
      throw;
    }
  }
  if (batch_.empty()) return {};
  const auto bytes = std::span(buffer_).subspan(starts_[next_], batch_[next_].bytes);
  if (order != std::endian::native) swap_byte_order(file_.spec(array_)->type, bytes);
  const Run& run = batch_[next_++];
  return {run.part, run.place, bytes};
}

}  // namespace belay::detail
