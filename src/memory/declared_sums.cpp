#include "memory/declared_sums.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/scalar_dispatch.hpp"
#include "memory/patch_jobs.hpp"

namespace belay::detail {
namespace {

constexpr std::size_t terms_at_once = 1024;

void require_numbers(const ArraySpec& spec) {
  if (spec.type.scalar() != Scalar::byte) return;
  fail(ErrorCode::type_mismatch, at_array(spec.name), "a declared sum takes only plain numbers");
}

std::size_t component_named(const ArraySpec& spec, const std::string& name) {
  for (std::size_t at = 0; spec.field && at < spec.field->components(); ++at) {
    if (spec.field->component_name(at) == name) return at;
  }
  fail(ErrorCode::unknown_name, at_array(spec.name), "it has no component '{}'", name);
}

// Names may be registered anew at any time, so this is done for every pass.
void resolve(Summand& summand, const EntryTable& table, const ArraySpec& spec) {
  const SumTerms& terms = summand.terms;
  require_numbers(spec);
  if (spec.has(scratch) || spec.has(replicated)) {
    fail(ErrorCode::invalid_argument, at_array(spec.name),
         "a declared sum takes neither scratch nor replicated data");
  }
  if (!terms.component.empty()) summand.component = component_named(spec, terms.component);
  if (terms.weights.empty()) {
    if (spec.field && spec.field->has_nodes()) {
      fail(ErrorCode::invalid_argument, at_array(spec.name),
           "boxes share nodes, so its sum needs weights that count each node once");
    }
    if (terms.weight_table.empty()) return;
    fail(ErrorCode::invalid_argument, at_array(spec.name),
         "a table of weights needs integers that pick from it");
  }
  const ArraySpec& weights = *table.get(terms.weights)->spec;
  require_numbers(weights);
  const bool is_alike = weights.has(keyed) == spec.has(keyed) && !weights.field == !spec.field &&
                        (!spec.field || (weights.field->components() == 1 &&
                                         weights.field->domain() == spec.field->domain()));
  if (!is_alike || (!terms.weight_table.empty() && weights.type.scalar() >= Scalar::float32)) {
    fail(ErrorCode::type_mismatch, at_array(spec.name),
         "'{}' cannot be its weights, since that is {}", weights.name, weights.describe());
  }
  if (weights.has(on_device) != spec.has(on_device)) {
    fail(ErrorCode::type_mismatch, at_array(spec.name),
         "it and its weights, '{}', must both be on the device or on the host", weights.name);
  }
  summand.weights_spec = &weights;
}

std::span<const std::uint64_t> cell_shape(const ArraySpec& spec, const LivePatch& patch) {
  return spec.field ? patch.shape().subspan(spec.field->first_axis(), spec.field->dimensions())
                    : patch.shape();
}

void find_weights(Summand& summand, Entry& entry) {
  Entry& weights = *entry.table->get(summand.terms.weights);
  if (entry.patches() == nullptr) {
    summand.weights = weights.saved_bytes().data();
    if (!weights.is_owned() && weights.rows() != 0) weights.prepare_access(summand.weights);
    if (weights.rows() * weights.spec->row_elements == entry.rows() * entry.spec->row_elements)
      return;
    fail(ErrorCode::size_mismatch, at_array(entry.spec->name),
         "its weights, '{}', are of another size", weights.spec->name);
  }
  weights.patches()->list_into(summand.weight_patches, *weights.spec);
  weights.prepare_access(summand.weight_patches.first_address());
  for (const LivePatch& patch : entry.patches()->live.listed()) {
    const LivePatch* its = summand.weight_patches.find(patch.key);
    if (its != nullptr &&
        std::ranges::equal(cell_shape(*weights.spec, *its), cell_shape(*entry.spec, patch)))
      continue;
    fail(ErrorCode::size_mismatch, at_array(entry.spec->name),
         "its weights, '{}', lack {} or have it in another shape", weights.spec->name,
         entry.spec->patch_name(patch.key));
  }
}

void load_numbers(Scalar scalar, const std::byte* numbers, std::size_t step,
                  std::span<double> terms) {
  with_scalar(scalar, [&]<class T>(T) {
    if (step == 1 && std::is_same_v<T, double>) {
      std::memcpy(terms.data(), numbers, terms.size_bytes());
      return;
    }
    for (std::size_t at = 0; at < terms.size(); ++at)
      terms[at] = static_cast<double>(load_scalar<T>(numbers + (at * step * sizeof(T))));
  });
}

// A pick that the table lacks spoils the sum, which makes it a fault like any other.
void weigh(Scalar scalar, const std::byte* weights, std::span<const double> table,
           std::span<double> terms) {
  with_scalar(scalar, [&]<class T>(T) {
    const auto weight_at = [&](std::size_t at) {
      return load_scalar<T>(weights + (at * sizeof(T)));
    };
    if (table.empty()) {
      for (std::size_t at = 0; at < terms.size(); ++at)
        terms[at] *= static_cast<double>(weight_at(at));
    } else if constexpr (std::is_integral_v<T>) {
      for (std::size_t at = 0; at < terms.size(); ++at) {
        const auto pick = static_cast<std::size_t>(weight_at(at));
        terms[at] *= pick < table.size() ? table[pick] : std::numeric_limits<double>::quiet_NaN();
      }
    }
  });
}

}  // namespace

Summand::Cells Summand::cells_of(const PassJob& job) const {
  const std::size_t lanes = job.spec->field ? job.spec->field->lanes() : 1;
  const std::size_t first_lane = lanes > 1 ? component.value_or(0) : 0;
  Cells cells{lanes, first_lane, component ? first_lane + 1 : lanes, 0, nullptr};
  if (job.patch == nullptr) return cells;
  cells.first = strided_bytes(job, *job.patch).offset / (lanes * job.spec->type.size());
  if (weights_spec != nullptr) cells.weights = weight_patches.find(job.patch->key);
  return cells;
}

void Summand::add(const PassJob& job, std::uint64_t offset, std::span<const std::byte> block,
                  ExactSum& sum) const {
  const ElementType& type = job.spec->type;
  const auto [lanes, first_lane, end_lane, first, its] = cells_of(job);
  const std::size_t cell_bytes = lanes * type.size();
  const std::uint64_t first_cell = first + (offset / cell_bytes);

  std::array<double, terms_at_once> room;
  std::array<std::byte, terms_at_once * sizeof(double)> gathered;
  for (std::size_t cell = 0; cell < block.size() / cell_bytes; cell += terms_at_once) {
    const auto batch =
        std::span(room).first(std::min(terms_at_once, (block.size() / cell_bytes) - cell));
    const std::size_t weight_bytes = weights_spec != nullptr ? weights_spec->type.size() : 0;
    const std::uint64_t weights_offset = (first_cell + cell) * weight_bytes;
    if (its != nullptr) {
      gather(
          {its->data, its->extents, its->strides(), its->dimensions, weight_bytes, weights_offset},
          std::span(gathered).first(batch.size() * weight_bytes));
    }
    for (std::size_t lane = first_lane; lane < end_lane; ++lane) {
      load_numbers(type.scalar(), &block[(cell * cell_bytes) + (lane * type.size())], lanes, batch);
      if (weights_spec != nullptr)
        weigh(weights_spec->type.scalar(),
              its != nullptr ? gathered.data() : weights + weights_offset, terms.weight_table,
              batch);
      const auto bytes = std::as_bytes(batch);
      fastest_kernel().run({bytes.data(), nullptr, bytes.size(), false, false, Lane::none, 0, 0,
                            bytes.data(), nullptr, &sum,
                            job.patch != nullptr ? job.patch->weight : 1});
    }
  }
}

ExactSum& DeclaredSums::declare(const EntryTable& table, std::vector<SumTerms> terms) {
  if (terms.empty()) fail(ErrorCode::invalid_argument, "a declared sum needs terms");
  auto with_new = by_name_;

  for (SumTerms& its : terms) {
    const ArraySpec& spec = *table.get(its.array)->spec;
    resolve(with_new[spec.name].emplace_back(Summand{std::move(its)}), table, spec);
  }
  ExactSum& total = totals_.emplace_back();
  for (auto& [name, summands] : with_new) {
    for (Summand& summand : summands)
      summand.total = summand.total != nullptr ? summand.total : &total;
  }
  by_name_ = std::move(with_new);
  return total;
}

const std::vector<Summand>* DeclaredSums::prepare(Entry& entry) {
  const auto found = by_name_.find(entry.spec->name);
  if (found == by_name_.end()) return nullptr;
  for (Summand& summand : found->second) {
    resolve(summand, *entry.table, *entry.spec);
    if (summand.weights_spec != nullptr) find_weights(summand, entry);
  }
  return &found->second;
}

}  // namespace belay::detail
