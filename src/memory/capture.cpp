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
    const std::byte* element = &job.source[job.first_bad_element * spec.type.size()];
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

void plan_capture(Pass& pass, Entry& entry, bool checksums, Snapshot& snapshot) {
  PassJob job{.spec = entry.spec.get(), .check = needs_check(entry)};
  Snapshot::Data data{.ghost_rows = entry.ghost_rows};
  bool has_checksums = false;
  if (entry.stream) {
    OwnedRows written = save_stream(entry);
    job.source = {written.buffer.data(), written.rows};
    if (written.rows != 0) data.buffer = std::move(written.buffer);
  } else {
    job.source = entry.saved_bytes();
    data.is_reference = entry.spec->has(by_reference) && !job.source.empty();
    if (data.is_reference) {
      has_checksums =
          entry.owned.buffer.is_shared() && !entry.owned.buffer.seal().checksums.empty();
      if (!entry.owned.buffer.is_shared()) entry.owned.buffer.unseal();
      data.buffer = entry.owned.buffer;
    } else {
      data.buffer = entry.table->pool().acquire(job.source.size());
      job.destination = data.buffer.data();
    }
  }
  if (checksums && data.buffer && !has_checksums) {
    job.checksums = room_for_checksums(data.buffer, job.source.size());
  }
  snapshot.add({entry.spec, job.source.size() / entry.spec->row_bytes}, std::move(data));
  if (job.check || job.destination != nullptr || job.checksums != nullptr) pass.add(job);
}

}  // namespace

std::optional<BadElement> check_entries(Pass& pass, std::span<Entry* const> entries) {
  pass.clear();
  for (Entry* entry : entries) {
    if (!needs_check(*entry)) continue;
    pass.add({.spec = entry->spec.get(), .source = entry->saved_bytes(), .check = true});
  }
  return first_bad(pass.run());
}

std::optional<BadElement> capture_entries(Pass& pass, std::span<Entry* const> entries,
                                          bool checksums, Snapshot& snapshot) {
  pass.clear();
  for (Entry* entry : entries) {
    blaming(entry->spec->name, [&] { plan_capture(pass, *entry, checksums, snapshot); });
  }
  std::optional<BadElement> bad = first_bad(pass.run());
  if (bad) return bad;
  for (const Entry* entry : entries) {
    if (!entry->spec->has(by_reference) || !entry->owned.buffer.is_shared()) continue;
    entry->owned.buffer.seal().valid = true;
    entry->owned.buffer.seal().passed = entry->spec->options.checks;
  }
  return std::nullopt;
}

}  // namespace belay::detail
