#include "belay/amrex.hpp"

#include <AMReX_MultiFab.H>
#include <AMReX_VisMF.H>
#include <fcntl.h>
#include <unistd.h>

#include "scratch_folder.hpp"
#include "workload.hpp"

namespace belay::bench {
namespace {

using ::amrex::IntVect;
using ::amrex::MultiFab;

constexpr int components = 5;
constexpr int ghosts = 4;

// One level of 200 boxes of 32 cubed, which is about the standard size.
class OneLevel final : public ::amrex::AmrCore {
 public:
  OneLevel()
      : AmrCore(::amrex::Geometry(::amrex::Box(IntVect(0), IntVect(159, 159, 255)),
                                  {{0, 0, 0}, {1, 1, 1}}, 0, {1, 1, 1}),
                {.max_grid_size = {IntVect(32)}}) {}

  void change() {
    if (is_lent) std::swap(now[0], old[0]);
    amrex::overwrite(now[0]).setVal(++generation);
  }
  [[nodiscard]] std::uint64_t bytes() const {
    return sizeof(::amrex::Real) * components * Geom(0).Domain().numPts();
  }

  std::array<MultiFab, 1> now;
  std::array<MultiFab, 1> old;
  ::amrex::Real generation = 0;
  bool is_lent = false;

 private:
  using Boxes = const ::amrex::BoxArray&;
  using Owners = const ::amrex::DistributionMapping&;

  void MakeNewLevelFromScratch(int /*level*/, ::amrex::Real /*time*/, Boxes boxes,
                               Owners owners) override {
    for (auto* data : {&now, &old}) {
      (*data)[0].define(boxes, owners, components, ghosts);
      (*data)[0].setVal(0);
    }
  }
  // There is never a finer level.
  void MakeNewLevelFromCoarse(int /*level*/, ::amrex::Real /*time*/, Boxes /*boxes*/,
                              Owners /*owners*/) override {}
  void RemakeLevel(int /*level*/, ::amrex::Real /*time*/, Boxes /*boxes*/,
                   Owners /*owners*/) override {}
  void ClearLevel(int /*level*/) override {}
  void ErrorEst(int /*level*/, ::amrex::TagBoxArray& /*tags*/, ::amrex::Real /*time*/,
                int /*margin*/) override {}
};

void time_steps(benchmark::State& state, bool is_lent) {
  OneLevel amr;
  amr.is_lent = is_lent;
  amrex::Guard guard(amr, fixed_options({.memory = {.depth = 1}}));
  is_lent ? guard.lent_field("u", amr.now, amr.old, {.checks = finite})
          : guard.field("u", amr.now, {.checks = finite});
  guard.resume_or([&] { amr.InitFromScratch(0); });
  MultiFab copy(amr.boxArray(0), amr.DistributionMap(0), components, ghosts);
  bool is_bad = false;
  ::amrex::Real saved = 0;
  const Action step = [&] {
    is_bad = guard.finish_step() || is_bad;
    saved = amr.generation;
  };
  const Action by_hand = [&] {
    MultiFab::Copy(copy, amr.now[0], 0, 0, components, 0);
    is_bad = amr.now[0].contains_nan(0, components, 0) || is_bad;
  };
  // A lent state may swap only once between two snapshots.
  const Action change = [&] {
    saved == amr.generation ? amr.change() : amr.now[0].setVal(++amr.generation);
  };
  compare(state, amr.bytes(), change, {"step", step}, {{"copy_and_check", by_hand}});
  amr.change();
  guard.rollback();
  require(!is_bad && amr.now[0].min(0) == saved && amr.now[0].max(components - 1) == saved,
          "the level did not restore correctly");
  guard.close();
}

void sync_file(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY);
  fsync(descriptor);
  close(descriptor);
}

void time_checkpoints(benchmark::State& state) {
  const ScratchFolder folder = ScratchFolder::on_disk();
  OneLevel amr;
  amrex::Guard guard(
      amr, fixed_options({.memory = {.depth = 1},
                          .disk = {.every = 1, .directory = folder.path() / "belay", .keep = 1}}));
  guard.field("u", amr.now, {.checks = finite});
  guard.resume_or([&] { amr.InitFromScratch(0); });
  bool is_bad = false;
  const Action save = [&] {
    is_bad = guard.finish_step() || is_bad;
    guard.service().wait();
  };
  const std::string prefix = folder.path() / "state";
  const std::string own_file = ::amrex::Concatenate(prefix + "_D_", rank());
  const Action write = [&] {
    ::amrex::VisMF::Write(amr.now[0], prefix);
    sync_file(own_file);
    if (rank() == 0) sync_file(prefix + "_H");
  };
  compare(
      state, amr.bytes(), [&] { amr.change(); }, {"checkpoint", save},
      {{"vismf", write, [&] { is_bad = !std::filesystem::remove(own_file) || is_bad; }}}, 1);
  const ::amrex::Real saved = amr.generation;
  amr.change();
  guard.restart(folder.path() / "belay");
  require(!is_bad && amr.now[0].min(0) == saved && amr.now[0].max(components - 1) == saved,
          "the checkpoint did not restore correctly");
  guard.close();
}

void add(const std::string& name, int rounds, const std::function<void(benchmark::State&)>& body) {
  add_case(name, rounds, [=](benchmark::State& state) {
    std::array<const char*, 3> words{"belay_bench", "amrex.verbose=0", nullptr};
    int count = 2;
    char** arguments = const_cast<char**>(words.data());
    ::amrex::Initialize(count, arguments);
    body(state);
    ::amrex::Finalize();
  });
}

}  // namespace

void add_amrex_cases() {
  add("amrex_step", 21, [](benchmark::State& state) { time_steps(state, false); });
  add("amrex_lent_step", 21, [](benchmark::State& state) { time_steps(state, true); });
  add("amrex_checkpoint", 9, time_checkpoints);
}

}  // namespace belay::bench
