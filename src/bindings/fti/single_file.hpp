#pragma once

#include <optional>

#include "belay/inspect.hpp"
#include "catalog.hpp"
#include "config.hpp"

// The file of FTI_L4_H5_SINGLE: an HDF5 checkpoint with a field for each global dataset.

namespace belay::fti {

/// Where the bytes of a variable are for the time of the write.
using VariableBytes = std::function<std::span<std::byte>(int id)>;

/// Collective. Returns the file's name.
std::filesystem::path write_single_file(MPI_Comm comm, const Config& config, const Catalog& catalog,
                                        int id, const VariableBytes& bytes_of);

/// Local. The one that was written last comes first, after those that cannot be opened.
std::vector<std::filesystem::path> single_files(const Config& config);

/// One that is open for a restart. Calls are local unless they take a communicator.
class SingleFile {
 public:
  /// The one that was written last, of those that are sound.
  static std::optional<SingleFile> open_newest(MPI_Comm comm, const Config& config);

  [[nodiscard]] const std::filesystem::path& path() const { return file_.path(); }
  [[nodiscard]] int id() const {
    return static_cast<int>(static_cast<std::uint32_t>(file_.contents().info.step));
  }
  [[nodiscard]] Extents extents_of(const std::string& dataset) const;
  /// Of the variable's subset. Throws unless the file has that.
  [[nodiscard]] std::uint64_t bytes_of(const Catalog& catalog, int id) const;
  /// Changes the variables only once all have been read.
  void read(const Catalog& catalog, std::span<const int> ids);

 private:
  explicit SingleFile(const std::filesystem::path& path) : file_(path) {}
  [[nodiscard]] const StoredArray& stored(const std::string& dataset) const;

  CheckpointReader file_;
};

}  // namespace belay::fti
