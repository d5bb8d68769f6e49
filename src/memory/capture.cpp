#include "memory/capture.hpp"

#include "base/fail.hpp"
#include "memory/streams.hpp"

namespace belay::detail {
namespace {

// A snapshot holds the buffer, so nothing has changed since that snapshot read it.
bool is_sealed(const Entry& entry) {
  const Buffer& buffer = entry.owned.buffer;
  return buffer.is_shared() && buffer.seal().valid;
}

bool needs_check(const Entry& entry) {
  const Checks& checks = entry.spec->options.checks;
  return checks.enabled && !(is_sealed(entry) && entry.owned.buffer.seal().passed == checks);
}

std::optional<BadElement> first_bad(std::span<const PassJob> jobs) {
  for (const PassJob& job : jobs) {
    if (job.first_bad_element == nowhere) continue;
    const ArraySpec& spec = *job.spec;
    const std::byte* element = job.source.data() + (job.first_bad_element * spec.type.size());
    std::vector<std::byte> on_host;
    if (job.gpu != nullptr) {
      on_host.resize(spec.type.size());
      job.gpu->download(element, on_host);
      element = on_host.data();
    }
    return BadElement{spec.name, job.first_bad_element,
                      describe_out_of_range(spec.type, spec.options.checks, element)};
  }
  return std::nullopt;
}

std::uint64_t* room_for_checksums(const Buffer& buffer, std::uint64_t bytes) {
  std::vector<std::uint64_t>& checksums = buffer.seal().checksums;
  checksums.reserve(block_count(buffer.capacity()));
  checksums.resize(block_count(bytes));
  return checksums.data();
}

PassJob job_for(Entry& entry) {
  PassJob job{.spec = entry.spec.get(), .check = needs_check(entry), .source_space = entry.space()};
  if (!entry.stream) job.source = entry.saved_bytes();
  if (entry.space() == Space::device) job.gpu = entry.table->spaces().gpu().get();
  return job;
}

class Planner {
 public:
  Planner(Pass& pass, const CaptureOptions& options, Snapshot& snapshot)
      : pass_(&pass), options_(options), snapshot_(&snapshot) {}

  void add(Entry& entry) {
    PassJob job = job_for(entry);
    Snapshot::Data data{.ghost_rows = entry.ghost_rows};
    if (job.gpu != nullptr) snapshot_->set_gpu(entry.table->spaces().gpu());
    if (entry.stream) {
      OwnedRows written = save_stream(entry);
      job.source = {written.buffer.data(), written.rows};
      if (written.rows != 0) data.buffer = std::move(written.buffer);
    } else if (!job.source.empty()) {
      place(entry, job, data);
    }
    if (options_.checksums && data.buffer && data.buffer.seal().checksums.empty()) {
      job.checksums = room_for_checksums(data.buffer, job.source.size());
    }
    snapshot_->add({entry.spec, job.source.size() / entry.spec->row_bytes}, std::move(data));
    if (job.check || job.destination != nullptr || job.checksums != nullptr) pass_->add(job);
  }

  [[nodiscard]] bool overflowed() const { return overflowed_; }

 private:
  void place(Entry& entry, PassJob& job, Snapshot::Data& data) {
    const std::uint64_t bytes = job.source.size();
    const bool has_room = job.gpu == nullptr || bytes <= options_.device_room;
    if (job.gpu != nullptr && has_room) options_.device_room -= bytes;
    if (has_room && entry.spec->has(by_reference)) {
      if (!entry.owned.buffer.is_shared()) entry.owned.buffer.unseal();
      data.buffer = entry.owned.buffer;
      data.is_reference = true;
      return;
    }
    if (job.gpu == nullptr) {
      data.buffer = entry.table->spaces().host_pool().acquire(bytes);
    } else if (has_room && !overflowed_) {
      const auto error = attempt([&] { data.buffer = job.gpu->device_pool().acquire(bytes); });
      if (error && error->code() != ErrorCode::out_of_memory) throw Error(*error);
    }
    if (!data.buffer) {
      overflowed_ = true;
      data.buffer = job.gpu->pinned_pool().acquire(bytes);
    }
    job.destination = data.buffer.data();
    job.destination_space = data.buffer.space();
  }

  Pass* pass_;
  CaptureOptions options_;
  Snapshot* snapshot_;
  bool overflowed_ = false;
};

}  // namespace

std::optional<BadElement> check_entries(Pass& pass, std::span<Entry* const> entries) {
  pass.clear();
  for (Entry* entry : entries) {
    if (needs_check(*entry)) pass.add(job_for(*entry));
  }
  return first_bad(pass.run());
}

Captured capture_entries(Pass& pass, std::span<Entry* const> entries, const CaptureOptions& options,
                         Snapshot& snapshot) {
  pass.clear();
  Planner planner(pass, options, snapshot);
  for (Entry* entry : entries) blaming(entry->spec->name, [&] { planner.add(*entry); });
  Captured captured{first_bad(pass.run()), planner.overflowed()};
  if (captured.bad) return captured;
  for (const Entry* entry : entries) {
    if (!entry->spec->has(by_reference) || !entry->owned.buffer.is_shared()) continue;
    entry->owned.buffer.seal().valid = true;
    entry->owned.buffer.seal().passed = entry->spec->options.checks;
  }
  return captured;
}

}  // namespace belay::detail
