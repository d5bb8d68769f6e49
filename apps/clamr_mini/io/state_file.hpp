#pragma once

#include <filesystem>
#include <memory>

#include "io/file_checks.hpp"
#include "mesh/views.hpp"

namespace clamr {

/// What a file says about itself, unchecked.
struct StateHeader {
  std::int64_t nx = 0;
  std::int64_t ny = 0;
  std::int64_t levels = 0;
  std::int64_t step = 0;
  std::int64_t rows = 0;  ///< With CLAMR's ring of boundary cells.
  double time = 0;
};

/// A state that CLAMR wrote. All calls are local, and throw belay::Error.
class StateFile {
 public:
  virtual ~StateFile() = default;
  /// Rows as they are stored: unsorted, and counted from the ring of boundary cells.
  virtual void read(std::uint64_t first, std::size_t count, Cells cells, Fields water) = 0;

  StateHeader header;
};

/// A backup of CLAMR's serial build.
std::unique_ptr<StateFile> open_crx(const std::filesystem::path& path);
/// The same arrays as HDF5 datasets. Returns nothing if the file is not HDF5.
std::unique_ptr<StateFile> open_if_hdf5(const std::filesystem::path& path);

}  // namespace clamr
