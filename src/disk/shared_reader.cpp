#include "disk/shared_reader.hpp"

#include "comm/message.hpp"
#include "disk/byte_source.hpp"
#include "disk/checkpoint_file.hpp"

namespace belay::detail {
namespace {

/// Rank 0 reads the head for all. After that, each rank fetches just what it needs.
class SharedReader final : public SnapshotReader {
 public:
  SharedReader(const Comm& comm, const std::filesystem::path& path, FileSystem& files, int retries)
      : comm_(comm) {
    std::string head;
    comm_.agree([&] {
      if (comm_.rank() == 0) head = file_.emplace(path, files, retries).head();
    });
    head = comm_.broadcast(std::move(head), 0);
    comm_.agree([&] {
      if (!file_) file_.emplace(path, files, retries, head);
    });
  }

  const Contents& contents() const override { return file_->contents(); }

  std::vector<RowRange> written_rows() override {
    std::vector<RowRange> rows;
    comm_.agree([&] {
      rows.resize(contents().arrays.size());
      if (comm_.rank() >= contents().ranks) return;
      for (std::size_t array = 0; array < rows.size(); ++array) {
        rows[array] = file_->written_rows(array, comm_.rank());
      }
    });
    return rows;
  }

  void read(std::span<const ReadRequest> requests) override {
    comm_.agree([&] {
      for (const ReadRequest& request : requests) {
        file_->read(request.array, request.rows, request.destination);
      }
    });
  }

  bool is_shared() const override { return true; }

  void read_here(std::size_t array, std::uint64_t offset, std::span<std::byte> bytes) override {
    file_->read_bytes(array, offset, bytes);
  }

 private:
  Comm comm_;
  std::optional<CheckpointFile> file_;
};

void put_entry(MessageWriter& out, const ListedCheckpoint& entry) {
  out.put_text(entry.path.string()).put(entry.info).put(entry.crashed_restores);
  out.put(entry.problem.has_value());
  if (entry.problem) out.put_error(*entry.problem);
}

Candidate get_candidate(MessageReader& in) {
  Candidate candidate{in.get_text(), in.get<SnapshotInfo>(), std::nullopt, in.get<int>()};
  if (in.get<bool>()) candidate.problem = in.get_error();
  return candidate;
}

}  // namespace

std::vector<Candidate> share_candidates(
    const Comm& comm, const std::function<std::vector<ListedCheckpoint>()>& list) {
  MessageWriter out;
  comm.agree([&] {
    if (comm.rank() != 0) return;
    for (const ListedCheckpoint& entry : list()) put_entry(out, entry);
  });
  MessageReader in(comm.broadcast(out.bytes(), 0));
  std::vector<Candidate> candidates;
  while (!in.done()) candidates.push_back(get_candidate(in));
  return candidates;
}

std::vector<Candidate> find_checkpoints(const Comm& comm,
                                        const std::filesystem::path& file_or_folder,
                                        FileSystem& files, int read_retries) {
  return share_candidates(comm, [&]() -> std::vector<ListedCheckpoint> {
    const FileStatus status =
        with_retries(read_retries, [&] { return files.status(file_or_folder); });
    if (!status.exists()) {
      fail(ErrorCode::nothing_to_restore, {.path = file_or_folder}, "no such file or folder");
    }
    if (status.kind == FileStatus::Kind::folder) {
      return list_current(file_or_folder, files, read_retries);
    }
    return {inspect_file(file_or_folder, files, read_retries)};
  });
}

std::unique_ptr<SnapshotReader> open_checkpoint(const Comm& comm, const std::filesystem::path& file,
                                                FileSystem& files, int read_retries) {
  return std::make_unique<SharedReader>(comm, file, files, read_retries);
}

}  // namespace belay::detail
