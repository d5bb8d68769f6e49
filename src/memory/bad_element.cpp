#include "memory/bad_element.hpp"

#include <fmt/core.h>

#include "encode/range_check.hpp"
#include "mallocplus/device_context.hpp"
#include "memory/patch_jobs.hpp"

namespace belay::detail {

Fault fault_at(const ArraySpec& spec, std::uint64_t index, const std::optional<PatchInfo>& patch) {
  Fault fault{.array = spec.name, .reason = spec.name};
  if (!spec.field) {
    fault.index = index;
    if (patch) fault.key = patch->key;
    if (patch) fault.reason += fmt::format("[patch {}]", patch->key);
    fault.reason += fmt::format("[{}]", index);
    return fault;
  }
  const FieldSpec& field = *spec.field;
  fault.level = field.options().level;
  const Region box = field.box_of(patch->key, patch->shape.extents());
  fault.cell = field.index_of(box.cell_at(index / field.lanes() % box.cells()));
  fault.component = field.component_name(field.options().interleaved ? index % field.lanes()
                                                                     : index / box.cells());
  if (!fault.component.empty()) fault.reason += "." + fault.component;
  fault.reason += " at cell " + to_string(fault.cell);
  if (field.options().level != 0)
    fault.reason += fmt::format(" of level {}", field.options().level);
  return fault;
}

Fault fault_found_by(const PassJob& job) {
  const ArraySpec& spec = *job.spec;
  const std::span<const Checks> checks = spec.checks_of(job.plane);
  std::vector<std::byte> element(spec.type.size());
  std::uint64_t index = job.first_bad_element * checks.size();
  for (std::size_t lane = 0;; ++lane, ++index) {
    const std::byte* const address =
        job.patch != nullptr ? address_in_patch(job, index) : &job.source[index * element.size()];
    if (job.gpu != nullptr) {
      job.gpu->download(address, element);
    } else {
      std::copy_n(address, element.size(), element.begin());
    }
    if (lane + 1 < checks.size() && !first_bad_cell(spec.type, checks.subspan(lane, 1), element))
      continue;

    std::optional<PatchInfo> patch;
    if (job.patch != nullptr) patch = {job.patch->key, Shape(job.patch->shape())};
    Fault fault = fault_at(spec, (job.patch_offset / element.size()) + index, patch);
    const BadNumber bad = describe_out_of_range(spec.type, checks[lane], element.data());
    fault.reason += " " + bad.problem;
    fault.value = bad.value;
    return fault;
  }
}

}  // namespace belay::detail
