#include <malloc.h>

#include <cmath>
#include <fstream>

#include "support/disk_fixture.hpp"
#include "support/patch_owner.hpp"

namespace belay::test {
namespace {

struct Footprint {
  std::int64_t heap_bytes = 0;
  std::int64_t resident_bytes = 0;
  std::int64_t files = 0;
  std::int64_t mappings = 0;
  /// MPI numbers its handles from a list of free ones, so a leak drives the number of a new one up.
  std::map<std::string, int> new_handles{};
};

Footprint footprint() {
  Footprint now{.heap_bytes = static_cast<std::int64_t>(mallinfo2().uordblks)};
  std::ifstream("/proc/self/statm") >> now.resident_bytes >> now.resident_bytes;
  now.resident_bytes *= sysconf(_SC_PAGESIZE);
  now.files = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  now.mappings = std::ranges::count(read_file("/proc/self/maps"), '\n');

  constexpr int number_bits = 0xfffff;  // MPICH has the kind of handle above them.
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Info info = MPI_INFO_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  int key = 0;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  MPI_Recv_init(&key, 1, MPI_INT, 0, 0, comm, &request);
  MPI_Info_create(&info);
  MPI_Type_contiguous(2, MPI_INT, &type);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
  now.new_handles = {{"communicator", MPI_Comm_c2f(comm) & number_bits},
                     {"request", MPI_Request_c2f(request) & number_bits},
                     {"info", MPI_Info_c2f(info) & number_bits},
                     {"datatype", MPI_Type_c2f(type) & number_bits},
                     {"key", key & number_bits}};
  MPI_Comm_free_keyval(&key);
  MPI_Type_free(&type);
  MPI_Info_free(&info);
  MPI_Request_free(&request);
  MPI_Comm_free(&comm);
  return now;
}

class Soak : public OnDisk {};
INSTANTIATE_TEST_SUITE_P(, Soak, both_formats);

TEST_P(Soak, AHundredThousandSnapshotsLeaveMemoryAndHandlesFlat) {
  const TempDir nodes("/dev/shm");
  Options settings = options(100);
  settings.memory = {.depth = 6, .budget = 300'000, .thinning = true};
  settings.node = {
      .every = 40, .directory = nodes.path(), .redundancy = partner, .ranks_per_node = 1};
  settings.logger = [](Severity, std::string_view) {};
  Registry state;
  const auto cells = state.allocate<double>("cells", 4000, {.checks = finite});
  PatchOwner code(state, "level/patches");
  state.bind_stream("note", [](std::ostream& out) { out << "text"; }, [](std::istream&) {});
  Service service(MPI_COMM_WORLD, state, settings);
  service.start();

  std::uint64_t calls = 0;
  const auto take_steps = [&](std::uint64_t count) {
    for (const std::uint64_t last = service.statistics()[Level::memory].saves + count;
         service.statistics()[Level::memory].saves < last;) {
      ++calls;
      std::ranges::fill(cells.overwrite(4000 + (calls % 997)), calls % 331 == 0 ? NAN : 1.0);
      code.set((calls % 16 * ranks()) + rank(), {1 + (calls % 7), 9}, 0, calls);
      if (calls % 10 == 0 && !service.snapshot_group("level")) service.rollback_group("level");
      if (calls % 1009 == 0) service.rollback(service.snapshots().back().id);
      std::ignore = service.finish_step();
    }
    service.wait();
    return footprint();
  };
  const Footprint early = take_steps(10'000);
  const Footprint late = take_steps(90'000);
  service.close();

  EXPECT_LT(late.heap_bytes - early.heap_bytes, 512 << 10);
  EXPECT_LT(late.resident_bytes - early.resident_bytes, 2 << 20);
  EXPECT_LE(late.files, early.files + 2);  // A slot may be open or not.
  EXPECT_LE(late.mappings, early.mappings + 8);
  for (const auto& [kind, number] : late.new_handles) EXPECT_LT(number, 300) << kind;
  if (rank() != 0) return;
  for (const Footprint& then : {early, late}) {
    fmt::print("heap {} KiB, resident {} KiB, {} files, {} mappings\n", then.heap_bytes >> 10,
               then.resident_bytes >> 10, then.files, then.mappings);
  }
  const Statistics& counts = service.statistics();
  fmt::print("{} snapshots, {} node copies, {} checkpoints, {} falls\n",
             counts[Level::memory].saves, counts[Level::node].saves, counts[Level::disk].saves,
             counts.falls);
}

}  // namespace
}  // namespace belay::test
