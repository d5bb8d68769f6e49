#include <cmath>
#include <cstdlib>

#include "belay/belay.h"
#include "belay/belay.hpp"
#include "c_fixture.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

TEST(CConstants, AreThoseOfTheLibrary) {
  const std::vector<std::pair<int, std::string_view>> codes{
      {BELAY_INVALID_ARGUMENT, "invalid_argument"},
      {BELAY_INVALID_CALL, "invalid_call"},
      {BELAY_DUPLICATE_NAME, "duplicate_name"},
      {BELAY_UNKNOWN_NAME, "unknown_name"},
      {BELAY_TYPE_MISMATCH, "type_mismatch"},
      {BELAY_SIZE_MISMATCH, "size_mismatch"},
      {BELAY_LIMIT_EXCEEDED, "limit_exceeded"},
      {BELAY_OUT_OF_MEMORY, "out_of_memory"},
      {BELAY_RANKS_DISAGREE, "ranks_disagree"},
      {BELAY_CALLBACK_FAILED, "callback_failed"},
      {BELAY_CHECK_FAILED, "check_failed"},
      {BELAY_NOTHING_TO_RESTORE, "nothing_to_restore"},
      {BELAY_DAMAGED, "damaged"},
      {BELAY_GAVE_UP, "gave_up"},
      {BELAY_STATE_INVALID, "state_invalid"},
      {BELAY_MPI_FAILED, "mpi_failed"},
      {BELAY_IO_FAILED, "io_failed"},
      {BELAY_NO_SPACE, "no_space"},
      {BELAY_UNKNOWN_FORMAT, "unknown_format"},
      {BELAY_TOO_NEW, "too_new"},
      {BELAY_SCHEMA_MISMATCH, "schema_mismatch"},
      {BELAY_IN_USE, "in_use"},
      {BELAY_DEVICE_FAILED, "device_failed"}};
  for (const auto& [code, name] : codes) EXPECT_EQ(to_string(static_cast<ErrorCode>(code)), name);
  const std::vector<std::pair<std::uint32_t, Flags>> flags{
      {BELAY_SCRATCH, scratch},         {BELAY_REPLICATED, replicated},
      {BELAY_RANK_LOCAL, rank_local},   {BELAY_KEPT, kept},
      {BELAY_ZEROED, zeroed},           {BELAY_BY_REFERENCE, by_reference},
      {BELAY_LOCAL_INDEX, local_index}, {BELAY_GLOBAL_INDEX, global_index},
      {BELAY_ON_DEVICE, on_device}};
  for (const auto& [bits, flag] : flags) EXPECT_EQ(bits, flag.bits);
}

TEST_F(CApi, AFallBringsBackSizesAndSaysWhy) {
  double cfl = 1;
  EXPECT_OK(belay_allocate(state, "h", BELAY_FLOAT64, 3, 0, "checks=non_negative, max=10"));
  EXPECT_OK(belay_bind(state, "cfl", BELAY_FLOAT64, &cfl, 1, BELAY_REPLICATED | BELAY_KEPT, ""));
  doubles("h")[2] = 7;
  make_service();
  EXPECT_OK(belay_start(service, 5));

  cfl = 0.5;
  EXPECT_OK(belay_resize(state, "h", 900));
  if (is_last_rank()) doubles("h")[800] = 11;
  EXPECT_EQ(finish_step(), 1);
  EXPECT_NE(std::string(belay_fault_reason(service)).find("800"), std::string::npos);
  EXPECT_EQ(to_vector(doubles("h")), (std::vector<double>{0, 0, 7}));
  EXPECT_EQ(cfl, 0.5);
  EXPECT_EQ(finish_step(rank() != 0), 2);
  EXPECT_EQ(finish_step(), 0);

  std::int64_t step = 0;
  int level = -1;
  EXPECT_OK(belay_step(service, &step));
  EXPECT_OK(belay_restored_level(service, &level));
  EXPECT_EQ(step, 6);
  EXPECT_EQ(level, BELAY_LEVEL_MEMORY);
}

TEST_F(CApi, ChecksAndSumsJudgeTheState) {
  std::array<double, 2> mass{1, 2};
  int healthy = 1;
  make_service();
  EXPECT_OK(belay_add_check(
      service, "health", [](void* flag) { return *static_cast<int*>(flag); }, &healthy));
  const auto add = [](belay_sum* sum, void* terms) {
    belay_sum_add(sum, static_cast<double*>(terms), 2);
  };
  EXPECT_OK(belay_conserve(service, "mass", add, mass.data(), 0, 0));
  EXPECT_OK(belay_start(service, 0));
  const auto verdict = [&] {
    int good = -1;
    EXPECT_OK(belay_check(service, 1, &good));
    return std::string(good == 1 ? "good" : belay_fault_reason(service));
  };
  mass[1] = 3;
  EXPECT_NE(verdict().find("mass"), std::string::npos);
  EXPECT_OK(belay_rebase(service, "mass"));
  EXPECT_EQ(verdict(), "good");
  healthy = rank();
  EXPECT_NE(verdict().find("health"), std::string::npos);
}

TEST_F(CApi, ResizableMemoryGoesThroughTheCallback) {
  auto* data = static_cast<std::int32_t*>(std::calloc(6, sizeof(std::int32_t)));
  std::size_t rows = 3;
  bool has_room = true;
  const auto resize = [](void* old, std::size_t bytes, void* room) {
    return *static_cast<bool*>(room) ? std::realloc(old, bytes) : nullptr;
  };
  EXPECT_OK(belay_bind_resizable(state, "pairs", BELAY_INT32, static_cast<void*>(&data), &rows,
                                 resize, &has_room, 0, "row_shape=2"));
  make_service();
  data[5] = 55;
  std::uint64_t first = 0;
  EXPECT_OK(belay_snapshot(service, BELAY_LEVEL_MEMORY, 1, &first));
  EXPECT_OK(belay_resize(state, "pairs", 0));
  EXPECT_EQ(rows, 0U);
  EXPECT_OK(belay_snapshot(service, BELAY_LEVEL_MEMORY, BELAY_CURRENT_STEP, nullptr));

  has_room = !is_last_rank();
  EXPECT_TRUE(fails(belay_rollback(service, first), BELAY_OUT_OF_MEMORY, "'pairs'"));
  has_room = true;
  EXPECT_OK(belay_rollback(service, 0));
  EXPECT_EQ(rows, 3U);
  EXPECT_EQ(data[5], 55);
  std::free(data);
}

TEST_F(CApi, RestartsWithAttributesStreamsAndRestoreOptions) {
  const TempDir folder;
  int seed = 40 + rank();
  const auto save = [](FILE* file, void* value) {
    return std::fwrite(value, sizeof(int), 1, file) == 1 ? 0 : 3;
  };
  const auto load = [](FILE* file, void* value) {
    return std::fread(value, sizeof(int), 1, file) == 1 ? 0 : 3;
  };
  EXPECT_OK(belay_bind_file(state, "seed", save, load, &seed, 0));
  EXPECT_OK(belay_allocate(state, "h", BELAY_FLOAT64, 2, BELAY_BY_REFERENCE, nullptr));
  EXPECT_OK(belay_allocate(state, "next", BELAY_FLOAT64, 2, BELAY_SCRATCH, nullptr));
  EXPECT_OK(belay_set_attribute_text(state, "h", "unit", "m"));
  EXPECT_OK(belay_set_attribute_int(state, "h", "order", 2));
  EXPECT_OK(belay_set_attribute_double(state, "h", "box", 1.5));
  doubles("next")[1] = 4;
  EXPECT_OK(belay_swap(state, "h", "next"));
  EXPECT_OK(belay_set_option(options, "disk.directory", folder.path().c_str()));
  make_service();
  EXPECT_OK(belay_begin_snapshot(service, BELAY_LEVEL_DISK, 9));
  EXPECT_OK(belay_add_to_snapshot(service, "h"));
  doubles("h")[1] = 5;
  EXPECT_OK(belay_commit_snapshot(service, nullptr));
  EXPECT_OK(belay_wait(service));

  seed = 0;
  EXPECT_OK(belay_remove(state, "h"));
  make_service();
  EXPECT_TRUE(fails(belay_resume(service, nullptr), BELAY_SCHEMA_MISMATCH, "'h'"));
  EXPECT_OK(belay_set_option(options, "restore.extra", "adopt"));
  make_service();
  EXPECT_OK(belay_restart(service, folder.path().c_str()));
  EXPECT_EQ(seed, 40 + rank());
  EXPECT_EQ(to_vector(doubles("h")), (std::vector<double>{0, 4}));
  const char* unit = nullptr;
  std::int64_t order = 0;
  double box = 0;
  EXPECT_OK(belay_get_attribute_text(state, "h", "unit", &unit));
  EXPECT_OK(belay_get_attribute_int(state, "h", "order", &order));
  EXPECT_OK(belay_get_attribute_double(state, "h", "box", &box));
  EXPECT_EQ(std::tuple(std::string(unit), order, box), std::tuple("m", 2, 1.5));
  EXPECT_TRUE(
      fails(belay_get_attribute_int(state, "h", "box", &order), BELAY_TYPE_MISMATCH, "box"));
  end_service();
}

TEST_F(CApi, AStopFileEndsTheRun) {
  const TempDir folder;
  EXPECT_OK(belay_set_option(options, "disk.directory", (folder / "backups").c_str()));
  EXPECT_OK(belay_set_option(options, "stop.file", (folder / "stop").c_str()));
  make_service();
  EXPECT_OK(belay_start(service, 0));
  write_file(folder / "stop", "");
  int reason = BELAY_STOP_NONE;
  while (reason == BELAY_STOP_NONE && finish_step() == 0) belay_stop_reason(service, &reason);
  EXPECT_EQ(reason, BELAY_STOP_FILE);
  EXPECT_OK(belay_clear_stop(service));
  EXPECT_OK(belay_stop_reason(service, &reason));
  EXPECT_EQ(reason, BELAY_STOP_NONE);
  end_service();
}

TEST_F(CApi, NullHandlesAreErrors) {
  const auto is_refused = [](int result, std::string_view what) {
    return fails(result, BELAY_INVALID_ARGUMENT, std::string(what) + " is null");
  };
  for (const auto call : {belay_wait, belay_close, belay_suspend}) {
    EXPECT_TRUE(is_refused(call(nullptr), "the service"));
  }
  EXPECT_TRUE(is_refused(belay_finish_step(nullptr, 1, nullptr), "the service"));
  EXPECT_TRUE(is_refused(belay_resume(nullptr, nullptr), "the service"));
  EXPECT_TRUE(is_refused(belay_restart(nullptr, "x"), "the service"));
  EXPECT_TRUE(is_refused(belay_snapshot(nullptr, 1, 0, nullptr), "the service"));
  EXPECT_TRUE(is_refused(belay_step(nullptr, nullptr), "the service"));
  EXPECT_TRUE(is_refused(belay_allocate(nullptr, "h", 0, 1, 0, ""), "the registry"));
  EXPECT_TRUE(is_refused(belay_get_attribute_text(nullptr, "h", "a", nullptr), "the registry"));
  EXPECT_TRUE(is_refused(belay_get(state, nullptr, nullptr, nullptr), "name"));
  EXPECT_TRUE(is_refused(belay_set_option(nullptr, "a", "b"), "handle"));
  EXPECT_TRUE(is_refused(belay_sum_add(nullptr, nullptr, 0), "the sum"));
  EXPECT_TRUE(is_refused(belay_registry_create(nullptr), "the registry"));
  EXPECT_TRUE(
      is_refused(belay_service_create(MPI_COMM_NULL, state, nullptr, &service), "communicator"));
  belay_registry* const here = is_last_rank() ? nullptr : state;
  EXPECT_TRUE(
      is_refused(belay_service_create(MPI_COMM_WORLD, here, nullptr, &service), "registry"));
  EXPECT_STREQ(belay_fault_reason(nullptr), "");
}

TEST_F(CApi, BadArgumentsAreNamed) {
  for (const auto& [details, words] :
       std::vector<std::pair<const char*, const char*>>{{"colour=red", "'colour'"},
                                                        {"row_shape=3y", "'3y'"},
                                                        {"layout=a granule=2", "commas"},
                                                        {"checks=nice", "'nice'"},
                                                        {"min=1;5", "'1;5'"}}) {
    EXPECT_TRUE(fails(belay_allocate(state, "h", BELAY_FLOAT64, 1, 0, details),
                      BELAY_INVALID_ARGUMENT, words));
  }
  EXPECT_TRUE(fails(belay_allocate(state, "h", 33, 1, 0, ""), BELAY_INVALID_ARGUMENT, "'h': 33"));
  EXPECT_TRUE(fails(belay_bind(state, "h", 0, state, SIZE_MAX, 0, "row_shape=4"),
                    BELAY_LIMIT_EXCEEDED, "limit"));
  EXPECT_TRUE(fails(belay_resize(state, "none", 1), BELAY_UNKNOWN_NAME, "none"));
  EXPECT_TRUE(fails(belay_set_option(options, "disk.often", "1"), BELAY_INVALID_ARGUMENT, "often"));
  EXPECT_TRUE(
      fails(belay_set_option(options, "restore.extra", "eat"), BELAY_INVALID_ARGUMENT, "adopt"));
  EXPECT_TRUE(fails(belay_configure(options, MPI_COMM_WORLD, "/no/such"), BELAY_IO_FAILED, "such"));
  if (device_count() == 0) {
    EXPECT_TRUE(fails(belay_allocate(state, "d", BELAY_FLOAT32, 1, BELAY_ON_DEVICE, nullptr),
                      BELAY_DEVICE_FAILED, "GPU"));
  }
}

TEST_F(CApi, AFieldSaysWhereItFailedAndKeepsItsSum) {
  const std::array<std::int64_t, 2> domain{2L * ranks(), 3};
  std::vector<double> values(2UL * 2 * 5, 1);
  const belay_box box{
      .origin = {2L * rank(), 10}, .shape = {2, 3}, .data = values.data(), .ghosts = {0, 1}};
  EXPECT_TRUE(
      fails(belay_bind_field(state, "u", BELAY_FLOAT64, 2, domain.data(), &box, 0, "T.min=0"),
            BELAY_INVALID_ARGUMENT, "'T' is not among the components"));
  EXPECT_OK(belay_bind_field(state, "u", BELAY_FLOAT64, 2, domain.data(), &box, 0,
                             "components=rho E, E.checks=positive, first_cell=0x10"));
  make_service();
  const belay_terms terms{.array = "u", .component = "rho"};
  EXPECT_OK(belay_conserve_sum(service, "mass", &terms, 1, 0, 0));
  std::array<int, 2> calls{};
  const belay_event_function count = [](void* counter) {
    return ++*static_cast<int*>(counter) * 0;
  };
  EXPECT_OK(belay_on_fault(service, count, calls.data()));
  EXPECT_OK(belay_before_capture(service, count, &calls[1]));
  EXPECT_OK(belay_start(service, 0));
  values[10 + 5 + 2] = -4;
  EXPECT_EQ(finish_step(), 1);
  const char* array = nullptr;
  const char* component = nullptr;
  std::array<std::int64_t, 2> cell{};
  std::array<std::int64_t, 2> last{};
  double value = 0;
  EXPECT_OK(belay_fault_place(service, &array, &component, cell.data(), &value));
  EXPECT_STREQ(component, "E");
  EXPECT_EQ(cell, (std::array<std::int64_t, 2>{1, 11}));
  EXPECT_EQ(value, -4);
  std::uint64_t bad = 0;
  EXPECT_OK(belay_bad_cells(service, array, &bad, cell.data(), last.data()));
  EXPECT_EQ(bad, 1UL * ranks());
  EXPECT_EQ(last[0], domain[0] - 1);
  values[1] = 2;
  EXPECT_EQ(finish_step(), 2);
  EXPECT_EQ(calls, (std::array{2, 3}));
}

TEST_F(CApi, BoxesAreAllocatedAsWanted) {
  using Boxes = std::map<std::int64_t, std::vector<double>>;
  const belay_list_function list = [](belay_boxes* out, void* context) {
    for (auto& [origin, values] : *static_cast<Boxes*>(context)) {
      const belay_box box{.origin = {origin}, .shape = {std::ssize(values)}, .data = values.data()};
      belay_add_box(out, &box);
    }
    return 0;
  };
  const belay_allocate_function allocate = [](const belay_box* wanted, std::size_t count,
                                              void* context) {
    Boxes& boxes = *static_cast<Boxes*>(context) = {};
    for (const belay_box& box : std::span(wanted, count)) boxes[box.origin[0]].resize(box.shape[0]);
    return 0;
  };
  const TempDir folder;
  const std::int64_t domain = 2L * ranks();
  Boxes boxes{{2 * rank(), {2.0 * rank(), (2.0 * rank()) + 1}}};
  EXPECT_OK(
      belay_bind_boxes(state, "u", BELAY_FLOAT64, 1, &domain, list, allocate, &boxes, 0, nullptr));
  EXPECT_OK(belay_set_option(options, "disk.directory", folder.path().c_str()));
  make_service();
  EXPECT_OK(belay_snapshot(service, BELAY_LEVEL_DISK, 0, nullptr));
  make_service();
  const std::array<belay_box, 2> wanted{
      {{.origin = {rank()}, .shape = {1}}, {.origin = {ranks() + rank()}, .shape = {1}}}};
  EXPECT_OK(belay_want_boxes(service, "u", 1, wanted.data(), wanted.size()));
  EXPECT_OK(belay_restart(service, folder.path().c_str()));
  EXPECT_EQ(boxes, (Boxes{{rank(), {1.0 * rank()}}, {ranks() + rank(), {1.0 * ranks() + rank()}}}));
  if (is_last_rank()) boxes[domain] = {0};
  EXPECT_TRUE(
      fails(belay_finish_step(service, 1, nullptr), BELAY_INVALID_ARGUMENT, "leaves the domain"));
  end_service();
}

TEST_F(CApi, MistakesOfOneRankFailEverywhere) {
  make_service();
  EXPECT_TRUE(fails(belay_finish_step(service, 1, nullptr), BELAY_INVALID_CALL, "start"));
  EXPECT_EQ(belay_snapshot(service, is_last_rank() ? 9 : BELAY_LEVEL_MEMORY, 0, nullptr),
            BELAY_INVALID_ARGUMENT);
  EXPECT_EQ(belay_restart(service, is_last_rank() ? nullptr : "x"), BELAY_INVALID_ARGUMENT);
  EXPECT_OK(belay_close(service));
  EXPECT_TRUE(fails(belay_wait(service), BELAY_INVALID_CALL, "closed"));
}

}  // namespace
}  // namespace belay::test
