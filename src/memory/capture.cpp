#include "memory/capture.hpp"

#include "base/fail.hpp"
#include "mallocplus/live_patches.hpp"
#include "memory/patch_capture.hpp"
#include "memory/streams.hpp"

namespace belay::detail {
namespace {

// Single values are copied, since a check of the application may well update one.
constexpr std::uint64_t least_borrowed_bytes = 1024;

// A snapshot holds the buffer, so nothing has changed since that snapshot read it.
bool is_sealed(const Entry& entry) {
  const Buffer& buffer = entry.buffer();
  return buffer.is_shared() && buffer.seal().valid;
}

bool needs_check(const Entry& entry) {
  const Checks& checks = entry.spec->options.checks;
  return entry.spec->is_checked() && !(is_sealed(entry) && entry.buffer().seal().passed == checks);
}

std::optional<Fault> first_bad(std::span<const PassJob> jobs) {
  const auto level_of = [](const PassJob& job) {
    return job.spec->field ? job.spec->field->options().level : 0;
  };
  const PassJob* finest = nullptr;
  for (const PassJob& job : jobs) {
    if (job.first_damaged_block != nowhere) {
      fail(ErrorCode::invalid_argument, at_array(job.spec->name),
           "{} has changed, but still has the version {}", job.spec->patch_name(job.patch->key),
           job.patch->version);
    }
    if (finest == nullptr || level_of(job) > level_of(*finest)) finest = &job;
  }
  return finest != nullptr ? std::optional(fault_found_by(*finest)) : std::nullopt;
}

std::uint64_t* room_for_checksums(const Buffer& buffer, std::uint64_t bytes) {
  std::vector<std::uint64_t>& checksums = buffer.seal().checksums;
  checksums.reserve(block_count(buffer.capacity()));
  checksums.resize(block_count(bytes));
  return checksums.data();
}

PassJob job_for(Entry& entry, DeclaredSums* sums) {
  PassJob job{.spec = entry.spec.get(), .check = needs_check(entry), .source_space = entry.space()};
  if (entry.stream() == nullptr) job.source = entry.saved_bytes();
  if (entry.binding() != nullptr && !job.source.empty()) entry.prepare_access(job.source.data());
  if (entry.space() == Space::device) job.gpu = entry.table->spaces().gpu().get();
  if (sums != nullptr) job.summands = sums->prepare(entry);
  return job;
}

class Planner {
 public:
  Planner(Pass& pass, const CaptureOptions& options, Snapshot& snapshot)
      : pass_(&pass),
        options_(options),
        memory_(options.budget, options.device_room),
        snapshot_(&snapshot) {}

  void add(Entry& entry) {
    if (entry.space() == Space::device) {
      snapshot_->set_gpu(entry.table->spaces().gpu());
      pass_->device().wait_for(*snapshot_->gpu());
    }
    LoanPtr loan = options_.takes_loans ? ask_for_loan(entry) : nullptr;
    if (entry.patches() != nullptr) {
      CaptureOptions options = options_;
      options.borrows = options.borrows || loan;
      auto copy = plan_patch_copy(*pass_, entry, memory_, options);
      snapshot_->add({entry.spec, copy->bytes() / entry.spec->row_bytes},
                     {.patches = copy, .loan = std::move(loan)});
      patch_copies_.emplace_back(&entry, std::move(copy));
      return;
    }
    PassJob job = job_for(entry, options_.sums);
    Snapshot::Data data{.ghost_rows = entry.ghost_rows, .loan = std::move(loan)};
    if (entry.stream() != nullptr) {
      OwnedRows written = save_stream(entry, memory_.budget());
      job.source = {written.buffer.data(), written.rows};
      if (written.rows != 0) data.buffer = std::move(written.buffer);
    } else if (!job.source.empty()) {
      place(entry, job, data);
    }
    if (options_.checksums && data.buffer && data.buffer.seal().checksums.empty()) {
      job.checksums = room_for_checksums(data.buffer, job.source.size());
    }
    snapshot_->add({entry.spec, job.source.size() / entry.spec->row_bytes}, std::move(data));
    if (job.check || job.destination != nullptr || job.checksums != nullptr ||
        job.summands != nullptr)
      pass_->add(job);
  }

  Captured run() {
    Captured captured{first_bad(pass_->run()), memory_.overflowed()};
    for (const auto& [entry, copy] : patch_copies_) finish_patch_copy(*entry, copy, !captured.bad);
    return captured;
  }

 private:
  void place(Entry& entry, PassJob& job, Snapshot::Data& data) {
    const std::uint64_t bytes = job.source.size();
    const bool is_by_reference = entry.spec->has(by_reference);
    if (is_by_reference && !entry.owned().buffer.is_shared()) entry.owned().buffer.unseal();
    if (is_by_reference && memory_.hold(entry.owned().buffer, bytes)) {
      data.buffer = entry.owned().buffer;
      data.is_reference = true;
      return;
    }
    if (data.loan || (options_.borrows && bytes >= least_borrowed_bytes)) {
      data.buffer = Buffer::borrowing(job.source, entry.space());
      return;
    }
    data.buffer = memory_.acquire(entry.space(), bytes);
    job.destination = data.buffer.data();
    job.destination_space = data.buffer.space();
  }

  Pass* pass_;
  const CaptureOptions& options_;
  SnapshotMemory memory_;
  Snapshot* snapshot_;
  std::vector<std::pair<Entry*, std::shared_ptr<SavedPatches>>> patch_copies_;
};

// What is known beforehand, so that a state that has outgrown the budget costs no snapshot.
std::uint64_t bytes_of_host_arrays(std::span<Entry* const> entries) {
  std::uint64_t bytes = 0;
  for (Entry* entry : entries) {
    if (entry->space() == Space::host && !entry->lender)
      bytes += BufferPool::rounded(entry->spec->bytes_of(entry->rows()));
  }
  return bytes;
}

}  // namespace

std::optional<Fault> check_entries(Pass& pass, std::span<Entry* const> entries,
                                   DeclaredSums* sums) {
  pass.clear();
  for (Entry* entry : entries) {
    if (entry->space() == Space::device) pass.device().wait_for(*entry->table->spaces().gpu());
    if (!needs_check(*entry) && (sums == nullptr || !sums->has(*entry))) continue;
    if (entry->patches() == nullptr) {
      pass.add(job_for(*entry, sums));
    } else {
      blaming(entry->spec->name, [&] { plan_patch_check(pass, *entry, sums); });
    }
  }
  return first_bad(pass.run());
}

Captured capture_entries(Pass& pass, std::span<Entry* const> entries, const CaptureOptions& options,
                         Snapshot& snapshot) {
  pass.clear();
  if (options.budget.is_limited() && !options.borrows)
    options.budget.require_pair(bytes_of_host_arrays(entries));
  Planner planner(pass, options, snapshot);
  for (Entry* entry : entries) blaming(entry->spec->name, [&] { planner.add(*entry); });
  Captured captured = planner.run();
  if (captured.bad) return captured;
  for (const Entry* entry : entries) {
    if (!entry->spec->has(by_reference) || !entry->buffer().is_shared()) continue;
    entry->buffer().seal().valid = true;
    entry->buffer().seal().passed = entry->spec->options.checks;
  }
  return captured;
}

}  // namespace belay::detail
