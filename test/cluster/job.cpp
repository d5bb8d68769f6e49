// A job that does what its arguments say, with belay's options from BELAY_* variables.

#include <mpi.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <thread>

#include "belay/belay.hpp"
#include "belay/inspect.hpp"
#include "job_state.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view usage = R"(usage: cluster_job [--multiple] [--keep-going] ACTION...
  --multiple     ask for MPI_THREAD_MULTIPLE, in place of plain MPI_Init
  --keep-going   go on after an error
  start, resume  begin; what is restored is compared with what was saved
  run=STEP       go on to this step or to a stop, and wait for the saves
  fall, give-up  fail the next step once, or until belay gives up
  suspend        end and leave the node copies; otherwise the job closes
  pause=FILE     write rank 0's pid to FILE, and wait until FILE is removed
  look=PATH      see on every rank whether it exists, which an NFS client remembers
  touch=FILE, remove=PATH
  check=FOLDER   verify every checkpoint there, and compare it with what was saved
It exits with 1 after any error.
)";

class Job {
 public:
  Job() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    fill(0);
    for (std::size_t array = 0; array < arrays_.size(); ++array) {
      state_.bind(job_arrays[array], arrays_[array]);
    }
  }

  void try_to(const std::string& action) try {
    const std::size_t equals = action.find('=');
    act(action.substr(0, equals), equals == std::string::npos ? "" : action.substr(equals + 1));
  } catch (const Error& error) {
    failed_ = true;
    say("error " + std::string(to_string(error.code())) + ": " + error.what());
  }

  [[nodiscard]] bool failed() const { return failed_; }

 private:
  void act(const std::string& verb, const std::string& value) {
    if (verb == "start") return service().start();
    if (verb == "resume") return resume();
    if (verb == "run") return run(std::stoll(value));
    if (verb == "fall") return fall();
    while (verb == "give-up") fall();
    if (verb == "suspend" || verb == "close") return end(verb == "suspend");
    if (verb == "pause") return on_rank_zero([&] { pause(value); });
    if (verb == "look") return say(value + (any(fs::exists(value)) ? " exists" : " is missing"));
    if (verb == "touch") return on_rank_zero([&] { std::ofstream{value}; });
    if (verb == "remove") return on_rank_zero([&] { fs::remove_all(value); });
    if (verb == "check") return check(value);
    throw Error(ErrorCode::invalid_argument, "there is no action " + verb);
  }

  Service& service() {
    const auto log = [this](Severity severity, std::string_view text) {
      if (severity == Severity::warning) say("warning: " + std::string(text));
    };
    if (!service_) service_.emplace(MPI_COMM_WORLD, state_, Options{.logger = log});
    return *service_;
  }

  void resume() {
    if (const auto copy = service().resume()) return confirm("resumed", *copy);
    say("started afresh");
  }

  void run(std::int64_t last_step) {
    while (service().step() < last_step && !service().stop_reason()) {
      fill(service().step() + 1);
      std::ignore = service().finish_step();
    }
    service().wait();
    say((service().stop_reason() ? "stopped at " : "reached ") + std::to_string(service().step()));
  }

  void fall() {
    fill(service().step() + 1);
    confirm("fell back to", service().finish_step(false).value().restored);
  }

  void end(bool keeps_node_copies) {
    if (auto ending = std::exchange(service_, std::nullopt)) {
      keeps_node_copies ? ending->suspend() : ending->close();
    }
  }

  static void pause(const fs::path& file) {
    std::ofstream(file) << getpid() << '\n';
    while (fs::exists(file)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  void check(const fs::path& folder) {
    int damaged = 0;
    on_rank_zero([&] {
      const auto listed = list_checkpoints(folder);
      for (const ListedCheckpoint& entry : listed) {
        const std::string problem = problem_with(entry.path);
        if (!problem.empty()) say(entry.path.string() + ": " + problem);
        damaged += problem.empty() ? 0 : 1;
      }
      say(std::to_string(listed.size()) + " checked, " + std::to_string(damaged) + " damaged");
    });
    if (any(damaged > 0)) throw Error(ErrorCode::damaged, "not all checkpoints are sound");
  }

  void fill(std::int64_t step) {
    for (std::size_t array = 0; array < arrays_.size(); ++array) {
      arrays_[array] = job_bytes(array, step, rank_, ranks_);
    }
  }

  void confirm(const std::string& event, const SnapshotCopy& copy) {
    const auto restored = arrays_;
    fill(copy.step);
    if (any(restored != arrays_)) throw Error(ErrorCode::damaged, "wrong data was restored");
    say(event + " " + std::to_string(copy.step) + " from " + std::string(to_string(copy.level)));
  }

  static bool any(bool here) {
    int count = here ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return count > 0;
  }

  void on_rank_zero(const std::function<void()>& work) const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_ == 0) work();
    MPI_Barrier(MPI_COMM_WORLD);
  }

  void say(const std::string& line) const {
    if (rank_ == 0) std::cout << line << '\n' << std::flush;
  }

  int rank_ = 0;
  int ranks_ = 0;
  std::array<std::vector<std::uint8_t>, job_arrays.size()> arrays_;
  Registry state_;
  std::optional<Service> service_;
  bool failed_ = false;
};

bool perform(const std::vector<std::string>& actions, bool keeps_going) {
  Job job;
  for (const std::string& action : actions) {
    if (keeps_going || !job.failed()) job.try_to(action);
  }
  job.try_to("close");
  return !job.failed();
}

}  // namespace
}  // namespace belay::test

int main(int argc, char** argv) {
  std::vector<std::string> actions(argv + 1, argv + argc);
  const bool multiple = std::erase(actions, "--multiple") > 0;
  const bool keeps_going = std::erase(actions, "--keep-going") > 0;
  if (actions.empty() || actions.front().starts_with('-')) {
    std::cerr << belay::test::usage;
    return 2;
  }
  int provided = 0;
  multiple ? MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided) : MPI_Init(&argc, &argv);
  const bool went_well = belay::test::perform(actions, keeps_going);
  MPI_Finalize();
  return went_well ? 0 : 1;
}
