#pragma once

#include <vector>

#include "mallocplus/spaces.hpp"
#include "restore/device_reader.hpp"

namespace belay::detail {

/// Reads stored arrays into fresh buffers, in the type and the space that the registry wants.
class StagedRead {
 public:
  explicit StagedRead(Spaces& spaces) : spaces_(&spaces) {}

  /// Local. The buffer that will hold these rows of array number `array`, with room for ghosts.
  Buffer add(std::size_t array, const ArraySpec& stored, const SpecPtr& wanted, RowRange rows,
             std::uint64_t ghost_rows);
  /// Collective.
  void read(const Comm& comm, SnapshotReader& reader);

  [[nodiscard]] bool needs_conversion() const { return !conversions_.empty(); }
  /// Local. Throws for a value that does not fit.
  void convert_all();

 private:
  struct Conversion {
    const ArraySpec* stored;
    SpecPtr wanted;
    Buffer from;
    std::byte* to;
    std::uint64_t rows;
  };

  Spaces* spaces_;
  std::vector<ReadRequest> host_reads_;
  std::vector<DeviceRead> device_reads_;
  std::vector<Conversion> conversions_;
};

}  // namespace belay::detail
