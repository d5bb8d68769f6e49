#include "service/replay.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "base/scalar_dispatch.hpp"
#include "encode/block_pass.hpp"
#include "memory/restore.hpp"
#include "restore/open_checkpoint.hpp"
#include "service/judge.hpp"

namespace belay::detail {
namespace {

/// One array of one of the two results.
class Result {
 public:
  Result(const Snapshot& view, std::size_t array) : view_(&view), array_(array) {}

  [[nodiscard]] const ArrayExtent& extent() const { return view_->manifest().arrays[array_]; }
  [[nodiscard]] const SavedPatches* patches() const { return view_->data(array_).patches.get(); }
  /// Good until the next call.
  std::span<const std::byte> read(std::uint64_t offset, std::size_t length) {
    const std::size_t lead = offset % block_bytes;
    if (view_->needs_staging(array_)) staging_.resize(lead + length);
    return view_->read(array_, offset - lead, lead + length, staging_).subspan(lead);
  }

 private:
  const Snapshot* view_;
  std::size_t array_;
  std::vector<std::byte> staging_;
};

std::string number_at(Scalar scalar, const std::byte* bytes) {
  return with_scalar(scalar, [&]<class T>(T) { return fmt::format("{}", +load_scalar<T>(bytes)); });
}

// How two elements differ, or nothing if they do so only in their padding.
std::optional<std::string> compare_elements(const ElementType& type, const std::byte* first,
                                            const std::byte* second) {
  const Field whole{.scalar = type.scalar(), .count = type.size() / size_of(type.scalar())};
  for (const Field& field : type.fields().empty() ? std::span(&whole, 1) : type.fields()) {
    const std::size_t size = size_of(field.scalar);
    for (std::size_t number = 0; number < field.count; ++number) {
      const std::size_t at = field.offset + (number * size);
      if (std::memcmp(first + at, second + at, size) == 0) continue;
      std::string part = field.name.empty() ? "" : "." + field.name;
      if (field.count > 1) {
        part += part.empty() ? fmt::format(", byte {},", number) : fmt::format("[{}]", number);
      }
      return fmt::format("{} was {} after the step, and {} after its replay", part,
                         number_at(field.scalar, first + at), number_at(field.scalar, second + at));
    }
  }
  return std::nullopt;
}

Fault replay_fault(const std::string& array, std::optional<std::uint64_t> index, std::string why,
                   std::optional<std::uint64_t> key = {}) {
  return {.kind = Fault::Kind::replay_differs,
          .array = array,
          .index = index,
          .reason = std::move(why),
          .key = key};
}

std::optional<Fault> compare_tables(const ArraySpec& spec, const SavedPatches& first,
                                    const SavedPatches& second) {
  std::uint64_t at = 0;
  while (at < first.size() && at < second.size() && first.info(at) == second.info(at)) ++at;
  if (at == first.size() && at == second.size()) return std::nullopt;
  const auto info_at = [&](const SavedPatches& patches) {
    return at < patches.size() ? patches.info(at) : PatchInfo{UINT64_MAX};
  };
  const std::uint64_t key = std::min(info_at(first).key, info_at(second).key);
  const auto shape_in = [&](const SavedPatches& patches) {
    return at < patches.size() && info_at(patches).key == key ? to_string(info_at(patches).shape)
                                                              : "absent";
  };
  return replay_fault(
      spec.name, std::nullopt,
      fmt::format("{}[{}] was {} after the step, and {} after its replay", spec.name,
                  spec.patch_name(key), shape_in(first), shape_in(second)),
      spec.field ? std::nullopt : std::optional(key));
}

Fault element_fault(const Result& result, std::uint64_t index, std::string_view how) {
  const ArraySpec& spec = *result.extent().spec;
  if (spec.is_stream) {
    return replay_fault(spec.name, index,
                        fmt::format("byte {} of the stream {}{}", index, spec.name, how));
  }
  std::optional<PatchInfo> patch;
  if (const SavedPatches* patches = result.patches()) {
    const std::uint64_t at = patches->patch_with(index);
    patch = patches->info(at);
    index -= patches->row(at)[patch_row::offset];
  }
  Fault fault = fault_at(spec, index, patch);
  fault.kind = Fault::Kind::replay_differs;
  fault.reason += how;
  return fault;
}

std::optional<Fault> compare_arrays(Result first, Result second) {
  const ArraySpec& spec = *first.extent().spec;
  if (const ArraySpec& other = *second.extent().spec; !spec.stores_like(other)) {
    return replay_fault(spec.name, std::nullopt,
                        fmt::format("{} was {} after the step, and {} after its replay", spec.name,
                                    spec.describe(), other.describe()));
  }
  if (first.patches() != nullptr) {
    if (auto fault = compare_tables(spec, *first.patches(), *second.patches())) return fault;
  }
  const std::size_t size = spec.type.size();
  const std::uint64_t common = std::min(first.extent().bytes(), second.extent().bytes());
  const std::uint64_t stride = std::max<std::uint64_t>(block_bytes / size, 1) * size;
  for (std::uint64_t offset = 0; offset < common; offset += stride) {
    const std::size_t length = std::min(stride, common - offset);
    const std::byte* const one = first.read(offset, length).data();
    const std::byte* const two = second.read(offset, length).data();
    if (one == two || std::memcmp(one, two, length) == 0) continue;
    for (std::size_t at = 0; at < length; at += size) {
      const auto how = compare_elements(spec.type, one + at, two + at);
      if (how) return element_fault(first, (offset + at) / size, *how);
    }
  }
  if (first.extent().rows == second.extent().rows) return std::nullopt;
  return replay_fault(
      spec.name, common / size,
      fmt::format("{} had {} {} after the step, and {} after its replay", spec.name,
                  first.extent().rows, spec.is_stream ? "bytes" : "rows", second.extent().rows));
}

// Bit for bit, padding aside. Names the first in the order of the arrays' names.
std::optional<Fault> replay_difference(const Snapshot& first, const Snapshot& second) {
  std::map<std::string, std::pair<std::optional<Result>, std::optional<Result>>> results;
  for (std::size_t array = 0; const ArrayExtent& extent : first.manifest().arrays) {
    results[extent.spec->name].first.emplace(first, array++);
  }
  for (std::size_t array = 0; const ArrayExtent& extent : second.manifest().arrays) {
    results[extent.spec->name].second.emplace(second, array++);
  }

  std::optional<Fault> found;
  std::size_t others = 0;
  for (const auto& [name, both] : results) {
    std::optional<Fault> fault =
        both.first && both.second
            ? compare_arrays(*both.first, *both.second)
            : replay_fault(name, std::nullopt,
                           fmt::format("{} exists only after {}", name,
                                       both.first ? "the step, not its replay" : "the replay"));
    if (fault && found) ++others;
    if (!found) found = std::move(fault);
  }
  if (others > 0)
    found->reason += fmt::format("; {} more differ{}", others, others == 1 ? "s" : "");
  return found;
}

}  // namespace

// Its snapshots are its own and stay on the host, outside the rings and the budgets.
std::optional<Fault> replay_step(Job& job, const std::function<void()>& step,
                                 const std::function<void()>& rebuild) {
  const Comm& comm = job.comm;
  EntryTable& table = *job.table;
  const Budget unlimited(table.spaces());
  const auto take = [&](Snapshot& snapshot, bool after_step) {
    if (after_step) comm.agree([&] { call_application(step); });
    comm.agree([&] {
      if (job.before_capture) call_application(job.before_capture);
      job.require_valid_state();
      std::ignore = capture_entries(job.pass, table.restart_entries(),
                                    {.budget = unlimited,
                                     .checksums = job.options.memory.checksums,
                                     .device_room = 0,
                                     .takes_loans = !after_step},
                                    snapshot);
    });
  };
  const double since = job.now();
  Snapshot first;
  {
    Snapshot before;
    take(before, false);
    take(first, true);
    std::optional<StateChange> change;
    comm.agree([&] { change = prepare_rollback(job.pass, table, before, {.as_restart = true}); });
    commit_everywhere(comm, table, *change, job.pass, job.on_rollback);
  }
  if (rebuild) comm.agree([&] { call_application(rebuild); });
  Snapshot second;
  take(second, true);
  std::optional<Fault> fault = replay_difference(first, second);
  if (const auto rank = comm.first_rank(fault.has_value())) fault = share_fault(comm, *rank, fault);
  job.trace.span("replay check", since, job.now(),
                 {.step = job.lineage.step() + 1, .note = fault ? fault->reason : ""});
  return fault;
}

}  // namespace belay::detail
