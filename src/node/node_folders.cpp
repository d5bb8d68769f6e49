#include "node/node_folders.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "base/text.hpp"
#include "comm/exchange.hpp"
#include "comm/message.hpp"
#include "io/claim_watch.hpp"
#include "node/part_format.hpp"
#include "node/private_storage.hpp"

namespace belay::detail {
namespace {

namespace fs = std::filesystem;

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

// In the order of their first ranks.
std::vector<int> number_nodes(const Comm& comm, int ranks_per_node) {
  Comm node = comm.split_into_nodes(ranks_per_node);
  const std::int64_t first = -node.max(-comm.rank());
  node.free();
  std::vector<int> node_of;
  for (int nodes = 0; const std::int64_t its_first : comm.gather_on_all({first})) {
    node_of.push_back(its_first == std::ssize(node_of) ? nodes++ : node_of[its_first]);
  }
  return node_of;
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

std::vector<fs::path> run_folders_at(const fs::path& path, FileSystem& files) {
  if (files.status(path).kind != FileStatus::Kind::folder) return {};
  const std::string name = path.filename();
  if (is_run_folder_name(name))
    return is_own_folder(path) ? std::vector{path} : std::vector<fs::path>();
  std::vector<fs::path> folders = find_run_folders(files, path, "");
  if (!folders.empty() || !is_node_folder_name(name)) return folders;
  for (const std::string& inner : files.list(path)) {
    if (is_run_folder_name(inner) && is_own_folder(path / inner)) folders.push_back(path / inner);
  }
  return folders;
}

void require_own_launch(const Comm& comm, const RefusedFolders& refused,
                        const std::string& launch) {
  comm.agree_on();  // Our own ranks may still be taking a claim over.
  comm.agree([&] {
    for (const auto& [folder, error] : refused) {
      const auto owner = ClaimSighting::of(folder / node_lock_name);
      // A full disk leaves a claim without a record, which cannot be told from one of ours.
      if (owner && owner->record && owner->record->launch != launch) throw Error(error);
    }
  });
}

void remove_if_empty(const fs::path& folder) {
  ::rmdir(folder.c_str());
  const fs::path node = folder.parent_path();
  if (is_node_folder_name(node.filename().native())) ::rmdir(node.c_str());
}

NodeFolders::HeldFolder::~HeldFolder() {
  if (!claim) return;
  claim.reset();
  std::ignore = attempt([&] { remove_if_empty(path); });
}

NodeFolders::NodeFolders(const Comm& comm, const Options& options, const Log& log,
                         FileSystem& files)
    : files_(files), rank_(comm.rank()) {
  MessageWriter out;
  comm.agree([&] {
    if (rank_ != 0) return;
    const Path& named = options.node.directory;
    std::random_device random;
    out.put_text(absolute_folder(named.empty() ? default_node_root() : named, false).string());
    out.put_text(identity_of(options)).put_text(fmt::format("{:08x}{:08x}", random(), random()));
  });
  MessageReader in(comm.broadcast(out.bytes(), 0));
  root_ = in.get_text();
  identity_ = in.get_text();
  claiming_ = {.timeout = options.disk.claim_timeout,
               .launch = in.get_text(),
               .is_private = true,
               .on_wait = [&](const std::string& why) { log.warning("{}", why); }};
  node_of_ = number_nodes(comm, options.node.ranks_per_node);
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (node_of_[rank] == node_of_[rank_]) mates_.push_back(rank);
  }
  folders_ = {root_ / node_folder_name(node_of_[rank_]) / run_folder_name(identity_)};
  held_.emplace_back(own());

  // A full node must not prevent a restart.
  const auto error = attempt([&] { mend(); });
  const bool is_full = error && error->code() == ErrorCode::no_space;
  comm.agree_on(is_full ? std::nullopt : error);
  adopt_others(comm, leads() && !is_full);
  claiming_.timeout = {};
  claiming_.on_wait = nullptr;
}

void NodeFolders::claim(HeldFolder& folder) const {
  const auto error =
      attempt([&] { folder.claim = files_.claim(folder.path / node_lock_name, claiming_); });
  if (!error) return;
  if (error->code() != ErrorCode::in_use) throw Error(*error);
  throw reworded(*error, "{}. Both have the same identity ({}), which node.run_name sets",
                 error->cause(), printable(identity_));
}

void NodeFolders::mend() {
  constexpr int most_tries = 25;
  for (int tries = 1;; ++tries) {
    const auto error = attempt([&] {
      make_node_root(root_);
      make_private_folder(own().parent_path());
      make_private_folder(own());
      const auto& held = held_.front().claim;
      if (!leads() || (held && held->is_held())) return;
      was_lost_ = was_lost_ || held;
      claim(held_.front());
    });
    if (!error) return;
    // A job that is ending removes the folders that it finds empty.
    const bool is_gone = error->code() == ErrorCode::io_failed && !look_up(own()) && look_up(root_);
    if (tries == most_tries || !is_gone) throw Error(*error);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void NodeFolders::settle(bool is_ours) {
  if (!is_ours && was_lost_) held_.front().claim.reset();
  was_lost_ = was_lost_ && !is_ours;
}

// Nodes that share a file system see each other's folders, and all try for those that no node of
// this launch has. Whoever claims one has it.
void NodeFolders::adopt_others(const Comm& comm, bool adopts) {
  RefusedFolders refused;
  comm.agree([&] {
    if (!adopts) return;
    for (const Path& folder : find_run_folders(files_, root_, own().filename())) {
      if (folder == own()) continue;
      const auto error = attempt([&] {
        make_private_folder(folder);
        claim(held_.emplace_back(folder));
        folders_.push_back(folder);
      });
      if (!error || error->code() == ErrorCode::no_space) continue;
      if (error->code() != ErrorCode::in_use) throw Error(*error);
      refused.emplace_back(folder, *error);
    }
  });
  require_own_launch(comm, refused, claiming_.launch);
  std::vector<Letter> letters;
  for (const int mate : std::span(mates_).subspan(1)) {
    for (const Path& folder : std::span(folders_).subspan(1)) letters.push_back({mate, folder});
  }
  for (const Letter& letter : deliver_letters(comm, std::move(letters))) {
    folders_.emplace_back(letter.text);
  }
}

fs::path NodeFolders::pattern() const { return root_ / "node-*" / own().filename(); }

bool NodeFolders::keeps(int writer) const {
  if (std::ranges::binary_search(mates_, writer)) return writer == rank_;
  return mates_[writer % mates_.size()] == rank_;
}

}  // namespace belay::detail
