#include "service/bad_cells.hpp"

#include "comm/exchange.hpp"
#include "comm/message.hpp"
#include "encode/range_check.hpp"
#include "memory/capture.hpp"

namespace belay::detail {
namespace {

struct Finding {
  std::uint64_t count = 0;
  /// The lowest and the highest index in each of a field's dimensions.
  CellIndex first{};
  CellIndex last{};

  void add(const Finding& other) {
    if (std::exchange(count, count + other.count) == 0) {
      *this = other;
      return;
    }
    std::array<std::int64_t, limits::field_dimensions> low{};
    std::array<std::int64_t, limits::field_dimensions> high{};
    for (std::size_t at = 0; at < first.dimensions(); ++at) {
      low[at] = std::min(first[at], other.first[at]);
      high[at] = std::max(last[at], other.last[at]);
    }
    first = CellIndex(std::span(low).first(first.dimensions()));
    last = CellIndex(std::span(high).first(last.dimensions()));
  }
};

/// Goes through the one array of a snapshot.
class Survey {
 public:
  explicit Survey(const Snapshot& snapshot)
      : snapshot_(snapshot),
        spec_(*snapshot.manifest().arrays[0].spec),
        lanes_(spec_.field ? spec_.field->lanes() : 1),
        cell_bytes_(spec_.type.size() * lanes_) {}

  Finding run() {
    if (!spec_.field) {
      look_at(0, snapshot_.manifest().arrays[0].bytes() / cell_bytes_,
              [](std::uint64_t /*cell*/) {});
      return {count_};
    }
    const FieldSpec& field = *spec_.field;
    const SavedPatches& boxes = *snapshot_.data(0).patches;
    std::optional<Region> bounds;
    for (std::uint64_t at = 0; at < boxes.size(); ++at) {
      const auto row = boxes.row(at);
      const Region box = field.box_of(row[patch_row::key], row.subspan(patch_row::shape));
      Coordinates cell = box.low;
      std::uint64_t next = 0;
      look_at(row[patch_row::offset] * spec_.row_bytes, box.cells(), [&](std::uint64_t place) {
        if (std::exchange(next, place + 1) != place) cell = box.cell_at(place);
        if (!bounds) bounds = region_between(cell, cell);
        bounds->include(region_between(cell, cell));
        advance(cell, box);
      });
    }
    return bounds ? Finding{count_, field.index_of(bounds->low), field.index_of(bounds->last())}
                  : Finding{};
  }

 private:
  template <class OnBad>
  void look_at(std::uint64_t offset, std::uint64_t cells, OnBad&& on_bad) {
    const std::uint64_t most = std::max<std::uint64_t>(block_bytes / cell_bytes_, 1);
    for (std::uint64_t first = 0; first < cells; first += most) {
      marks_.assign(std::min(most, cells - first), 0);
      staging_.resize(marks_.size() * cell_bytes_);
      for (std::size_t plane = 0; plane < (spec_.field ? spec_.field->planes() : 1); ++plane) {
        const auto bytes = snapshot_.read(0, offset + (((plane * cells) + first) * cell_bytes_),
                                          staging_.size(), staging_);
        mark_bad_cells(
            spec_.type,
            spec_.field ? spec_.field->checks().subspan(plane, lanes_) : spec_.checks_of(0),
            bytes.data(), marks_);
      }
      for (std::size_t at = 0; at < marks_.size(); ++at) {
        count_ += marks_[at];
        if (marks_[at] != 0) on_bad(first + at);
      }
    }
  }

  const Snapshot& snapshot_;
  const ArraySpec& spec_;
  std::size_t lanes_;
  std::size_t cell_bytes_;
  std::uint64_t count_ = 0;
  std::vector<std::uint8_t> marks_;
  std::vector<std::byte> staging_;
};

std::string survey_own(Job& job, std::span<Entry* const> entries) {
  MessageWriter found;
  const Budget unlimited(job.table->spaces());
  for (Entry* const& entry : entries) {
    if (!check_entries(job.pass, {&entry, 1})) continue;
    Snapshot snapshot;
    std::ignore =
        capture_entries(job.pass, {&entry, 1},
                        {.budget = unlimited, .checksums = false, .borrows = true}, snapshot);
    found.put_text(entry->spec->name).put(Survey(snapshot).run()).put(entry->spec->has(replicated));
  }
  return found.bytes();
}

}  // namespace

void add_bad_cells(Job& job, std::span<Entry* const> entries, Fault& fault) {
  std::vector<Letter> mine;
  if (std::string found = survey_own(job, entries); !found.empty())
    mine.push_back({0, std::move(found)});
  std::map<std::string, Finding> findings;
  for (Letter& letter : deliver_letters(job.comm, std::move(mine))) {
    for (MessageReader in(std::move(letter.text)); !in.done();) {
      Finding& finding = findings[in.get_text()];
      const auto its = in.get<Finding>();
      const bool is_replicated = in.get<bool>();
      if (!is_replicated || finding.count == 0) finding.add(its);
    }
  }
  MessageWriter out;
  for (const auto& [name, finding] : findings) out.put_text(name).put(finding);

  for (MessageReader in(job.comm.broadcast(out.bytes(), 0)); !in.done();) {
    std::string name = in.get_text();
    const auto [count, first, last] = in.get<Finding>();
    fault.bad_cells.push_back({std::move(name), count, first, last});
  }
  if (fault.cell.dimensions() == 0) return;
  constexpr std::size_t most_told = 4;
  std::size_t told = 0;
  for (const auto& [name, count, first, last] : fault.bad_cells) {
    if (count == 1 && fault.bad_cells.size() == 1) return;
    if (told++ == most_told) {
      fault.reason +=
          fmt::format("; and {} more names are bad", fault.bad_cells.size() - most_told);
      return;
    }
    const bool is_field = first.dimensions() != 0;
    fault.reason += fmt::format("; {} has {} bad {}{}", name, count, is_field ? "cell" : "element",
                                count == 1 ? "" : "s");
    if (is_field) fault.reason += fmt::format(" from {} to {}", to_string(first), to_string(last));
  }
}

}  // namespace belay::detail
