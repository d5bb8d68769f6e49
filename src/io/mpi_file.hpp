#pragma once

#include <optional>

#include "comm/comm.hpp"
#include "io/file_system.hpp"
#include "io/posix_file.hpp"

namespace belay::detail {

/// A communicator of this rank alone, so that making and freeing it are local.
class SelfComm {
 public:
  SelfComm() : comm_(Comm(MPI_COMM_SELF).duplicate()) {}
  SelfComm(const SelfComm&) = delete;
  SelfComm& operator=(const SelfComm&) = delete;
  ~SelfComm();

  [[nodiscard]] const Comm& comm() const { return comm_; }

 private:
  Comm comm_;
};

/// A name for a file that any MPI takes. Some read what comes before a colon as a file system's
/// name, so a folder with a colon in its path is reached through a descriptor.
class MpiPath {
 public:
  explicit MpiPath(const std::filesystem::path& path);

  [[nodiscard]] const char* c_str() const { return name_.c_str(); }

 private:
  std::optional<Descriptor> folder_;
  std::string name_;
};

/// Throws ErrorCode::no_space or io_failed unless `result` is MPI_SUCCESS.
void check_io(int result, std::string_view action, const std::filesystem::path& path);

/// Owns an MPI_Info.
class MpiHints {
 public:
  explicit MpiHints(const Hints& hints);
  MpiHints(const MpiHints&) = delete;
  MpiHints& operator=(const MpiHints&) = delete;
  ~MpiHints();

  [[nodiscard]] MPI_Info get() const { return info_; }

 private:
  MPI_Info info_ = MPI_INFO_NULL;
};

/// Throws for a hint at which MPI would abort.
void validate_hints(const Hints& hints);

/// Each rank has a handle of its own. Its data is one long range, which collective buffering could
/// not improve; and no call waits for another rank, so a failure on one cannot hang the rest.
std::unique_ptr<File> open_mpi_file(const std::filesystem::path& path, OpenMode mode, MPI_Comm self,
                                    const Hints& hints);

}  // namespace belay::detail
