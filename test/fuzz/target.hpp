#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "belay/belay.hpp"

// What libFuzzer and the ordinary tests both run. MPI must be running, on one rank.

namespace belay::test {

using Path = std::filesystem::path;

struct FuzzTarget {
  std::string_view name;
  /// Sound inputs. It may use the empty folder.
  std::vector<std::string> (*seeds)(const Path& folder);
  /// Mends the input's checksums, writes it into the empty folder, and reads it as users would.
  /// Throws belay::Error if it is refused, and std::logic_error if belay breaks a promise.
  void (*run)(const std::string& input, const Path& folder);
};

FuzzTarget belay_target();
FuzzTarget crx_target();
FuzzTarget genericio_target();
FuzzTarget node_target();
FuzzTarget fuzz_target(std::string_view name);

/// Empties the folder first. Returns why the input was refused, if it was.
std::optional<Error> try_input(const FuzzTarget& target, const std::string& input,
                               const Path& folder);

/// An input holds several files with this between them.
inline constexpr std::string_view next_file = "-next file-";
std::vector<std::string> files_in(std::string_view input);

/// Numbers in a file. Those outside it read as 0, and are not written.
struct FileBytes {
  std::string& text;
  bool is_big_endian = false;

  [[nodiscard]] bool holds(std::uint64_t offset, std::uint64_t length) const {
    return offset <= text.size() && length <= text.size() - offset;
  }
  /// Empty unless it lies within the file.
  [[nodiscard]] std::span<const std::byte> range(std::uint64_t offset, std::uint64_t length) const;
  [[nodiscard]] std::uint64_t get(std::uint64_t offset, int width = 8) const;
  void set(std::uint64_t offset, std::uint64_t value, int width = 8) const;
};

/// Mends the checksums of a .belay header at `start` and of its catalog.
void mend_belay_head(const FileBytes& file, std::uint64_t start);
/// What a Blosc frame holds. Empty if it is unsound or large.
std::vector<std::byte> unpacked(std::span<const std::byte> frame);

/// Saves a state with every kind of array, and patches, to the slowest level of `options`.
void save_varied_state(const Options& options, bool with_patches = true);
/// Lists, verifies, reads, restores and converts a file.
void use_checkpoint(const Path& file);

}  // namespace belay::test
