#include "belay/checkpoint.hpp"

#include "base/float_env.hpp"
#include "base/mix.hpp"
#include "comm/ballot.hpp"
#include "disk/shared_reader.hpp"
#include "restore/open_checkpoint.hpp"

namespace belay {
namespace {

using detail::OpenCheckpoint;

std::unique_ptr<OpenCheckpoint> open_newest(const detail::Comm& comm,
                                            const std::filesystem::path& path) {
  const detail::Vote vote{.arguments = detail::mix_text(0, path.native())};
  count_votes(comm, vote).settle();
  const int retries = DiskOptions{}.read_retries;
  auto files = detail::make_posix_file_system();
  const auto candidates = find_checkpoints(comm, path, *files, retries);
  for (const detail::Candidate& candidate : candidates) {
    if (candidate.problem && candidate.problem->code() == ErrorCode::too_new) {
      throw Error(*candidate.problem);
    }
    if (candidate.problem) continue;
    auto reader = open_checkpoint(comm, candidate.path, *files, retries);
    return std::make_unique<OpenCheckpoint>(comm, std::move(reader), Level::disk, candidate.path,
                                            std::move(files));
  }
  if (!candidates.empty()) throw Error(*candidates.front().problem);
  detail::fail(ErrorCode::nothing_to_restore, {.path = path},
               "there is no checkpoint in this folder");
}

}  // namespace

OpenCheckpoint& OpenCheckpoint::of(const Checkpoint& checkpoint) {
  if (!checkpoint.open_) fail(ErrorCode::invalid_call, "the checkpoint has been moved from");
  return *checkpoint.open_;
}

Checkpoint::Checkpoint(MPI_Comm comm, const std::filesystem::path& path) {
  const detail::DefaultFloatEnv float_env;
  detail::Comm own = detail::Comm(comm).duplicate();
  try {
    open_ = own.together([&] { return open_newest(own, path); });
  } catch (const Error&) {
    own.free();  // All ranks have come here together.
    throw;
  }
}

Checkpoint::Checkpoint(std::unique_ptr<OpenCheckpoint> open) : open_(std::move(open)) {}
Checkpoint::Checkpoint(Checkpoint&&) noexcept = default;
Checkpoint& Checkpoint::operator=(Checkpoint&&) noexcept = default;
Checkpoint::~Checkpoint() = default;

const Contents& Checkpoint::contents() const { return OpenCheckpoint::of(*this).contents(); }
Level Checkpoint::level() const { return OpenCheckpoint::of(*this).level(); }
const std::filesystem::path& Checkpoint::path() const { return OpenCheckpoint::of(*this).path(); }

bool Checkpoint::has_other_process_grid() const {
  return OpenCheckpoint::of(*this).has_other_process_grid();
}

std::vector<PatchInfo> Checkpoint::patches(std::string_view name) {
  std::vector<PatchInfo> patches;
  OpenCheckpoint::of(*this).list_patches(
      name, false,
      [&](const auto& /*spec*/, const detail::PatchTable& share) { patches = share.patches(); });
  return patches;
}

std::vector<BoxInfo> Checkpoint::boxes(std::string_view field) {
  std::vector<BoxInfo> boxes;
  OpenCheckpoint::of(*this).list_patches(
      field, true,
      [&](const auto& spec, const detail::PatchTable& share) { boxes = share.boxes(*spec.field); });
  return boxes;
}

void Checkpoint::restore(Registry& registry, const RestoreOptions& options) {
  OpenCheckpoint::of(*this).restore(*detail::Access::table(registry), options);
}

void Checkpoint::close() { OpenCheckpoint::of(*this).close(); }

}  // namespace belay
