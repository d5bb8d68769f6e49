// Protects a block-structured code that owns its boxes and subcycles its fine level.
//
//   belay_blocks LAST_STEP [BAD_STEP [BAD_SUBSTEP]]
//
// Goes on from ./backups on any number of ranks. The last two arguments are steps at which a NaN is
// put, once, into the coarse and into the fine level.

#include <mpi.h>

#include <belay/belay.hpp>
#include <charconv>
#include <cmath>
#include <iostream>
#include <string>

#include "hierarchy.hpp"

namespace {

struct Arguments {
  std::int64_t last_step = 0;
  std::int64_t bad_step = 0;
  std::int64_t bad_substep = 0;
};

belay::BoxInfo box_of(int level, blocks::Key key) {
  const int side = blocks::cells_per_side[level];
  return {{key / blocks::blocks_per_side * side, key % blocks::blocks_per_side * side},
          {side, side}};
}

void bind_level(belay::Registry& state, const std::string& name, blocks::Hierarchy& mesh,
                int level) {
  const int side = blocks::cells_per_side[level];
  const auto list = [&mesh, level](belay::FieldBoxes<double>& boxes) {
    for (auto& [key, block] : mesh.levels[level]) {
      const auto [origin, shape] = box_of(level, key);
      boxes.add({.origin = origin,
                 .shape = shape,
                 .data = block.values.data(),
                 .ghosts = 1,
                 .version = block.version});
    }
  };
  const auto allocate = [&mesh, level, side](std::span<const belay::BoxInfo> boxes) {
    mesh.levels[level].clear();
    for (const auto& [origin, shape] : boxes)
      mesh.levels[level].try_emplace(
          (origin[0] / side * blocks::blocks_per_side) + (origin[1] / side), side);
  };
  const int cells = side * blocks::blocks_per_side;
  state.bind_field<double>(name,
                           {.domain = {cells, cells},
                            .checks = belay::positive,
                            .has_gaps = level > 0,
                            .level = level,
                            .cell_size = {1.0 / cells, 1.0 / cells}},
                           list, allocate);
}

std::vector<belay::BoxInfo> my_boxes(const blocks::Hierarchy& mesh, int level) {
  std::vector<belay::BoxInfo> boxes;
  for (const blocks::Key key : mesh.my_keys(level)) boxes.push_back(box_of(level, key));
  return boxes;
}

void spoil_once(blocks::Level& level, std::int64_t& bad_step, std::int64_t step) {
  if (step != bad_step) return;
  bad_step = 0;
  if (level.empty()) return;
  level.begin()->second.at(1, 1) = NAN;
  level.begin()->second.version = 0;
}

// Returns false if the fine level fails twice, which leaves the whole step to be taken back.
bool subcycle(blocks::Hierarchy& mesh, belay::Service& service, Arguments& arguments,
              std::ostream& out) {
  if (service.snapshot_group("level1")) return false;
  for (int attempt = 1; attempt <= 2; ++attempt) {
    mesh.advance_fine();
    spoil_once(mesh.levels[1], arguments.bad_substep, service.step() + 1);
    mesh.advance_fine();
    const auto fault = service.check_group("level1");
    if (!fault) return true;
    out << "level 1 alone goes back: " << fault->reason << '\n';
    service.rollback_group("level1");
  }
  return false;
}

void simulate(Arguments arguments, std::ostream& out) {
  blocks::Hierarchy mesh(MPI_COMM_WORLD);
  belay::Registry state;
  state.bind("boxes", mesh.refined, belay::replicated);
  bind_level(state, "level0/u", mesh, 0);
  bind_level(state, "level1/u", mesh, 1);
  belay::Service service(MPI_COMM_WORLD, state,
                         {.memory = {.every = 10}, .disk = {.every = 20, .directory = "backups"}});

  const auto resumed = service.try_resume([&](belay::Checkpoint& checkpoint) {
    checkpoint.restore(state, {.only = {"boxes"}});
    checkpoint.restore(
        state, {.except = {"boxes"},
                .boxes = {{"level0/u", my_boxes(mesh, 0)}, {"level1/u", my_boxes(mesh, 1)}}});
  });
  if (resumed) {
    out << "resumed at step " << resumed->step << '\n';
  } else {
    mesh.initialise();
    service.start();
  }

  while (service.step() < arguments.last_step) {
    const std::int64_t step = service.step() + 1;
    mesh.advance_coarse();
    const bool is_stable = subcycle(mesh, service, arguments, out);
    mesh.average_down();
    if (step % 4 == 0) mesh.regrid();
    spoil_once(mesh.levels[0], arguments.bad_step, step);
    const std::vector<blocks::Key> boxes = mesh.refined;
    if (const auto fall = service.finish_step(is_stable)) {
      out << "step " << step << " goes back to step " << fall->restored.step
          << (boxes == mesh.refined ? "" : ", across a regrid") << ": " << fall->fault.reason
          << '\n';
    }
  }
  service.close();
  const std::uint64_t digest = mesh.digest();
  out << "step " << service.step() << ", " << mesh.refined.size() << " fine blocks, digest "
      << std::hex << digest << '\n';
}

bool parse(std::span<char*> words, Arguments& arguments) {
  const std::array numbers{&arguments.last_step, &arguments.bad_step, &arguments.bad_substep};
  if (words.empty() || words.size() > numbers.size()) return false;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string_view word = words[at];
    const auto [end, error] = std::from_chars(word.begin(), word.end(), *numbers[at]);
    if (error != std::errc{} || end != word.end()) return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::ostream silent(nullptr);
  std::ostream& errors = rank == 0 ? std::cerr : silent;
  int status = 0;
  try {
    if (Arguments arguments; parse({argv + 1, argv + argc}, arguments)) {
      simulate(arguments, rank == 0 ? std::cout : silent);
    } else {
      errors << "usage: belay_blocks LAST_STEP [BAD_STEP [BAD_SUBSTEP]]\n";
      status = 2;
    }
  } catch (const belay::Error& error) {
    errors << error.what() << '\n';
    status = 1;
  }
  MPI_Finalize();
  return status;
}
