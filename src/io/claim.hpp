#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "belay/options.hpp"
#include "io/claim_record.hpp"
#include "io/posix_file.hpp"

namespace belay::detail {

struct ClaimOptions {
  Seconds timeout{0};    ///< See DiskOptions::claim_timeout.
  std::string launch{};  ///< The same on all ranks of a job, or empty.
  bool is_private = false;
  /// Told why, before a long wait.
  std::function<void(const std::string&)> on_wait{};
};

/// The ownership of a folder, as a file in it; see docs/file_systems.md. Locks may be refused or
/// may not exclude other nodes, so it rests on exclusive creation and on a thread that renews it.
/// Local.
class Claim {
 public:
  /// Takes over from a dead owner. Throws ErrorCode::in_use, with its name, for a live one.
  Claim(std::filesystem::path file, const ClaimOptions& options);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  /// False once the file has been removed, or taken over by another job.
  [[nodiscard]] bool is_held() const;

 private:
  void acquire(const std::filesystem::path& file, const ClaimOptions& options);
  bool create(const std::filesystem::path& file, const ClaimOptions& options);
  void renew();

  std::filesystem::path file_;
  std::optional<Descriptor> descriptor_;
  ClaimRecord record_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_ending_ = false;
  std::thread renewer_;
};

/// Without waiting, so an owner on another host counts as live until it has been silent for long.
bool is_claimed(const std::filesystem::path& file);

}  // namespace belay::detail
