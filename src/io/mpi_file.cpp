#include "io/mpi_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "comm/comm.hpp"

namespace belay::detail {

void check_io(int result, std::string_view action, const std::filesystem::path& path) {
  if (result == MPI_SUCCESS) return;
  int kind = 0;
  MPI_Error_class(result, &kind);
  std::array<char, MPI_MAX_ERROR_STRING> buffer{};
  int length = 0;
  MPI_Error_string(result, buffer.data(), &length);
  // MPICH gives a stack of lines, with the cause last.
  std::string_view text(buffer.data(), length);
  text.remove_prefix(text.rfind('\n') + 1);
  const bool full = kind == MPI_ERR_NO_SPACE || kind == MPI_ERR_QUOTA ||
                    text.find("No space left") != std::string_view::npos ||
                    text.find("quota") != std::string_view::npos;
  fail(full ? ErrorCode::no_space : ErrorCode::io_failed, {.path = path},
       "cannot {} through MPI-IO: {}", action, text);
}

namespace {

class MpiHandle {
 public:
  MpiHandle(const std::filesystem::path& path, OpenMode mode, MPI_Comm self, const Hints& hints)
      : name(path) {
    if (mode == OpenMode::create) ::unlink(path.c_str());
    // MPI would not look again for a name that this node remembers as missing.
    refresh_lookups(path.parent_path());
    const int access = MPI_MODE_RDWR | (mode == OpenMode::create ? MPI_MODE_CREATE : 0);
    check_io(MPI_File_open(self, name.c_str(), access, MpiHints(hints).get(), &file), "open it",
             path);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  }
  MpiHandle(const MpiHandle&) = delete;
  MpiHandle& operator=(const MpiHandle&) = delete;
  ~MpiHandle() {
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
  }

  MpiPath name;
  MPI_File file = MPI_FILE_NULL;
};

// The handle comes first, so that it is MPI that creates the file, with the hints. The descriptor
// does what MPI has no call for.
class MpiFile final : private MpiHandle, public PosixFile {
 public:
  MpiFile(const std::filesystem::path& path, OpenMode mode, MPI_Comm self, const Hints& hints)
      : MpiHandle(path, mode, self, hints), PosixFile(path, OpenMode::write), path_(path) {}

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    constexpr std::size_t most = std::size_t{1} << 30;
    while (!bytes.empty()) {
      const auto count = static_cast<int>(std::min(most, bytes.size()));
      MPI_Status status;
      check_io(MPI_File_write_at(file, static_cast<MPI_Offset>(offset), bytes.data(), count,
                                 MPI_BYTE, &status),
               "write it", path_);
      int written = 0;
      MPI_Get_count(&status, MPI_BYTE, &written);
      // Open MPI reports a full disk only in this way.
      if (written <= 0) fail_with_errno(ENOSPC, "write it through MPI-IO", path_);
      bytes = bytes.subspan(written);
      offset += written;
    }
  }

  void sync() override {
    check_io(MPI_File_sync(file), "sync it", path_);
    // Some MPIs skip the sync or drop its error.
    PosixFile::sync();
  }

  void close() override {
    const int result = MPI_File_close(&file);
    file = MPI_FILE_NULL;
    check_io(result, "close it", path_);
    PosixFile::close();
  }

 private:
  std::filesystem::path path_;
};

}  // namespace

SelfComm::~SelfComm() {
  if (!mpi_has_ended()) std::ignore = attempt([&] { comm_.free(); });
}

MpiPath::MpiPath(const std::filesystem::path& path) : name_(path) {
  if (name_.find(':') == std::string::npos) return;
  folder_.emplace(path.parent_path(), O_PATH | O_DIRECTORY);
  name_ = fmt::format("/proc/self/fd/{}/{}", folder_->get(), path.filename().string());
}

MpiHints::MpiHints(const Hints& hints) {
  if (hints.empty()) return;
  check_mpi(MPI_Info_create(&info_), "MPI_Info_create");
  for (const auto& [key, value] : hints) MPI_Info_set(info_, key.c_str(), value.c_str());
}

MpiHints::~MpiHints() {
  if (info_ != MPI_INFO_NULL) MPI_Info_free(&info_);
}

void validate_hints(const Hints& hints) {
  for (const auto& [key, value] : hints) {
    if (key.empty() || key.size() >= MPI_MAX_INFO_KEY || value.empty() ||
        value.size() >= MPI_MAX_INFO_VAL) {
      fail(ErrorCode::invalid_argument,
           "the MPI-IO hint '{}' needs a name of 1 to {} bytes and a value of 1 to {}",
           key.substr(0, 100), MPI_MAX_INFO_KEY - 1, MPI_MAX_INFO_VAL - 1);
    }
  }
}

std::unique_ptr<File> open_mpi_file(const std::filesystem::path& path, OpenMode mode, MPI_Comm self,
                                    const Hints& hints) {
  return std::make_unique<MpiFile>(path, mode, self, hints);
}

}  // namespace belay::detail
