#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/manifest.hpp"
#include "belay/exact_sum.hpp"
#include "belay/verdict.hpp"
#include "comm/comm.hpp"
#include "mallocplus/entry_table.hpp"
#include "memory/capture.hpp"
#include "service/consistency.hpp"

namespace belay::detail {

/// `check` is empty for the one that is given to the call.
Fault fault_from(const std::string& check, const CheckResult& result);
/// Collective. The fault of rank `root`, with that rank named in it.
Fault share_fault(const Comm& comm, int root, const std::optional<Fault>& mine);

/// The parts of a verdict that the application adds: its checks, its sums and its clock.
class Judge {
 public:
  void add_check(const std::string& name, std::function<CheckResult()> check);
  void conserve(const std::string& name, std::function<void(ExactSum&)> add_terms,
                Tolerance tolerance);
  void conserve_sum(const EntryTable& table, const std::string& name, std::vector<SumTerms> terms,
                    Tolerance tolerance);
  void rebase(std::string_view name);
  void track_time(const EntryTable& table, const std::string& name);

  /// The pass over the state takes these, before inspect().
  [[nodiscard]] DeclaredSums& declared_sums() { return declared_; }
  /// Local. Nothing if time is not tracked.
  [[nodiscard]] std::optional<double> read_time(const EntryTable& table) const;
  [[nodiscard]] Fault bad_time_fault() const;
  /// Local. Runs the checks and, if they pass, adds up this rank's terms.
  [[nodiscard]] std::optional<Fault> inspect();
  /// Collective, right after all ranks have agreed that they passed inspect(). One allreduce, if
  /// there are sums.
  [[nodiscard]] std::optional<Fault> weigh_sums(const Comm& comm);

  [[nodiscard]] const std::shared_ptr<const ConservedValues>& references() const {
    return references_;
  }
  void set_references(std::shared_ptr<const ConservedValues> references) {
    references_ = std::move(references);
  }

  /// Of what all ranks must have set up alike for their verdicts to agree.
  [[nodiscard]] std::uint64_t fingerprint() const;
  void describe(std::vector<Registered>& items) const;

 private:
  struct Sum {
    std::function<void(ExactSum&)> add_terms;
    Tolerance tolerance;
  };

  void require_new_name(const std::string& name) const;
  void require_new_sum(const std::string& name, Tolerance tolerance) const;
  [[nodiscard]] std::optional<double> reference_of(const std::string& name) const;

  std::map<std::string, std::function<CheckResult()>> checks_;
  std::map<std::string, Sum, std::less<>> sums_;
  std::shared_ptr<const ConservedValues> references_;
  std::shared_ptr<ConservedValues> completed_references_;  // If some sums have none yet.
  std::vector<std::int64_t> words_;
  std::string time_name_;
  DeclaredSums declared_;
};

}  // namespace belay::detail
