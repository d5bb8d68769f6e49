#pragma once

#include <functional>
#include <map>
#include <memory>

namespace belay::detail {

/// See Registry::lend.
struct Lender {
  std::function<std::shared_ptr<void>()> keeper;
  std::function<void(const std::shared_ptr<void>&)> take_back;
};

/// How many loans there are of each keeper.
using LoanCounts = std::map<const void*, std::size_t>;

/// The application's memory, while snapshots hold it. The last lets go on the caller's thread.
class Loan {
 public:
  Loan(std::shared_ptr<const Lender> lender, std::shared_ptr<void> keeper,
       std::shared_ptr<LoanCounts> counts)
      : lender_(std::move(lender)), keeper_(std::move(keeper)), counts_(std::move(counts)) {
    ++(*counts_)[keeper_.get()];
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  /// Whether a name that has this lender now can have the memory back.
  [[nodiscard]] bool can_go_back_to(const Lender* lender) const {
    return lender == lender_.get() && lender_->take_back;
  }
  void go_back() const;

 private:
  std::shared_ptr<const Lender> lender_;
  std::shared_ptr<void> keeper_;
  std::shared_ptr<LoanCounts> counts_;
};

using LoanPtr = std::shared_ptr<const Loan>;

class Entry;

/// Null unless the application lends the entry's memory now.
[[nodiscard]] LoanPtr ask_for_loan(const Entry& entry);

}  // namespace belay::detail
