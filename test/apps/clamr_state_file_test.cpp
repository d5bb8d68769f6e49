#include <hdf5.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "apps/clamr_support.hpp"
#include "io/digest.hpp"
#include "io/initial_state.hpp"

namespace clamr::test {
namespace {

using std::filesystem::path;

struct Row {
  Cell cell;  // Counted from the first real cell.
  Water water{10, 0, 0};
};

// A state as CLAMR would store it.
struct Saved {
  Grid grid;
  std::int64_t step = 0;
  double time = 0;
  std::vector<Row> rows{};

  [[nodiscard]] std::string column(int which) const {
    std::string bytes;
    for (const auto& [cell, water] : rows) {
      const std::array mesh{cell.i + (1 << cell.level), cell.j + (1 << cell.level), cell.level};
      const std::array fields{water.h, water.u, water.v};
      if (which < 3) bytes.append(reinterpret_cast<const char*>(&mesh[which]), 4);
      if (which >= 3) bytes.append(reinterpret_cast<const char*>(&fields[which - 3]), 8);
    }
    return bytes;
  }
};

constexpr std::array<const char*, 6> column_names{"i", "j", "level", "H", "U", "V"};

template <class T>
void put(std::string& bytes, std::size_t offset, T value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

std::string crx_bytes(const Saved& saved) {
  std::string bytes(768, '\0');
  put(bytes, 0, std::array{101, saved.grid.n, saved.grid.n, saved.grid.levels, 2});
  put(bytes, 36, static_cast<std::int32_t>(saved.step));
  put(bytes, 76, saved.time);
  bytes.replace(100, 7, "storage");
  put(bytes, 108, static_cast<std::int32_t>(saved.rows.size()));
  for (int which = 0; which < 6; ++which) {
    if (which >= 3) bytes += column_names[which] + std::string(29, '\0');
    bytes += saved.column(which);
  }
  return bytes + std::string(334, '\0');
}

// Leaves out the dataset or attribute called `omitted`.
void write_hdf5(const path& where, const Saved& saved, std::string_view omitted = "",
                std::int64_t extra_cells = 0) {
  const hid_t file = H5Fcreate(where.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const hsize_t count = saved.rows.size();
  const hid_t space = H5Screate_simple(1, &count, nullptr);
  for (int which = 0; which < 6; ++which) {
    if (column_names[which] == omitted) continue;
    const hid_t type = which < 3 ? H5T_NATIVE_INT32 : H5T_NATIVE_DOUBLE;
    const hid_t dataset =
        H5Dcreate2(file, column_names[which], type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, saved.column(which).data());
    H5Dclose(dataset);
  }
  const hid_t scalar = H5Screate(H5S_SCALAR);
  const auto add = [&](const char* name, hid_t type, auto value) {
    if (name == omitted) return;
    const hid_t attribute = H5Acreate2(file, name, type, scalar, H5P_DEFAULT, H5P_DEFAULT);
    H5Awrite(attribute, type, &value);
    H5Aclose(attribute);
  };
  add("nx", H5T_NATIVE_INT32, saved.grid.n);
  add("ny", H5T_NATIVE_INT32, saved.grid.n);
  add("levmx", H5T_NATIVE_INT32, saved.grid.levels);
  add("cycle", H5T_NATIVE_INT64, saved.step);
  add("ncells", H5T_NATIVE_INT64, static_cast<std::int64_t>(count) + extra_cells);
  add("time", H5T_NATIVE_DOUBLE, saved.time);
  H5Sclose(scalar);
  H5Sclose(space);
  H5Fclose(file);
}

// Shuffled, and with a ring of boundary cells.
Saved save(const Model& alone, std::int64_t step) {
  Saved saved{alone.state.grid, step, alone.state.time};
  for (Index row = 0; row < alone.state.size(); ++row) {
    saved.rows.push_back({alone.state.cells()[row], alone.state.water()[row]});
  }
  for (int along = 0; along < saved.grid.n; ++along) {
    for (const int edge : {-1, saved.grid.n}) {
      saved.rows.insert(saved.rows.end(), {{{0, along, edge}}, {{0, edge, along}}});
    }
  }
  std::shuffle(saved.rows.begin(), saved.rows.end(), std::mt19937(7));
  return saved;
}

Saved uniform(Grid grid) {
  Saved saved{grid};
  for (int at = 0; at < grid.n * grid.n; ++at)
    saved.rows.push_back({{0, at % grid.n, at / grid.n}});
  return saved;
}

void split(Saved& saved, Cell cell) {
  std::erase_if(saved.rows, [&](const Row& row) { return row.cell == cell; });
  for (int which = 0; which < 4; ++which) saved.rows.push_back({cell.child(which)});
}

void load(Model& model, const path& file) {
  InitialState(model.team, file).load(model.state, model.solver);
}

class StateFile : public testing::Test {
 protected:
  void write(const std::function<void()>& work) { Team(MPI_COMM_WORLD).on_root(work); }
  void write(const std::string& bytes) {
    write([&] { write_file(file, bytes); });
  }
  Report run_from_file(const std::string& flags) {
    return run("--initial-state " + file.string() + " " + flags);
  }
  void expect_refused(std::string_view words, belay::ErrorCode code = belay::ErrorCode::damaged) {
    Model model;
    EXPECT_TRUE(all_throw(code, words, [&] { load(model, file); }));
    EXPECT_EQ(error_of([&] { load(model, file); }).path(), file);
  }
  void expect_refused(const Saved& saved, std::string_view words) {
    write(crx_bytes(saved));
    expect_refused(words);
    write([&] { write_hdf5(file, saved); });
    expect_refused(words);
  }

  TempDir folder;
  path file = folder / "state";
};

TEST_F(StateFile, RunGoesOnFromEitherFormatAsIfItHadNeverStopped) {
  Model model(Problem::circle, {11, 3}, MPI_COMM_SELF);
  model.take_steps(20);
  const Saved saved = save(model, 20);
  const std::string as_saved = digest_of(model.team, model.state);
  model.take_steps(20);
  for (const bool hdf5 : {false, true}) {
    write([&] { hdf5 ? write_hdf5(file, saved) : write_file(file, crx_bytes(saved)); });
    for (const char* at_once : {"-t 20", "-t 3", "--end-time 0"}) {
      const Ending ending = run_from_file(at_once).ending.value();
      EXPECT_EQ(ending.digest, as_saved);
      EXPECT_EQ(ending.step, 20);
      EXPECT_EQ(ending.time, saved.time);
    }
    const Report report = run_from_file("-t 40 -n 11 -l 3 --inject nan@20 --inject kill@19");
    EXPECT_EQ(report.error.value_or(""), "");
    EXPECT_EQ(report.ending.value().digest, digest_of(model.team, model.state));
    const TempDir backups;
    const std::string resume = " -c 7 --resume --dir " + backups.path().string();
    EXPECT_FALSE(run_from_file("-t 30" + resume).restarted_from);
    const Report resumed = run_from_file("-t 40" + resume);
    EXPECT_EQ(resumed.restarted_from.value().step, 30);
    EXPECT_EQ(resumed.ending.value().digest, report.ending.value().digest);
    EXPECT_THROW(run_from_file("-n 12"), UsageError);
    EXPECT_THROW(run_from_file("-l 2"), UsageError);
  }
}

TEST_F(StateFile, DigestIsTheMd5OfTheArraysInZOrder) {
  Saved saved = uniform({3, 0});
  for (Row& row : saved.rows) row.water = {1.0 + row.cell.i, 2.0 * row.cell.j, -3};
  write(crx_bytes(saved));
  const std::array mesh{0, 0, 0, 0, 0, 0, 0, 0, 0,  //
                        0, 1, 0, 1, 2, 2, 0, 1, 2,  //
                        0, 0, 1, 1, 0, 1, 2, 2, 2};
  const std::array<double, 27> water{1,  2,  1,  2,  3,  3,  1,  2,  3,  //
                                     0,  0,  2,  2,  0,  2,  4,  4,  4,  //
                                     -3, -3, -3, -3, -3, -3, -3, -3, -3};
  std::string bytes(sizeof mesh + sizeof water, '\0');
  put(bytes, 0, mesh);
  put(bytes, sizeof mesh, water);
  std::array<unsigned char, 16> md5{};
  EVP_Digest(bytes.data(), bytes.size(), md5.data(), nullptr, EVP_md5(), nullptr);
  const std::string digest = run_from_file("-t 0").ending.value().digest;
  ASSERT_EQ(digest.size(), 32);
  for (int at = 0; at < 16; ++at)
    EXPECT_EQ(std::stoi(digest.substr(2 * at, 2), nullptr, 16), md5[at]);
}

TEST_F(StateFile, InconsistentMeshIsRefused) {
  Saved good = uniform({4, 3});
  split(good, {0, 1, 1});
  const auto changed = [&](const std::function<void(Saved&)>& change) {
    Saved saved = good;
    change(saved);
    return saved;
  };
  expect_refused(changed([](Saved& s) { s.rows.pop_back(); }), "hole");
  expect_refused(changed([](Saved& s) { s.rows[0] = s.rows[9]; }), "overlap");
  expect_refused(changed([](Saved& s) { s.rows.push_back({{2, 15, 15}}); }), "overlap");
  expect_refused(changed([](Saved& s) { s.rows[3].cell.i = 1 << 30; }), "outside the grid");
  expect_refused(changed([](Saved& s) { s.rows[3].cell.level = 4; }), "outside the grid");
  expect_refused(changed([](Saved& s) { s.rows[3].water.h = -1; }), "H = -1");
  expect_refused(changed([](Saved& s) { s.rows[3].water.v = std::nan(""); }), "V = nan");
  expect_refused(changed([](Saved& s) { s.grid.levels = 40; }), "finest level");
  expect_refused(changed([](Saved& s) { s.grid.n = 60000; }), "cell count");
  expect_refused(changed([](Saved& s) { s.grid.n = -4; }), "grid size");
  expect_refused(changed([](Saved& s) { s.step = -1; }), "step");
  expect_refused(changed([](Saved& s) { s.time = HUGE_VAL; }), "time");
}

TEST_F(StateFile, UnbalancedMeshIsRefusedWhereverItIsCut) {
  for (int place = 0; place < 16; ++place) {
    Saved saved = uniform({4, 4});
    Cell cell{0, place % 4, place / 4};
    const int inward = (cell.i < 2 ? 1 : 0) + (place % 3 == 0 ? 2 : 0);
    for (int level = 0; level < 2 + place % 3; ++level, cell = cell.child(inward))
      split(saved, cell);
    write(crx_bytes(saved));
    expect_refused("more than one level");
  }
}

TEST_F(StateFile, BrokenOrForeignFileIsRefused) {
  using belay::ErrorCode;
  expect_refused("No such file", ErrorCode::io_failed);
  const Saved saved = uniform({4, 1});
  std::string bytes = crx_bytes(saved);
  for (const std::string& foreign : {std::string(), bytes.substr(0, 50), std::string(5000, 'x')}) {
    write(foreign);
    expect_refused("not a CLAMR state", ErrorCode::unknown_format);
  }
  write(bytes.substr(0, bytes.size() - 1));
  expect_refused("truncated");
  write(bytes + "x");
  expect_refused("too long");
  write(std::string(bytes).replace(768 + 12 * 16, 1, "Q"));
  expect_refused("array H");
  for (const std::int32_t count : {-1, INT32_MAX}) {
    put(bytes, 108, count);
    write(bytes);
    expect_refused(std::to_string(count) + " cells");
  }

  write([&] { write_hdf5(file, saved, "V"); });
  expect_refused("no dataset V");
  write([&] { write_hdf5(file, saved, "levmx"); });
  expect_refused("levmx");
  write([&] { write_hdf5(file, saved, "", std::int64_t{1} << 50); });
  expect_refused("ncells");
  write([&] { std::filesystem::resize_file(file, 1000); });
  expect_refused("truncated");
  file = folder.path();
  expect_refused("not a regular file", ErrorCode::io_failed);
}

TEST(ClamrStates, HaveTheirKnownCellsAndMasses) {
  for (const auto& [name, cells, mass] :
       {std::tuple{"n32-l1-cycle00100.crx", 1204, 10727.041069638477},
        {"n128-l2-cycle01000.crx", 19768, 171754.68253603845},
        {"n128-l2-cycle03000.crx", 23932, 171754.68253603837}}) {
    const auto file = reference_data(path("clamr") / name);
    if (!file) GTEST_SKIP();
    Model model;
    load(model, *file);
    EXPECT_EQ(model.solver.total_cells(), cells);
    EXPECT_NEAR(total_mass(model.team, model.state) / mass, 1, 1e-13);
  }
}

TEST(ClamrStates, InHdf5HaveTheMassThatTheyState) {
  for (const char* name : {"n256-l2-cycle09000.h5", "n512-l3-cycle06000.h5"}) {
    const auto file = reference_data(path("clamr") / name);
    if (!file) GTEST_SKIP();
    Model model;
    load(model, *file);
    double mass = 0;
    const hid_t hdf5 = H5Fopen(file->c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
    const hid_t attribute = H5Aopen(hdf5, "mass", H5P_DEFAULT);
    H5Aread(attribute, H5T_NATIVE_DOUBLE, &mass);
    H5Aclose(attribute);
    H5Fclose(hdf5);
    EXPECT_NEAR(total_mass(model.team, model.state) / mass, 1, 1e-13);
    model.take_steps(3);
  }
}

TEST(ClamrStates, ContinuedRunStaysCloseToClamr) {
  const auto earlier = reference_data("clamr/n128-l2-cycle01000.crx");
  const auto later = reference_data("clamr/n128-l2-cycle03000.crx");
  if (!earlier || !later) GTEST_SKIP();
  Model ours;
  Model theirs;
  load(ours, *earlier);
  load(theirs, *later);
  ours.run_until(theirs.state.time);
  const double distance = relative_distance(ours.coarse_depth(), theirs.coarse_depth());
  if (rank() == 0) std::printf("  distance from CLAMR: %.3g\n", distance);
  EXPECT_LT(distance, 0.10);
}

}  // namespace
}  // namespace clamr::test
