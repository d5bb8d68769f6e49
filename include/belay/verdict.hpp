#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "belay/fields.hpp"
#include "belay/snapshot_info.hpp"

namespace belay {

/// What one of the application's own checks found on this rank. A bool converts to it.
struct CheckResult {
  CheckResult(bool is_passed = true) : passed(is_passed) {}
  CheckResult(const char*) = delete;  // It would convert to true.
  static CheckResult failed(std::string why, std::string array = {},
                            std::optional<std::uint64_t> index = {}) {
    CheckResult result(false);
    result.why = std::move(why);
    result.array = std::move(array);
    result.index = index;
    return result;
  }

  bool passed;
  std::string why;
  std::string array;
  std::optional<std::uint64_t> index;
};

/// How far a conserved sum may move: by `relative` times its reference value, plus `absolute`.
struct Tolerance {
  double relative = 1e-9;
  double absolute = 0;
};

/// The numbers of one array, name of patches or field in Service::conserve_sum. Each term is a
/// number times its weights, rounded to a double.
struct SumTerms {
  std::string array{};
  std::string component{};  ///< Of a field. All of them, if empty.
  /// If set, what has this name holds a weight for each element: an array of the same size, patches
  /// of the same keys and shapes, or a field of the same boxes and one component. It may be
  /// scratch.
  std::string weights{};
  /// If set, `weights` holds integers, such as levels, that pick the weight from here.
  std::vector<double> weight_table{};
};

/// How far one name fails its checks, on all ranks together.
struct BadCells {
  std::string array{};
  /// Of elements, or of a field's cells with any bad component. Each box's copy of a node counts.
  std::uint64_t count = 0;
  /// For a field: the corners of the smallest box that holds them all.
  CellIndex first{};
  CellIndex last{};
  bool operator==(const BadCells&) const = default;
};

/// Why a state was judged bad. The same on all ranks. Of several faults it names one on the finest
/// level of a field, and of those the first on the lowest rank. It names a conserved sum only if
/// nothing else is wrong.
struct Fault {
  enum class Kind { array_check, user_check, conserved_sum, replicas_differ, replay_differs };

  Kind kind = Kind::array_check;
  std::string check{};                   ///< The name of the user's check or of the sum.
  std::string array{};                   ///< Empty if no one array is at fault.
  std::optional<std::uint64_t> index{};  ///< Of the element, on its rank or in its patch.
  std::optional<int> rank{};
  std::string reason{};                ///< The whole fault in one line.
  std::optional<std::uint64_t> key{};  ///< Of the patch.
  CellIndex cell{};                    ///< Of a field, in place of the index and the key.
  std::string component{};
  std::optional<double> value{};  ///< The number that failed an array's checks.
  /// Every name that fails its checks on any rank, in order.
  std::vector<BadCells> bad_cells{};
  int level = 0;  ///< Of the field.
};

/// A step was judged bad and has been taken back.
struct Fall {
  /// 1 asks for a plain replay, after which a transient fault has left no trace. From 2 on, the
  /// fault has come back: change something.
  int attempt = 1;
  std::int64_t failed_step = 0;
  SnapshotCopy restored{};
  Fault fault{};
};

}  // namespace belay
