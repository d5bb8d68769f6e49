// FTI_Checkpoint against the native call of the same level, on the same arrays. Each rank is a
// node. These write where the node cases and the disk cases do.

#include <fmt/core.h>
#include <fti.h>

#include <fstream>

#include "scratch_folder.hpp"
#include "workload.hpp"

namespace belay::bench {
namespace {

Options native_options(int level, const std::filesystem::path& folder) {
  if (level == 4) return fixed_options({.disk = {.directory = folder, .keep = 1}});
  const int half = ranks() / 2;
  const std::array schemes{no_redundancy, partner, Redundancy{half, half}};
  return fixed_options(
      {.node = {.directory = folder, .redundancy = schemes[level - 1], .ranks_per_node = 1}});
}

void start_fti(const std::filesystem::path& folder, const Workload& load) {
  const std::filesystem::path config = folder / "config.fti";
  if (rank() == 0) {
    std::ofstream(config) << fmt::format(
        "[basic]\nnode_size = 1\ngroup_size = {}\nverbosity = 3\nckpt_dir = {}\nglbl_dir = {}\n",
        ranks(), (folder / "local").string(), (folder / "global").string());
  }
  require(FTI_Init(config.c_str(), MPI_COMM_WORLD) == FTI_SCES, "FTI_Init has failed");
  int id = 0;
  for (const AnyArray& array : load.arrays()) {
    FTI_Protect(id++, array.write_bytes().data(), static_cast<std::int64_t>(array.size()),
                array.type() == Scalar::float64 ? FTI_DBLE : FTI_INTG);
  }
}

void time_fti_level(benchmark::State& state, int level) {
  const ScratchFolder folder = level == 4 ? ScratchFolder::on_disk() : ScratchFolder::on_node();
  Workload load(standard_bytes, Storage::bound);
  Service native(MPI_COMM_WORLD, load.state(), native_options(level, folder.path() / "native"));
  start_fti(folder.path(), load);

  bool is_sound = true;
  std::int32_t saved = 0;
  const Action through_fti = [&] {
    saved = load.generation();
    is_sound = FTI_Checkpoint(saved, level) == FTI_DONE && is_sound;
  };
  const Action natively = [&] {
    native.snapshot({.step = native.step() + 1, .level = level == 4 ? Level::disk : Level::node});
    native.wait();
  };
  compare(state, load.bytes(), [&] { load.change(); }, {"fti", through_fti},
          {{"native", natively}});

  load.change();
  is_sound = FTI_Recover() == FTI_SCES && load.holds(saved) && is_sound;
  is_sound = FTI_Finalize() == FTI_SCES && is_sound;
  native.close();
  require(is_sound, "FTI did not save and recover correctly");
}

}  // namespace

void add_fti_cases() {
  for (int level = 1; level <= 4; ++level) {
    add_case(fmt::format("fti_level{}", level), 15, [=](benchmark::State& state) {
      if (level == 1 || level == 4 || ranks() % 2 == 0) return time_fti_level(state, level);
      state.SkipWithError("skipped: run it on an even number of ranks");
    });
  }
}

}  // namespace belay::bench
