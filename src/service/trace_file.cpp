#include "service/trace_file.hpp"

#include <optional>

#include "disk/mpi_file.hpp"

namespace belay::detail {
namespace {

constexpr std::string_view trace_opening =
    R"({"displayTimeUnit":"ms","traceEvents":[)"
    "\n"
    R"({"ph":"M","name":"process_sort_index","pid":1,"args":{"sort_index":0}})";
constexpr std::string_view trace_ending = "\n]}\n";

}  // namespace

TraceFile::TraceFile(const Comm& comm, const std::filesystem::path& path, FileSystem& files)
    : comm_(comm), end_(std::ssize(trace_opening)) {
  comm_.agree([&] {
    if (comm_.rank() != 0) return;
    if (path.filename().native().find(':') != std::string::npos) {
      fail(ErrorCode::invalid_argument, {.path = path}, "MPI-IO cannot take a colon in this name");
    }
    path_ = std::filesystem::absolute(path);
    const std::string text = fmt::format("{}{}", trace_opening, trace_ending);
    const auto file = files.open(path_, OpenMode::create);
    file->resize(0);
    file->write(0, std::as_bytes(std::span(text)));
    file->close();
  });
  path_ = comm_.broadcast(path_, 0);
}

// The file is not held open, because a destructor could not close it.
void TraceFile::append(std::string& events) {
  std::int64_t before = std::ssize(events);
  std::int64_t total = before;
  comm_.sum({&total, 1});
  if (total == 0) return;
  comm_.sum_below({&before, 1});
  std::optional<MpiPath> name;
  comm_.agree([&] {
    if (comm_.rank() == comm_.size() - 1) events += trace_ending;
    name.emplace(path_);
  });

  MPI_File file = MPI_FILE_NULL;
  const int opened =
      MPI_File_open(comm_.handle(), name->c_str(), MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  comm_.agree([&] { check_io(opened, "open it", path_); });
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  MPI_Status status{};
  const int count = static_cast<int>(events.size());
  const int wrote =
      MPI_File_write_at_all(file, end_ + before, events.data(), count, MPI_BYTE, &status);
  const int closed = MPI_File_close(&file);
  comm_.agree([&] {
    check_io(wrote, "write it", path_);
    int written = 0;
    MPI_Get_count(&status, MPI_BYTE, &written);
    if (count != 0 && written != count)
      fail(ErrorCode::no_space, {.path = path_}, "a write was cut short");
    check_io(closed, "close it", path_);
  });
  end_ += total;
}

}  // namespace belay::detail
