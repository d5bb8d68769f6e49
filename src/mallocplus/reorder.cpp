#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "base/scalar_dispatch.hpp"
#include "mallocplus/entry_table.hpp"

namespace belay {
namespace {

using detail::at_array;
using detail::Buffer;
using detail::Entry;
using detail::fail;
using detail::Space;
using Order = std::span<const std::uint64_t>;

struct Change {
  Entry* entry;
  bool moves_rows;
  bool renumbers;
  Buffer result{};
};

// Where each old row goes. Throws unless `order` is a permutation.
void invert(Order order, std::span<std::uint64_t> inverse) {
  std::ranges::fill(inverse, UINT64_MAX);
  for (std::uint64_t row = 0; row < order.size(); ++row) {
    const std::uint64_t old_row = order[row];
    if (old_row >= order.size() || inverse[old_row] != UINT64_MAX) {
      fail(ErrorCode::invalid_argument, "the order is no permutation: entry {} is {}, which is {}",
           row, old_row, old_row >= order.size() ? "out of range" : "repeated");
    }
    inverse[old_row] = row;
  }
}

// A row size known at compile time turns the memcpy into one move.
template <class Size>
void gather_rows(const std::byte* from, std::byte* to, Size row_bytes, Order order) {
  for (const std::uint64_t old_row : order) {
    std::memcpy(to, from + (old_row * row_bytes), row_bytes);
    to += row_bytes;
  }
}

void gather(const std::byte* from, std::byte* to, std::size_t row_bytes, Order order) {
  if (row_bytes == 4) {
    gather_rows(from, to, std::integral_constant<std::size_t, 4>{}, order);
  } else if (row_bytes == 8) {
    gather_rows(from, to, std::integral_constant<std::size_t, 8>{}, order);
  } else {
    gather_rows(from, to, row_bytes, order);
  }
}

void renumber(Scalar scalar, std::span<std::byte> values, Order inverse) {
  detail::with_scalar(scalar, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      for (std::size_t at = 0; at < values.size(); at += sizeof(T)) {
        const T value = detail::load_scalar<T>(&values[at]);
        if (std::cmp_less(value, 0) || std::cmp_greater_equal(value, inverse.size())) continue;
        detail::store_scalar(&values[at], static_cast<T>(inverse[static_cast<std::size_t>(value)]));
      }
    }
  });
}

// The order and its inverse, with copies on the device once an array there needs them.
class Permutation {
 public:
  Permutation(detail::Spaces& spaces, Order order)
      : spaces_(&spaces), order_(order), inverse_(spaces.host_pool().acquire(order.size_bytes())) {
    invert(order, inverse());
  }

  void move_rows(const Entry& entry, std::byte* to) {
    const std::uint64_t row_bytes = entry.spec->row_bytes;
    if (entry.space() == Space::host) {
      gather(entry.data(), to, row_bytes, order_);
    } else {
      launch(detail::Gather{entry.data(), to, uploaded(order_, device_order_), order_.size(),
                            row_bytes});
    }
  }

  void renumber_values(const Entry& entry, std::span<std::byte> values) {
    const ElementType& type = entry.spec->type;
    const bool fits = detail::with_scalar(type.scalar(), [&]<class T>(T) {
      return static_cast<double>(order_.size()) <= std::ldexp(1.0, std::numeric_limits<T>::digits);
    });
    if (!fits)
      fail(ErrorCode::limit_exceeded, "{} cannot number {} rows", to_string(type), order_.size());
    if (entry.space() == Space::host) {
      renumber(type.scalar(), values, inverse());
    } else {
      launch(detail::Renumber{values.data(), values.size() / type.size(), type.scalar(),
                              uploaded(inverse(), device_inverse_), order_.size()});
    }
  }

 private:
  [[nodiscard]] std::span<std::uint64_t> inverse() const {
    return {reinterpret_cast<std::uint64_t*>(inverse_.data()), order_.size()};
  }

  const std::uint64_t* uploaded(Order rows, Buffer& copy) {
    if (!copy) {
      copy = spaces_->pool(Space::device).acquire(rows.size_bytes());
      spaces_->copy({std::as_bytes(rows)}, copy.data(), Space::device);
    }
    return reinterpret_cast<const std::uint64_t*>(copy.data());
  }

  template <class Task>
  void launch(const Task& task) {
    spaces_->gpu()->device().launch(task, spaces_->gpu()->stream());
  }

  detail::Spaces* spaces_;
  Order order_;
  Buffer inverse_;
  Buffer device_order_;
  Buffer device_inverse_;
};

// All results are built aside first, so that a failure changes nothing.
void apply(detail::Spaces& spaces, std::span<Change> changes, Order order) {
  for (const Change& change : changes) {
    if (!change.moves_rows || change.entry->rows() == order.size()) continue;
    fail(ErrorCode::size_mismatch, at_array(change.entry->spec->name),
         "it has {} rows, but the order has {}", change.entry->rows(), order.size());
  }
  Permutation permutation(spaces, order);
  for (Change& change : changes) {
    Entry& entry = *change.entry;
    detail::blaming(entry.spec->name, [&] {
      const auto old = entry.bytes(0, entry.rows() + entry.ghost_rows);
      change.result = entry.acquire(old.size());
      const std::size_t moved = change.moves_rows ? entry.saved_bytes().size() : 0;
      if (change.moves_rows) permutation.move_rows(entry, change.result.data());
      spaces.copy({old.subspan(moved), entry.space()}, change.result.data() + moved, entry.space());
      if (change.renumbers) permutation.renumber_values(entry, {change.result.data(), old.size()});
    });
  }
  for (Change& change : changes) {
    Entry& entry = *change.entry;
    if (entry.is_owned()) {
      entry.owned().buffer = std::move(change.result);
    } else {
      const auto target = entry.bytes(0, entry.rows() + entry.ghost_rows);
      spaces.copy({{change.result.data(), target.size()}, entry.space()}, target.data(),
                  entry.space());
    }
  }
}

const std::string& numbered_layout(const Entry& entry) {
  const ArrayOptions& options = entry.spec->options;
  return options.indexes.empty() ? options.layout : options.indexes;
}

}  // namespace

void Registry::reorder(const AnyArray& array, Order order) {
  Entry& entry = *detail::Access::entry(array, *table_);
  Change change{
      &entry, true,
      entry.spec->has(local_index) && numbered_layout(entry) == entry.spec->options.layout};
  apply(table_->spaces(), {&change, 1}, order);
}

void Registry::reorder_all(const Selection& selection, Order order) {
  std::set<std::string_view> layouts;
  for (const auto& [name, entry] : table_->entries(prefix_)) {
    if (detail::is_selected(*entry, selection)) layouts.insert(entry->spec->options.layout);
  }
  std::vector<Change> changes;
  for (const auto& [name, entry] : table_->entries()) {
    const bool selected = name.starts_with(prefix_) && detail::is_selected(*entry, selection);
    const std::string& numbered = numbered_layout(*entry);
    const bool renumbers =
        entry->spec->has(local_index) && (numbered.empty() ? selected : layouts.contains(numbered));
    if (selected || renumbers) changes.push_back({entry.get(), selected, renumbers});
  }
  apply(table_->spaces(), changes, order);
}

}  // namespace belay
