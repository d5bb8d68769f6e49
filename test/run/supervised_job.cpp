// Programs that know nothing of belay run. They take their options from BELAY_* variables.
//
//   supervised_job KIND STEPS

#include <fti.h>

#include <belay/belay.hpp>
#include <chrono>
#include <cmath>
#include <thread>

namespace {

void take_step(double& value) {
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  ++value;
}

void run_with_fti(int steps) {
  double value = 0;
  FTI_Init("config.fti", MPI_COMM_WORLD);
  FTI_Protect(0, &value, 1, FTI_DBLE);
  while (value < steps) {
    FTI_Snapshot();
    take_step(value);
  }
  FTI_Finalize();
}

void run(const std::string& kind, int steps) {
  double value = 0;
  belay::Registry state;
  state.bind("value", value, {.checks = belay::finite});
  belay::Service service(MPI_COMM_WORLD, state);
  if (kind == "side_job")
    belay::Service(MPI_COMM_WORLD, state, {.read_environment = false, .is_the_run = false})
        .suspend();
  const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  service.resume([&](belay::Checkpoint& checkpoint) {
    for (int again = 1; again != 0; MPI_Bcast(&again, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
      checkpoint.restore(state);
      again = kind == "slow_restore" && std::chrono::steady_clock::now() < until ? 1 : 0;
    }
  });
  while (value < steps) {
    take_step(value);
    if (kind == "unstable" && value == 3) value = NAN;
    std::ignore = service.finish_step();
    if (kind == "goes_on" && service.stop_reason()) service.clear_stop();
  }
  if (kind != "never_closes") return service.close();
  MPI_Finalize();
  std::_Exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  MPI_Init(&argc, &argv);
  const std::string kind = argv[1];
  kind == "fti" ? run_with_fti(std::stoi(argv[2])) : run(kind, std::stoi(argv[2]));
  MPI_Finalize();
  return kind == "fails_late" ? 3 : 0;
}
