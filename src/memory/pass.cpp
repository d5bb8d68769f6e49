#include "memory/pass.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "memory/declared_sums.hpp"
#include "memory/patch_jobs.hpp"

namespace belay::detail {
namespace {

// From here on a copy would push the solver's data out of the cache, and is not found there anyway.
constexpr std::uint64_t streaming_from = std::uint64_t{4} << 20;
// Below this, waking threads costs more than they save.
constexpr std::uint64_t threads_from = std::uint64_t{2} << 20;
constexpr std::uint64_t blocks_per_share = 16;

std::uint64_t blocks_in(const PassJob& job) { return block_count(job.source.size()); }

void lower_to(std::uint64_t& shared, std::uint64_t value) {
  const std::atomic_ref<std::uint64_t> lowest(shared);
  std::uint64_t seen = lowest.load();
  while (value < seen && !lowest.compare_exchange_weak(seen, value)) {
  }
}

// Looks at every element that overlaps the block.
void find_bad_element(PassJob& job, std::span<const std::byte> source, std::uint64_t offset,
                      std::uint64_t bytes) {
  const std::span<const Checks> checks = job.spec->checks_of(job.plane);
  const std::size_t size = job.spec->type.size() * checks.size();
  const std::uint64_t first = offset / size;
  const std::uint64_t end = (offset + bytes + size - 1) / size;
  if (const auto bad = first_bad_cell(job.spec->type, checks,
                                      source.subspan(first * size, (end - first) * size))) {
    lower_to(job.first_bad_element, first + *bad);
  }
}

/// Of a job's summands, the one that the kernel can take, and whether there are others.
struct SumPlan {
  const Summand* in_kernel = nullptr;
  bool has_others = false;

  explicit SumPlan(const PassJob& job) {
    if (job.summands == nullptr) return;
    for (const Summand& summand : *job.summands) {
      if (!summand.takes_from(job)) continue;
      if (in_kernel == nullptr && summand.is_plain(job)) {
        in_kernel = &summand;
      } else {
        has_others = true;
      }
    }
  }
};

}  // namespace

struct Pass::Worker {
  explicit Worker(std::mutex* shared_sums) : sums_mutex(shared_sums) {}
  ~Worker() { hand_in_sum(); }

  LaneRange range_of(const PassJob& job) {
    if (!job.check) return {};
    const std::span<const Checks> checks = job.spec->checks_of(job.plane);
    if (checks.size() > 1) return {};
    if (std::exchange(checked, job.spec) != job.spec || checks[0] != last_checks) {
      last_checks = checks[0];
      range = lane_range(job.spec->type, last_checks);
    }
    return range;
  }

  void add_sums(const PassJob& job, const Summand* except, std::uint64_t offset,
                std::span<const std::byte> block) {
    for (const Summand& summand : *job.summands) {
      if (&summand != except && summand.takes_from(job))
        summand.add(job, offset, block, sum_for(summand));
    }
  }

  /// Good until the next call.
  ExactSum& sum_for(const Summand& summand) {
    if (sums_mutex == nullptr) return *summand.total;
    if (summand.total != total) hand_in_sum();
    total = summand.total;
    return own_sum;
  }

  void hand_in_sum() {
    if (total == nullptr) return;
    const std::scoped_lock lock(*sums_mutex);
    total->add(std::exchange(own_sum, {}));
  }

  std::mutex* sums_mutex;  // Null if it works alone.
  ExactSum* total = nullptr;
  ExactSum own_sum;
  const ArraySpec* checked = nullptr;
  Checks last_checks;
  LaneRange range;
  alignas(64) std::array<std::byte, block_bytes> gathered;
};

void Pass::clear() {
  jobs_.clear();
  device_.clear();
  findings_.clear();
  read_ = written_ = 0;
}

std::span<const PassJob> Pass::run() {
  const DefaultFloatEnv float_env;
  device_.start();
  const auto error = attempt([&] { run_host_jobs(); });
  const std::span<const PassJob> found_on_device = device_.finish();
  if (error) throw Error(*error);
  keep_findings(found_on_device);
  std::ranges::stable_sort(findings_, {},
                           [](const PassJob& job) -> const std::string& { return job.spec->name; });
  return findings_;
}

void Pass::run_host_jobs() {
  const DefaultFloatEnv float_env;
  streaming_ = written_ >= streaming_from;
  if (team_.has_helpers() && read_ >= threads_from) {
    run_on_team();
  } else {
    Worker worker(nullptr);
    const auto run_whole = [&](std::size_t at) { run_blocks(worker, at, 0, blocks_in(jobs_[at])); };
    const std::size_t half = jobs_.size() / 2;
    std::size_t paired = 0;
    while (paired < half && run_pair(worker, paired, half + paired)) ++paired;
    for (std::size_t at = paired; at < half; ++at) run_whole(at);
    for (std::size_t at = half + paired; at < jobs_.size(); ++at) run_whole(at);
    if (streaming_) finish_streaming();
  }
  keep_findings(jobs_);
  jobs_.clear();
  read_ = 0;
}

// The first of each array is all that is ever reported.
void Pass::keep_findings(std::span<const PassJob> jobs) {
  for (const PassJob& job : jobs) {
    if (job.first_bad_element == nowhere && job.first_damaged_block == nowhere) continue;
    if (findings_.empty() || findings_.back().spec != job.spec) {
      findings_.push_back(job);
    } else if (job.patch != nullptr && job.patch->key < findings_.back().patch->key) {
      findings_.back() = job;
    }
  }
}

bool Pass::run_pair(Worker& worker, std::size_t first, std::size_t second) {
  const PassJob& one = jobs_[first];
  const std::size_t bytes = one.source.size();
  const auto fits = [&](const PassJob& job) {
    return job.spec == one.spec && job.check == one.check && job.summands == nullptr &&
           (job.plane == one.plane ||
            job.spec->checks_of(job.plane)[0] == one.spec->checks_of(one.plane)[0]) &&
           job.source.size() == bytes && !job.gathers() && job.checksums != nullptr &&
           job.destination != nullptr &&
           reinterpret_cast<std::uintptr_t>(job.destination) % 64 == 0;
  };
  if (!streaming_ || bytes == 0 || bytes % 1024 != 0 || bytes > block_bytes / 2 || !fits(one) ||
      !fits(jobs_[second]))
    return false;
  const LaneRange range = worker.range_of(one);
  if (one.check && range.lane == Lane::none) return false;
  const auto task_for = [&](std::size_t at) -> BlockTask {
    const PassJob& job = jobs_[at];
    __builtin_prefetch(job.checksums, 1);
    return {job.source.data(),
            job.destination,
            bytes,
            true,
            true,
            range.lane,
            range.min,
            range.max,
            at + 1 < jobs_.size() ? jobs_[at + 1].source.data() : job.source.data() + bytes};
  };
  const PairResult result = kernel_.run_pair(task_for(first), task_for(second));
  *one.checksums = result.first_checksum;
  *jobs_[second].checksums = result.second_checksum;
  return result.both_in_range;
}

const std::byte* Pass::start_after(std::size_t index) const {
  if (index + 1 == jobs_.size()) return nullptr;
  const PassJob& job = jobs_[index + 1];
  const LivePatch* const patch = job.gathers() ? job.patch : job.target;
  return patch == nullptr ? job.source.data() : patch->data + (job.plane * patch->strides()[0]);
}

void Pass::run_blocks(Worker& worker, std::size_t index, std::uint64_t first, std::uint64_t end) {
  if (first == end) return;
  PassJob& job = jobs_[index];
  std::span<const std::byte> source = job.source;
  const std::byte* const next_job = start_after(index);
  StridedBytes strided{};
  if (job.gathers()) {
    strided = strided_bytes(job, *job.patch);
    strided.next = next_job;
  }

  // What the kernel cannot do in passing takes a second look at the block, which must be in a row.
  bool is_in_a_row = !job.gathers();
  const auto bring_into_row = [&] {
    if (std::exchange(is_in_a_row, true)) return;
    gather(strided, std::span(worker.gathered).first(source.size()));
    source = {worker.gathered.data(), source.size()};
  };
  if (job.target != nullptr) {
    bring_into_row();
    strided = strided_bytes(job, *job.target);
    strided.next = next_job;
    return kernel_.scatter(source.data(), source.size(), strided, streaming_);
  }
  const LaneRange range = worker.range_of(job);
  const SumPlan sums(job);
  const bool is_unchecked = job.check && range.lane == Lane::none;
  if (is_unchecked || sums.has_others) bring_into_row();

  const bool hash = job.checksums != nullptr || job.expected != nullptr;

  const double weight = job.patch != nullptr ? job.patch->weight : 1;
  const bool needs_kernel =
      hash || job.destination != nullptr || range.lane != Lane::none || sums.in_kernel != nullptr;
  for (std::uint64_t block = first; block < end; ++block) {
    const std::uint64_t offset = block * block_bytes;
    if (job.checksums != nullptr) __builtin_prefetch(job.checksums + block, 1);
    const std::size_t bytes = std::min<std::uint64_t>(block_bytes, source.size() - offset);
    const BlockResult result =
        !needs_kernel
            ? BlockResult{0, true}
            : kernel_.run(
                  {source.data() + offset, job.destination ? job.destination + offset : nullptr,
                   bytes, hash, streaming_, range.lane, range.min, range.max,
                   offset + bytes == source.size() ? next_job : nullptr,
                   is_in_a_row ? nullptr : &strided,
                   sums.in_kernel != nullptr ? &worker.sum_for(*sums.in_kernel) : nullptr, weight});
    if (job.checksums != nullptr) job.checksums[block] = result.checksum;
    if (job.expected != nullptr && job.expected[block] != result.checksum) {
      lower_to(job.first_damaged_block, block);
    }
    if (is_unchecked || !result.in_range) {
      bring_into_row();
      find_bad_element(job, source, offset, bytes);
    }
    if (sums.has_others)
      worker.add_sums(job, sums.in_kernel, offset, source.subspan(offset, bytes));
  }
}

// Threads take small shares as they come free, so one that is descheduled holds up little.
void Pass::run_on_team() {
  block_ends_.clear();
  std::uint64_t blocks = 0;
  for (const PassJob& job : jobs_) block_ends_.push_back(blocks += blocks_in(job));
  std::atomic<std::uint64_t> next = 0;
  auto work = [&] {
    const DefaultFloatEnv float_env;  // A helper has the traps of the thread that started it.
    Worker worker(&sums_mutex_);
    std::size_t index = 0;
    for (std::uint64_t block = 0; (block = next.fetch_add(blocks_per_share)) < blocks;) {
      for (const std::uint64_t end = std::min(blocks, block + blocks_per_share); block < end;) {
        while (block_ends_[index] <= block) ++index;
        const std::uint64_t start = index == 0 ? 0 : block_ends_[index - 1];
        const std::uint64_t stop = std::min(end, block_ends_[index]);
        run_blocks(worker, index, block - start, stop - start);
        block = stop;
      }
    }
    finish_streaming();
  };
  team_.run(work);
}

}  // namespace belay::detail
