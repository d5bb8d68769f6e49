#include "node/node_folders.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "base/message.hpp"
#include "base/text.hpp"
#include "disk/codec.hpp"
#include "node/part_format.hpp"
#include "node/private_storage.hpp"

namespace belay::detail {
namespace {

namespace fs = std::filesystem;

// The ranks of a killed job may outlive its mpiexec by a moment.
constexpr int lock_tries = 25;
constexpr std::chrono::milliseconds lock_pause(20);

fs::path absolute_folder(const fs::path& folder, bool resolved) {
  std::error_code error;
  fs::path path = fs::absolute(folder, error);
  if (!error && resolved) path = fs::weakly_canonical(path, error);
  if (error) fail(ErrorCode::io_failed, {.path = folder}, "cannot find it: {}", error.message());
  return path.has_filename() ? path : path.parent_path();
}

std::string identity_of(const Options& options) {
  if (!options.node.run_name.empty()) return "name " + options.node.run_name;
  if (options.disk.directory.empty())
    return "working folder " + absolute_folder(".", true).string();
  return "checkpoints " + absolute_folder(options.disk.directory, true).string();
}

Comm split_into_nodes(const Comm& comm, int ranks_per_node) {
  if (ranks_per_node <= 0) return comm.split_by_host();
  MPI_Comm node = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split(comm.handle(), comm.rank() / ranks_per_node, 0, &node),
            "MPI_Comm_split");
  return Comm(node);
}

// In the order of their first ranks.
std::vector<int> number_nodes(const Comm& comm, const Comm& node) {
  std::int64_t negated = -comm.rank();
  node.max({&negated, 1});
  const auto first = static_cast<int>(-negated);
  std::vector<int> node_of(comm.size());
  check_mpi(MPI_Allgather(&first, 1, MPI_INT, node_of.data(), 1, MPI_INT, comm.handle()),
            "MPI_Allgather");
  int nodes = 0;
  for (int rank = 0; rank < comm.size(); ++rank) {
    node_of[rank] = node_of[rank] == rank ? nodes++ : node_of[node_of[rank]];
  }
  return node_of;
}

[[noreturn]] void refuse(const fs::path& folder, const std::string& identity) {
  fail(ErrorCode::in_use, {.path = folder},
       "another live job has the same identity ({}); give each job its own node.run_name",
       printable(identity));
}

}  // namespace

std::vector<fs::path> find_run_folders(FileSystem& files, const fs::path& root,
                                       const std::string& run) {
  std::vector<fs::path> folders;
  for (const std::string& node : files.list(root)) {
    if (!is_node_folder_name(node) || !is_own_folder(root / node)) continue;
    for (const std::string& name : run.empty() ? files.list(root / node) : std::vector{run}) {
      const fs::path folder = root / node / name;
      if (is_run_folder_name(name) && is_own_folder(folder)) folders.push_back(folder);
    }
  }
  return folders;
}

void remove_if_empty(const fs::path& folder) {
  ::rmdir(folder.c_str());
  const fs::path node = folder.parent_path();
  if (is_node_folder_name(node.filename().native())) ::rmdir(node.c_str());
}

NodeFolders::Claim::Claim(FileSystem& files, Path folder, const std::string& launch)
    : folder_(std::move(folder)) {
  const Path path = folder_ / node_lock_name;
  const PrivateFile before(path);
  lock_ = files.lock(path);
  const PrivateFile after(path);  // The last holder may have removed the first.
  files.open(path, OpenMode::write)->write(0, bytes_of(launch));
}

NodeFolders::Claim::~Claim() {
  lock_.reset();
  remove_if_empty(folder_);
}

NodeFolders::NodeFolders(const Comm& comm, const Options& options, FileSystem& files)
    : files_(files), rank_(comm.rank()) {
  MessageWriter out;
  comm.agree([&] {
    if (rank_ != 0) return;
    const Path& named = options.node.directory;
    std::random_device random;
    out.put_text(absolute_folder(named.empty() ? default_node_root() : named, false).string());
    out.put_text(identity_of(options)).put_text(fmt::format("{:08x}{:08x}\n", random(), random()));
  });
  MessageReader in(comm.broadcast(out.bytes(), 0));
  root_ = in.get_text();
  identity_ = in.get_text();
  launch_ = in.get_text();

  Comm node = split_into_nodes(comm, options.node.ranks_per_node);
  const auto error = attempt([&] { claim_all(comm, node); });
  node.free();
  if (error) throw Error(*error);
}

void NodeFolders::claim_all(const Comm& comm, const Comm& node) {
  node_of_ = number_nodes(comm, node);
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (node_of_[rank] == node_of_[rank_]) mates_.push_back(rank);
  }
  folders_ = {root_ / node_folder_name(node_of_[rank_]) / run_folder_name(identity_)};

  // Nodes that share a file system see each other's folders, so each step waits for all.
  std::vector<Path> held_by_others;
  comm.agree([&] { mend(); });
  comm.agree([&] {
    if (leads()) held_by_others = adopt_others();
  });
  comm.agree([&] {
    for (const Path& folder : held_by_others) require_ours(folder);
  });

  MessageWriter out;
  for (const Path& folder : folders_) out.put_text(folder.string());
  folders_.clear();
  for (MessageReader in(node.broadcast(out.bytes(), 0)); !in.done();) {
    folders_.emplace_back(in.get_text());
  }
}

void NodeFolders::mend() {
  const bool has_lock = !claims_.empty() && is_own_file(own() / node_lock_name);
  if (leads() && !has_lock && !claims_.empty()) claims_.front().reset();
  for (int tries = 1;; ++tries) {
    const auto error = attempt([&] {
      make_node_root(root_);
      make_private_folder(own().parent_path());
      make_private_folder(own());
      if (leads() && !has_lock) claim_own();
    });
    if (!error) return;
    // A job that is ending removes the folders that it finds empty.
    const bool is_held = error->code() == ErrorCode::in_use;
    std::error_code ignored;
    const bool is_gone = !fs::exists(own(), ignored) && fs::is_directory(root_, ignored);
    if (tries == lock_tries && is_held) refuse(own(), identity_);
    if (tries == lock_tries || !(is_held || is_gone)) throw Error(*error);
    std::this_thread::sleep_for(lock_pause);
  }
}

void NodeFolders::claim_own() {
  claims_.resize(std::max<std::size_t>(claims_.size(), 1));
  claims_.front() = std::make_unique<Claim>(files_, own(), launch_);
}

std::vector<fs::path> NodeFolders::adopt_others() {
  std::vector<Path> held_by_others;
  for (const Path& folder : find_run_folders(files_, root_, own().filename())) {
    if (folder == own()) continue;
    const auto error = attempt([&] {
      make_private_folder(folder);
      claims_.push_back(std::make_unique<Claim>(files_, folder, launch_));
    });
    if (error && error->code() != ErrorCode::in_use) throw Error(*error);
    (error ? held_by_others : folders_).push_back(folder);
  }
  return held_by_others;
}

void NodeFolders::require_ours(const Path& folder) const {
  std::string launch(launch_.size(), '\0');
  std::ignore =
      files_.open(folder / node_lock_name, OpenMode::read)->read(0, writable_bytes_of(launch));
  if (launch != launch_) refuse(folder, identity_);
}

fs::path NodeFolders::pattern() const { return root_ / "node-*" / own().filename(); }

bool NodeFolders::keeps(int writer) const {
  if (std::ranges::binary_search(mates_, writer)) return writer == rank_;
  return mates_[writer % mates_.size()] == rank_;
}

}  // namespace belay::detail
