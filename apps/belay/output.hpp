#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cstdio>
#include "belay/inspect.hpp"
#include "numbers.hpp"

namespace belay::tool {

using Json = nlohmann::ordered_json;

/// JSON has no NaN or infinity, so those become the strings "nan", "inf" and "-inf".
void print_json(Json value);
Json json_of(const Number& number);
Json json_of(const Attributes& attributes);
template <class T>
Json json_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// With control characters escaped, so that a file's text cannot steer the terminal.
void print_line(std::string_view line, std::FILE* stream = stdout);
/// The first row is the heading.
void print_table(const std::vector<std::vector<std::string>>& rows);

std::string text_of(Json value);
std::string size_text(std::uint64_t bytes);
/// For example "1 launch" or "2 launches".
std::string counted(std::int64_t count, std::string_view one, std::string_view several);
std::string_view name_of(FileFormat format);
std::string_view name_of(Compression compression);
std::string_view distribution_of(const StoredArray& array);
std::vector<std::uint64_t> shape_of(const StoredArray& array);
/// For example "float64 [100 x 3]".
std::string kind_of(const StoredArray& array);

/// Reports on standard error once the work has taken a second.
class ProgressLine {
 public:
  explicit ProgressLine(std::string task) : task_(std::move(task)) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void update(std::uint64_t done, std::uint64_t total);
  [[nodiscard]] ProgressCallback callback() {
    return [this](std::uint64_t done, std::uint64_t total) { update(done, total); };
  }

 private:
  using Clock = std::chrono::steady_clock;
  std::string task_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_ + std::chrono::seconds(1);
  bool is_on_screen_ = false;
};

}  // namespace belay::tool
