#include "mallocplus/loan.hpp"

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "mallocplus/entry_table.hpp"

namespace belay {
namespace detail {

Loan::~Loan() {
  if (const auto found = counts_->find(keeper_.get()); --found->second == 0) counts_->erase(found);
  const CallersFloatEnv callers_env;
  keeper_.reset();
}

void Loan::go_back() const { call_application(lender_->take_back, keeper_); }

LoanPtr ask_for_loan(const Entry& entry) {
  std::shared_ptr<void> keeper = entry.lender ? call_application(entry.lender->keeper) : nullptr;
  return keeper ? std::make_shared<const Loan>(entry.lender, std::move(keeper), entry.table->loans)
                : nullptr;
}

}  // namespace detail

void Registry::lend(std::string_view name, std::function<std::shared_ptr<void>()> keeper,
                    std::function<void(const std::shared_ptr<void>&)> take_back) {
  detail::Entry& entry = *table_->get(full(name));
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds) detail::fail(ErrorCode::invalid_argument, detail::at_array(name), "{}", otherwise);
  };
  require(keeper != nullptr, "the function that gives its keeper is empty");
  require(entry.binding() != nullptr || (entry.patches() != nullptr && entry.patches()->lister),
          "only bound memory can be lent; for the registry's own, use by_reference");
  require(!entry.spec->has(kept) && !entry.spec->has(zeroed),
          "what is kept or zeroed changes while a snapshot holds it, so it cannot be lent");
  entry.lender = std::make_shared<const detail::Lender>(
      detail::Lender{std::move(keeper), std::move(take_back)});
}

bool Registry::is_lent(const void* keeper) const { return table_->loans->contains(keeper); }

}  // namespace belay
