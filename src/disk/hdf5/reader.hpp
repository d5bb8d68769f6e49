#pragma once

#include <memory>

#include "disk/byte_source.hpp"
#include "disk/native/layout.hpp"

namespace belay::detail {

/// Gives the datasets of an HDF5 file as plain bytes, without MPI. They must not outlive it.
class Hdf5Reader {
 public:
  /// `bytes` is the same file, through which contiguous datasets are read directly.
  Hdf5Reader(const std::filesystem::path& path, FileSource& bytes, int retries);
  Hdf5Reader(const Hdf5Reader&) = delete;
  Hdf5Reader& operator=(const Hdf5Reader&) = delete;
  ~Hdf5Reader();

  /// Throws ErrorCode::unknown_format if belay did not write the file.
  std::unique_ptr<ByteSource> open_index();
  std::unique_ptr<ByteSource> open_array(const Catalog& catalog, std::size_t array);

 private:
  struct Open;
  std::unique_ptr<Open> open_;
};

}  // namespace belay::detail
