#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "belay/error.hpp"

namespace belay::test {

/// In MPI_COMM_WORLD. 0 and 1 in a test that runs without MPI.
int rank();
int ranks();
inline bool is_last_rank() { return rank() == ranks() - 1; }

/// An empty folder for one test, the same on all ranks. Making and dropping it is collective.
class TempDir {
 public:
  explicit TempDir(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// A file under BELAY_REFERENCE_DATA, or nothing if the test has to skip.
std::optional<std::filesystem::path> reference_data(const std::filesystem::path& name);

/// What `work` throws. Fails the test if it throws no belay::Error.
Error error_of(const std::function<void()>& work);

/// Whether `work` throws this code, with `words` in its message.
testing::AssertionResult throws(ErrorCode code, std::string_view words,
                                const std::function<void()>& work);
/// Collective: the same, and the message is the same on all ranks.
testing::AssertionResult all_throw(ErrorCode code, std::string_view words,
                                   const std::function<void()>& work);

std::vector<std::byte> random_bytes(std::size_t count, std::uint64_t seed);
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

template <class T, std::size_t Extent>
auto to_vector(std::span<T, Extent> view) {
  return std::vector<std::remove_const_t<T>>(view.begin(), view.end());
}

}  // namespace belay::test
