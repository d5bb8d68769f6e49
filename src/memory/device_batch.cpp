#include "memory/device_batch.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/sum_access.hpp"
#include "device/batch_kernel.hpp"
#include "encode/block_pass.hpp"
#include "encode/range_check.hpp"
#include "memory/declared_sums.hpp"

namespace belay::detail {
namespace {

static_assert(batch_kernel::block_bytes == block_bytes && no_bad_element == nowhere &&
              std::tuple_size_v<SumWords> == SumAccess::word_count);

BatchPlace in_a_row(const std::byte* address) {
  return {reinterpret_cast<std::uintptr_t>(address)};
}

void grow(Buffer& buffer, BufferPool& pool, std::uint64_t bytes) {
  if (buffer.capacity() < bytes) buffer = pool.acquire(bytes + (bytes / 2));
}

template <class T>
std::span<const std::byte> bytes_in(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

}  // namespace

void DeviceBatch::clear() {
  jobs_.clear();
  checksum_places_.clear();
  checksum_shift_ = 0;
  compares_ = is_uploaded_ = false;
  bases_.assign(1, 0);
  totals_.clear();
  table_.clear();
  forms_.assign(1, {});
  checks_.assign(1, {});
  ranges_.clear();
  terms_.clear();
  picks_.clear();
  last_forms_ = {};
  last_checked_ = nullptr;
  first_picks_.clear();
}

BatchPlace DeviceBatch::place_of(const LivePatch& patch, std::size_t element_bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(patch.data);
  for (const auto& [extents, number] : last_forms_) {
    if (extents == patch.extents) return {address, 0, number};
  }
  PatchForm& form = forms_.emplace_back(PatchForm{element_bytes, 0, patch.dimensions});
  while (form.outer > 1 && patch.strides()[form.outer - 1] == form.run_bytes)
    form.run_bytes *= patch.extents[--form.outer];
  form.alignment_bits = form.run_bytes;
  for (std::uint32_t axis = 0; axis < form.outer; ++axis) {
    form.extents[axis] = patch.extents[axis];
    form.alignment_bits |= form.strides[axis] = patch.strides()[axis];
  }
  last_forms_ = {{{patch.extents, static_cast<std::uint32_t>(forms_.size() - 1)}, last_forms_[0]}};
  return {address, 0, last_forms_[0].second};
}

std::uint32_t DeviceBatch::checks_of(const PassJob& job) {
  if (std::exchange(last_checked_, job.spec) != job.spec) checks_by_plane_.clear();
  if (checks_by_plane_.size() <= job.plane) checks_by_plane_.resize(job.plane + 1);
  std::uint32_t& number = checks_by_plane_[job.plane];
  if (number != 0) return number;
  const ElementType& type = job.spec->type;
  const std::span<const Checks> checks = job.spec->checks_of(job.plane);

  BatchChecks made{0, static_cast<std::uint32_t>(ranges_.size())};
  for (const Checks& of_lane : checks) {
    const auto add_range = [&](const Field& field, std::uint64_t min, std::uint64_t max) {
      ranges_.push_back({min, max, made.element_bytes + static_cast<std::uint32_t>(field.offset),
                         static_cast<std::uint32_t>(field.count), field.scalar});
    };
    if (of_lane.enabled) for_each_range(type, of_lane, add_range);
    made.element_bytes += static_cast<std::uint32_t>(type.size());
  }
  made.ranges = static_cast<std::uint32_t>(ranges_.size()) - made.first_range;
  if (checks.size() == 1 && lane_range(type, checks[0]).lane != Lane::none)
    made.uniform = ranges_.back().scalar;
  checks_.push_back(made);
  return number = static_cast<std::uint32_t>(checks_.size() - 1);
}

std::uint32_t DeviceBatch::terms_of(const PassJob& job, const Summand& summand) {
  const Summand::Cells cells = summand.cells_of(job);
  BatchTerms terms{.weight = job.patch != nullptr ? job.patch->weight : 1,
                   .sum = static_cast<std::uint32_t>(std::ranges::find(totals_, summand.total) -
                                                     totals_.begin()),
                   .picks = static_cast<std::uint32_t>(summand.terms.weight_table.size()),
                   .lanes = static_cast<std::uint32_t>(cells.lanes),
                   .first_lane = static_cast<std::uint32_t>(cells.first_lane),
                   .end_lane = static_cast<std::uint32_t>(cells.end_lane),
                   .scalar = job.spec->type.scalar()};
  if (terms.sum == totals_.size()) totals_.push_back(summand.total);
  if (summand.weights_spec != nullptr) {
    const ElementType& type = summand.weights_spec->type;
    terms.weight_scalar = type.scalar();
    terms.weights_offset = cells.first * type.size();
    terms.weights = cells.weights != nullptr ? place_of(*cells.weights, type.size())
                                             : in_a_row(summand.weights);
  }
  auto known =
      std::ranges::find(first_picks_, &summand, [](const auto& pair) { return pair.first; });
  if (known == first_picks_.end()) {
    known = first_picks_.emplace(known, &summand, picks_.size());
    std::ranges::copy(summand.terms.weight_table, std::back_inserter(picks_));
  }
  terms.first_pick = known->second;
  terms_.push_back(terms);
  return static_cast<std::uint32_t>(terms_.size() - 1);
}

void DeviceBatch::add_entry(BatchJob entry) {
  entry.first_block = checksum_places_.size();
  table_.push_back(entry);
  checksum_places_.resize(entry.first_block + block_count(entry.bytes));
}

void DeviceBatch::add(const PassJob& job, std::uint32_t slab, const std::byte* slab_start) {
  const std::uint64_t first_block = checksum_places_.size();
  jobs_.push_back({job, first_block});
  compares_ = compares_ || job.expected != nullptr;
  BatchJob entry{
      job.gathers() ? place_of(*job.patch, job.spec->row_bytes) : in_a_row(job.source.data()),
      job.target != nullptr ? place_of(*job.target, job.spec->row_bytes)
                            : in_a_row(job.destination),
      job.patch_offset, job.source.size()};
  if (slab != 0) {
    if (bases_.size() <= slab) bases_.resize(slab + 1);
    move_slab(slab, slab_start);
    entry.destination = {entry.destination.address - bases_[slab], slab};
  }
  if (job.check) entry.checks = checks_of(job);
  // A team adds to one sum, so each further one reads the piece again.
  for (std::size_t at = 0; job.summands != nullptr && at < job.summands->size(); ++at) {
    const Summand& summand = (*job.summands)[at];
    if (!summand.takes_from(job)) continue;
    if (entry.terms != no_terms)
      add_entry(std::exchange(entry, {entry.source, {}, entry.offset, entry.bytes}));
    entry.terms = terms_of(job, summand);
  }
  add_entry(entry);
  for (std::uint64_t block = 0; job.checksums != nullptr && block < block_count(entry.bytes);
       ++block)
    checksum_places_[first_block + block] = reinterpret_cast<std::uintptr_t>(job.checksums + block);
}

// The sums and the bases come first, since only they change from one launch to the next.
void DeviceBatch::launch(DeviceContext& gpu, DeviceStream stream, bool is_applications) {
  const HashKeys keys = hash_keys();
  const std::array parts{bytes_in(bases_),  std::as_bytes(std::span<const HashKeys>(&keys, 1)),
                         bytes_in(table_),  bytes_in(forms_),
                         bytes_in(checks_), bytes_in(ranges_),
                         bytes_in(terms_),  bytes_in(picks_)};
  std::array<std::size_t, parts.size() + 1> starts{totals_.size() * sizeof(SumWords)};
  for (std::size_t part = 0; part < parts.size(); ++part)
    starts[part + 1] = starts[part] + parts[part].size();
  grow(findings_, gpu.pinned_pool(), checksum_places_.size() * sizeof(BlockFinding));
  grow(pinned_table_, gpu.pinned_pool(), starts.back());
  const std::size_t fresh = std::exchange(is_uploaded_, false) ? 1 : parts.size();
  std::fill_n(pinned_table_.data(), starts[0], std::byte{});
  for (std::size_t part = 0; part < fresh; ++part)
    std::ranges::copy(parts[part], pinned_table_.data() + starts[part]);

  // On a full GPU too, the kernel reads its table from the host, slowly.
  const bool uploads =
      is_applications && !attempt([&] { grow(device_table_, gpu.device_pool(), starts.back()); });
  std::byte* const base = uploads ? device_table_.data() : pinned_table_.data();
  if (uploads) gpu.device().copy(base, pinned_table_.data(), starts[fresh], stream);
  gpu.device().launch(
      Batch{reinterpret_cast<const HashKeys*>(base + starts[1]),
            reinterpret_cast<const BatchJob*>(base + starts[2]),
            reinterpret_cast<const std::uint64_t*>(base + starts[0]),
            reinterpret_cast<const PatchForm*>(base + starts[3]),
            reinterpret_cast<const BatchChecks*>(base + starts[4]),
            reinterpret_cast<const FieldRange*>(base + starts[5]),
            reinterpret_cast<const BatchTerms*>(base + starts[6]),
            reinterpret_cast<const double*>(base + starts[7]), reinterpret_cast<SumWords*>(base),
            reinterpret_cast<BlockFinding*>(findings_.data()),
            static_cast<std::uint32_t>(table_.size()), checksum_places_.size()},
      stream);
  if (uploads && starts[0] != 0) gpu.device().copy(pinned_table_.data(), base, starts[0], stream);
  is_uploaded_ = uploads;
}

void DeviceBatch::finish(std::vector<PassJob>& findings) {
  const auto* finding = reinterpret_cast<const BlockFinding*>(findings_.data());
  std::uint64_t first_bad = nowhere;
  for (const std::uintptr_t place : checksum_places_) {
    if (place != 0) *reinterpret_cast<std::uint64_t*>(place + checksum_shift_) = finding->checksum;
    first_bad = std::min(first_bad, finding++->first_bad_element);
  }
  for (std::size_t at = 0; at < totals_.size(); ++at) {
    ExactSum sum;
    std::ranges::copy(reinterpret_cast<const SumWords*>(pinned_table_.data())[at],
                      SumAccess::words(sum).begin());
    totals_[at]->add(sum);
  }
  if (first_bad != nowhere || compares_) report(findings);
}

void DeviceBatch::report(std::vector<PassJob>& findings) const {
  for (auto [job, first_block] : jobs_) {
    const auto* finding = reinterpret_cast<const BlockFinding*>(findings_.data()) + first_block;
    for (std::uint64_t block = 0; block < block_count(job.source.size()); ++block, ++finding) {
      job.first_bad_element = std::min(job.first_bad_element, finding->first_bad_element);
      if (job.expected != nullptr && job.expected[block] != finding->checksum) {
        job.first_damaged_block = std::min(job.first_damaged_block, block);
      }
    }
    if (job.first_bad_element != nowhere || job.first_damaged_block != nowhere)
      findings.push_back(job);
  }
}

}  // namespace belay::detail
