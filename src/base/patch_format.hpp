#pragma once

// Below the ring, the patches named NAME are two arrays with the flag `keyed`. NAME/data has their
// elements, one patch after another. NAME/table has a row of 64-bit words for each. A field that
// covers its domain may also have NAME/grid, with all its cells in their order. NAME/data is then
// empty, unless boxes overlap.

#include <optional>
#include <span>
#include <vector>

#include "base/array_spec.hpp"
#include "base/key_sort.hpp"
#include "belay/checkpoint.hpp"

namespace belay::detail {

using Words = std::vector<std::uint64_t>;

/// The words of a table's row.
namespace patch_row {
inline constexpr std::size_t key = 0;
inline constexpr std::size_t offset = 1;  ///< In elements.
inline constexpr std::size_t shape = 2;   ///< And one more for each further dimension.
}  // namespace patch_row

inline std::size_t patch_row_words(const ArraySpec& set) {
  return patch_row::shape + set.patches.dimensions;
}

/// The number of elements of the patch in a table's row. Throws if that is past the limit.
inline std::uint64_t elements_in(std::span<const std::uint64_t> row) {
  return Shape(row.subspan(patch_row::shape)).elements();
}

/// Rows of a table.
class PatchTable {
 public:
  explicit PatchTable(const ArraySpec& set, Words words = {})
      : row_words_(patch_row_words(set)), words_(std::move(words)) {}
  /// From rows as files have them. Throws ErrorCode::damaged unless each is a valid patch or box
  /// that follows the one before, within `elements`.
  static PatchTable from_stored(const ArraySpec& set, Words stored, std::uint64_t elements);

  [[nodiscard]] std::uint64_t size() const { return words_.size() / row_words_; }
  [[nodiscard]] const Words& words() const { return words_; }
  [[nodiscard]] std::span<const std::uint64_t> row(std::uint64_t at) const {
    return std::span(words_).subspan(at * row_words_, row_words_);
  }
  [[nodiscard]] std::uint64_t key(std::uint64_t at) const { return row(at)[patch_row::key]; }
  [[nodiscard]] std::uint64_t offset(std::uint64_t at) const { return row(at)[patch_row::offset]; }
  [[nodiscard]] std::span<const std::uint64_t> shape(std::uint64_t at) const {
    return row(at).subspan(patch_row::shape);
  }
  /// The offset after the last patch.
  [[nodiscard]] std::uint64_t end() const {
    return size() == 0 ? 0 : offset(size() - 1) + elements_in(row(size() - 1));
  }
  /// Its elements follow those of the last.
  void append(std::uint64_t key, std::span<const std::uint64_t> shape);
  /// The numbers of its rows, in the order of their keys.
  [[nodiscard]] std::vector<KeyedPlace> by_key() const;
  /// In that order, with offsets from 0.
  [[nodiscard]] PatchTable sorted() const;
  [[nodiscard]] std::vector<PatchInfo> patches() const;
  [[nodiscard]] std::vector<BoxInfo> boxes(const FieldSpec& field) const;
  bool operator==(const PatchTable&) const = default;

 private:
  std::size_t row_words_;
  Words words_;
};

/// In files, the origin of a box follows its shape, for those who do not decode the key.
std::size_t stored_row_words(const ArraySpec& set);
void store_row(const ArraySpec& set, std::span<const std::uint64_t> row,
               std::span<std::uint64_t> stored);

SpecPtr patch_data_spec(const ArraySpec& set);
SpecPtr patch_table_spec(const ArraySpec& set);
SpecPtr field_grid_spec(const ArraySpec& set);
bool is_field_grid(const ArraySpec& stored);

/// What a registry has under one name, and where its arrays are among the stored ones.
struct StoredName {
  SpecPtr spec;
  std::size_t array = 0;
  std::size_t table = 0;  ///< Only for patches.
  std::optional<std::size_t> grid{};

  /// Whether a field's cells are only in its grid.
  [[nodiscard]] bool is_only_grid(const Contents& contents) const {
    return grid && contents.arrays[array].rows == 0;
  }
  /// Those that the offsets in its table count. Throws ErrorCode::damaged for a grid of another
  /// size.
  [[nodiscard]] std::uint64_t elements(const Contents& contents) const;
};

/// Both lists are in the order of their names. Throws ErrorCode::damaged if keyed arrays do not
/// pair up.
std::vector<StoredName> stored_names(std::span<const SpecPtr> arrays);
/// Throws unless this is a field or, without `is_field`, a name of patches.
const StoredName& find_patches(std::span<const StoredName> names, std::string_view name,
                               bool is_field);

}  // namespace belay::detail
