#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <thread>

#include "common.hpp"

namespace belay::fti {

/// Copies files for FTI_SendFile: in a thread where FTI would use a head, and otherwise at once.
/// All calls are local. The destructor finishes the copies that are left.
class Staging {
 public:
  Staging(bool in_background, Reporter reporter);
  ~Staging();

  int send(const std::filesystem::path& from, const std::filesystem::path& to);
  int take_status(int request);

 private:
  struct Request {
    int id;
    std::filesystem::path from;
    std::filesystem::path to;
  };
  void serve();

  Reporter reporter_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Request> queue_;
  std::map<int, int> status_;
  int next_id_ = 0;
  bool is_ending_ = false;
  std::thread worker_;
};

}  // namespace belay::fti
