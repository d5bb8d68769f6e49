#include "service/judge.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/float_env.hpp"
#include "base/scalar_dispatch.hpp"
#include "base/sum_access.hpp"
#include "base/text.hpp"
#include "comm/message.hpp"

namespace belay::detail {
namespace {

template <class Work>
decltype(auto) in_callback(std::string_view kind, const std::string& name, Work&& work) {
  try {
    return call_application(std::forward<Work>(work));
  } catch (...) {
    const Error error = current_error();
    fail(error.code(), at_array(error.array()), "in the {} '{}': {}", kind, name, error.cause());
  }
}

std::string describe_drift(const std::string& name, double total, double reference) {
  if (!std::isfinite(total)) return fmt::format("the sum '{}' is {}", name, total);
  std::string moved = fmt::format("the sum '{}' has moved from {} to {}", name, reference, total);
  if (reference == 0) return moved;
  return fmt::format("{}, by {:.2g} of itself", moved, (total - reference) / std::abs(reference));
}

}  // namespace

Fault fault_from(const std::string& check, const CheckResult& result) {
  std::string reason = check.empty() ? "the application's check failed"
                                     : fmt::format("the check '{}' failed", check);
  if (!result.array.empty()) reason += " at " + result.array;
  if (!result.array.empty() && result.index) reason += fmt::format("[{}]", *result.index);
  if (!result.why.empty()) reason += ": " + result.why;
  return {Fault::Kind::user_check, check, result.array, result.index, {}, printable(reason)};
}

Fault share_fault(const Comm& comm, int root, const std::optional<Fault>& mine) {
  MessageWriter writer;
  if (comm.rank() == root) {
    writer.put(mine->kind).put_text(mine->check).put_text(mine->array);
    writer.put(mine->index).put_text(mine->reason).put(mine->key);
    writer.put(mine->cell).put_text(mine->component).put(mine->value).put(mine->level);
  }
  MessageReader reader(comm.broadcast(writer.bytes(), root));
  return {reader.get<Fault::Kind>(),
          reader.get_text(),
          reader.get_text(),
          reader.get<std::optional<std::uint64_t>>(),
          root,
          fmt::format("{} (on rank {})", reader.get_text(), root),
          reader.get<std::optional<std::uint64_t>>(),
          reader.get<CellIndex>(),
          reader.get_text(),
          reader.get<std::optional<double>>(),
          {},
          reader.get<int>()};
}

void Judge::require_new_name(const std::string& name) const {
  validate_label(name, "check");
  if (checks_.contains(name) || sums_.contains(name)) {
    fail(ErrorCode::duplicate_name, "there is already a check or a sum named '{}'", name);
  }
}

void Judge::add_check(const std::string& name, std::function<CheckResult()> check) {
  require_new_name(name);
  if (!check) fail(ErrorCode::invalid_argument, "the check '{}' is an empty function", name);
  checks_.emplace(name, std::move(check));
}

void Judge::require_new_sum(const std::string& name, Tolerance tolerance) const {
  require_new_name(name);
  for (const double part : {tolerance.relative, tolerance.absolute}) {
    if (std::isfinite(part) && part >= 0) continue;
    fail(ErrorCode::invalid_argument, "the sum '{}' cannot have a tolerance of {}", name, part);
  }
}

void Judge::conserve(const std::string& name, std::function<void(ExactSum&)> add_terms,
                     Tolerance tolerance) {
  require_new_sum(name, tolerance);
  if (!add_terms) fail(ErrorCode::invalid_argument, "the sum '{}' is an empty function", name);
  sums_.emplace(name, Sum{std::move(add_terms), tolerance});
}

void Judge::conserve_sum(const EntryTable& table, const std::string& name,
                         std::vector<SumTerms> terms, Tolerance tolerance) {
  require_new_sum(name, tolerance);
  const ExactSum& taken = declared_.declare(table, std::move(terms));
  conserve(name, [&taken](ExactSum& sum) { sum.add(taken); }, tolerance);
}

void Judge::rebase(std::string_view name) {
  if (!sums_.contains(name)) fail(ErrorCode::unknown_name, "no sum is named '{}'", name);
  if (!references_) return;
  auto references = std::make_shared<ConservedValues>(*references_);
  references->erase(std::string(name));
  references_ = std::move(references);
}

void Judge::track_time(const EntryTable& table, const std::string& name) {
  Judge trial;
  trial.time_name_ = name;
  validate_label(name, "array");
  std::ignore = trial.read_time(table);
  time_name_ = name;
}

std::optional<double> Judge::read_time(const EntryTable& table) const {
  if (time_name_.empty()) return std::nullopt;
  Entry& entry = *table.get(time_name_);
  const ArraySpec& spec = *entry.spec;
  if (spec.type.scalar() != Scalar::float64 || spec.has(keyed) ||
      entry.saved_bytes().size() != sizeof(double) || spec.has(on_device) || spec.has(scratch) ||
      spec.has(kept) || spec.has(zeroed)) {
    fail(ErrorCode::type_mismatch, at_array(time_name_),
         "simulated time must be one double on the host that a rollback restores");
  }
  return load_scalar<double>(entry.data());
}

Fault Judge::bad_time_fault() const {
  return {.array = time_name_, .index = 0, .reason = time_name_ + "[0] is not finite"};
}

std::optional<Fault> Judge::inspect() {
  for (const auto& [name, check] : checks_) {
    const CheckResult result = in_callback("check", name, check);
    if (!result.passed) return fault_from(name, result);
  }
  words_.resize(sums_.size() * SumAccess::word_count);
  auto next = words_.begin();
  for (const auto& named : sums_) {
    ExactSum terms;
    in_callback("sum", named.first, [&] { named.second.add_terms(terms); });
    next = std::ranges::copy(SumAccess::words(terms), next).out;
  }
  // Made now, so that weighing allocates nothing.
  completed_references_.reset();
  for (const auto& [name, sum] : sums_) {
    if (reference_of(name)) continue;
    if (!completed_references_) {
      completed_references_ =
          std::make_shared<ConservedValues>(references_ ? *references_ : ConservedValues{});
    }
    completed_references_->emplace(name, 0);
  }
  return std::nullopt;
}

std::optional<Fault> Judge::weigh_sums(const Comm& comm) {
  if (sums_.empty()) return std::nullopt;
  comm.sum_after_agreement(words_);
  auto next = words_.begin();
  for (const auto& named : sums_) {
    const std::string& name = named.first;
    const Tolerance& tolerance = named.second.tolerance;
    ExactSum all;
    std::copy_n(next, SumAccess::word_count, SumAccess::words(all).begin());
    next += SumAccess::word_count;
    const double total = all.value();
    const double reference = reference_of(name).value_or(total);
    if (completed_references_) completed_references_->at(name) = reference;
    if (std::abs(total - reference) <=
        (tolerance.relative * std::abs(reference)) + tolerance.absolute)
      continue;
    return comm.together([&] {
      return Fault{.kind = Fault::Kind::conserved_sum,
                   .check = name,
                   .reason = describe_drift(name, total, reference)};
    });
  }
  if (completed_references_) references_ = std::move(completed_references_);
  return std::nullopt;
}

std::optional<double> Judge::reference_of(const std::string& name) const {
  if (!references_) return std::nullopt;
  const auto found = references_->find(name);
  return found == references_->end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t Judge::fingerprint() const {
  std::uint64_t hash = mix_text(0, time_name_);
  for (const auto& [name, sum] : sums_) {
    hash = mix(mix_text(hash, name), reference_of(name).has_value());
    hash = mix(hash, std::bit_cast<std::uint64_t>(sum.tolerance.relative));
    hash = mix(hash, std::bit_cast<std::uint64_t>(sum.tolerance.absolute));
  }
  return hash;
}

void Judge::describe(std::vector<Registered>& items) const {
  if (!time_name_.empty()) items.push_back({"", fmt::format("time in '{}'", time_name_)});
  for (const auto& [name, sum] : sums_) {
    items.push_back({"", fmt::format("the sum '{}' with tolerances {} and {}{}", name,
                                     sum.tolerance.relative, sum.tolerance.absolute,
                                     reference_of(name) ? "" : ", due for a new reference")});
  }
}

}  // namespace belay::detail
