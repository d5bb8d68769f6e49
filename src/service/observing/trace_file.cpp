#include "service/observing/trace_file.hpp"

#include "io/codec.hpp"
#include "io/shared_write.hpp"

namespace belay::detail {
namespace {

constexpr std::string_view trace_opening =
    R"({"displayTimeUnit":"ms","traceEvents":[)"
    "\n"
    R"({"ph":"M","name":"process_sort_index","pid":1,"args":{"sort_index":0}})";
constexpr std::string_view trace_ending = "\n]}\n";

}  // namespace

TraceFile::TraceFile(Comm comm, const std::filesystem::path& path, FileSystem& files)
    : comm_(std::move(comm)), files_(&files) {
  comm_.agree([&] {
    if (comm_.rank() != 0) return;
    path_ = std::filesystem::absolute(path);
    const FileStatus status = files.status(path_);
    // Creating it replaces a link, which must not be one such as /dev/stdout.
    if (status.exists() &&
        (status.kind != FileStatus::Kind::file || path_.parent_path() == "/dev")) {
      fail(ErrorCode::unknown_format, {.path = path_}, "it is not a regular file");
    }
    files.open(path_, OpenMode::create)->close();
  });
  path_ = comm_.broadcast(path_, 0);
}

void TraceFile::append(std::string& events) {
  if (end_ == 0 && comm_.rank() == 0) events.insert(0, trace_opening);
  std::int64_t before = std::ssize(events);
  std::int64_t total = before;
  comm_.sum({&total, 1});
  if (total == 0) return;
  comm_.sum_below({&before, 1});

  SharedWrite write(comm_.size(), [&](auto, OpenMode mode) { return files_->open(path_, mode); });
  comm_.agree([&] {
    if (comm_.rank() == comm_.size() - 1) events += trace_ending;
    SharedWrite::Range(write, 0, end_ + before, events.size(), 0)
        .write(end_ + before, bytes_of(events));
  });
  write.swap_seams(comm_);
  comm_.agree([&] {
    write.write_seams();
    write.close(false);
  });
  end_ += total;
}

}  // namespace belay::detail
