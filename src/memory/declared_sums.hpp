#pragma once

#include <deque>
#include <map>
#include <optional>

#include "belay/exact_sum.hpp"
#include "belay/verdict.hpp"
#include "mallocplus/entry_table.hpp"
#include "memory/pass_job.hpp"

namespace belay::detail {

/// The terms that one name gives to one sum.
struct Summand {
  SumTerms terms;
  ExactSum* total = nullptr;

  // As they were found for this pass.
  std::optional<std::size_t> component{};
  const ArraySpec* weights_spec = nullptr;
  const std::byte* weights = nullptr;
  LivePatches weight_patches{};

  [[nodiscard]] bool takes_from(const PassJob& job) const {
    return !component || job.spec->field->options().interleaved || *component == job.plane;
  }
  /// Whether it takes all of the job's bytes as doubles, with at most the patch's weight.
  [[nodiscard]] bool is_plain(const PassJob& job) const {
    return job.spec->type.scalar() == Scalar::float64 && weights_spec == nullptr &&
           (!component || job.spec->field->lanes() == 1);
  }
  /// Where a job's terms and their weights are.
  struct Cells {
    std::size_t lanes;
    std::size_t first_lane;
    std::size_t end_lane;
    std::uint64_t first;       ///< The job's first cell, counted in its patch.
    const LivePatch* weights;  ///< Null for an array.
  };
  [[nodiscard]] Cells cells_of(const PassJob& job) const;
  /// Adds the terms of any other. `block` holds the job's bytes from `offset` on.
  void add(const PassJob& job, std::uint64_t offset, std::span<const std::byte> block,
           ExactSum& sum) const;
};

/// The sums that a pass takes as it reads the state.
class DeclaredSums {
 public:
  /// Throws for terms that cannot be added. Returns this rank's share, which each pass renews.
  ExactSum& declare(const EntryTable& table, std::vector<SumTerms> terms);

  [[nodiscard]] std::deque<ExactSum>& totals() { return totals_; }
  /// Null if it is in no sum. Throws if its weights do not fit it. For patches, list them first.
  [[nodiscard]] const std::vector<Summand>* prepare(Entry& entry);
  [[nodiscard]] bool has(const Entry& entry) const { return by_name_.contains(entry.spec->name); }

 private:
  std::deque<ExactSum> totals_;
  std::map<std::string, std::vector<Summand>, std::less<>> by_name_;
};

}  // namespace belay::detail
