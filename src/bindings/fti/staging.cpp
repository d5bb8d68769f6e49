#include "staging.hpp"

#include <climits>
#include <csignal>
#include <memory>
#include <utility>

#include "config_file.hpp"

namespace belay::fti {
namespace {

void stage_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  try {
    replace_file(
        to, [&](const std::filesystem::path& draft) { std::filesystem::copy_file(from, draft); });
  } catch (const std::filesystem::filesystem_error& error) {
    reject("cannot copy {} to {}: {}", from.string(), to.string(), error.code().message());
  }
}

}  // namespace

Staging::Staging(bool in_background, Reporter reporter) : reporter_(reporter) {
  if (!in_background) return;
  // The thread inherits this mask, and so takes none of the application's signals.
  sigset_t all;
  sigset_t former;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &former);
  const auto unblock = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(unblock)> blocked(&former, unblock);
  worker_ = std::thread([this] { serve(); });
}

Staging::~Staging() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  wake_.notify_one();
  if (worker_.joinable()) worker_.join();
}

int Staging::send(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (!worker_.joinable()) stage_file(from, to);
  const std::scoped_lock lock(mutex_);
  const int id = std::exchange(next_id_, (next_id_ + 1) % INT_MAX);
  if (worker_.joinable()) {
    queue_.push_back({id, std::filesystem::absolute(from), std::filesystem::absolute(to)});
    wake_.notify_one();
  }
  status_[id] = worker_.joinable() ? FTI_SI_PEND : FTI_SI_SCES;
  return id;
}

int Staging::take_status(int request) {
  const std::scoped_lock lock(mutex_);
  const auto found = status_.find(request);
  if (found == status_.end()) return FTI_SI_NINI;
  const int status = found->second;
  if (status == FTI_SI_SCES || status == FTI_SI_FAIL) status_.erase(found);
  return status;
}

void Staging::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return is_ending_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const Request request = std::move(queue_.front());
    queue_.pop_front();
    status_[request.id] = FTI_SI_ACTV;
    lock.unlock();
    int status = FTI_SI_SCES;
    try {
      stage_file(request.from, request.to);
    } catch (const std::exception& error) {
      reporter_.say(FTI_EROR, error.what());
      status = FTI_SI_FAIL;
    }
    lock.lock();
    status_[request.id] = status;
  }
}

}  // namespace belay::fti
