#include "node_job.hpp"

#include <fstream>

namespace belay::test {

namespace fs = std::filesystem;
using namespace detail;

Options node_options(const fs::path& folder, Redundancy redundancy, int per_node) {
  return {.node = {.directory = folder,
                   .redundancy = redundancy,
                   .ranks_per_node = per_node,
                   .run_name = "test"},
          .read_environment = false};
}

NodeJob::NodeJob(const Options& options, MPI_Comm handle, const fs::path& scratch)
    : comm(handle), files(scratch) {
  const Logger logger = [this](Severity, std::string_view text) { (said += text) += '\n'; };
  store = make_node_store(comm, options, Log(logger, comm.rank()), files);
}

NodeJob::~NodeJob() {
  if (!store || testing::Test::HasFailure() || std::uncaught_exceptions() != 0) return;
  MPI_Barrier(comm.handle());  // Others may still be looking at the files.
  store->close(false);
}

std::shared_ptr<MemoryView> NodeJob::state(int step) const {
  auto view = std::make_shared<MemoryView>();
  view->description.info = {7, static_cast<std::uint64_t>(step) + 1, 0, step, step / 2.0};
  view->description.attributes = {{"box", 2.5}};
  view->description.schema_version = 3;
  const std::uint64_t seed = (100 * step) + comm.rank();
  view->add(make_spec("large", Scalar::uint8, partitioned),
            random_bytes(bytes_of(comm.rank()), seed));
  view->add(make_spec("same", Scalar::float64, replicated), random_bytes(24, step));
  view->add(make_spec("small", Scalar::int32, partitioned),
            random_bytes(comm.rank() % 2 == 0 ? 0 : 20, seed + 50));
  return view;
}

void NodeJob::begin() const { store->continue_from({.run = 7}); }

void NodeJob::save(const std::shared_ptr<MemoryView>& view) const {
  store->save(view);
  while (store->busy()) store->advance();
}

void NodeJob::expect_holds(const Candidate& candidate, const MemoryView& view) const {
  const auto reader = store->open(candidate);
  EXPECT_EQ(reader->contents().info, view.description.info);
  EXPECT_EQ(reader->contents().attributes, view.description.attributes);
  EXPECT_EQ(reader->contents().schema_version, view.description.schema_version);
  const std::vector<RowRange> rows = reader->written_rows();
  std::vector<std::vector<std::byte>> data;
  std::vector<ReadRequest> requests;
  for (std::size_t array = 0; array < rows.size(); ++array) {
    data.emplace_back(rows[array].count * reader->contents().arrays[array].type.size());
    requests.push_back({array, rows[array], data.back().data()});
  }
  reader->read(requests);
  EXPECT_TRUE(data == view.data) << "wrong bytes for step " << candidate.info.step;
}

int NodeJob::resume() {
  const std::vector<Candidate> candidates = store->candidates();
  for (const Candidate& candidate : candidates) {
    const auto step = static_cast<int>(candidate.info.step);
    if (const auto error = attempt([&] { expect_holds(candidate, *state(step)); })) {
      why += error->what();
      continue;
    }
    store->continue_from(candidate.info);
    return step;
  }
  return candidates.empty() ? found_nothing : unrecoverable;
}

void NodeJob::close(bool completed) { std::exchange(store, nullptr)->close(completed); }

bool NodeJob::has_said(std::string_view words) const {
  return comm.rank() != 0 || said.find(words) != std::string::npos;
}

void on_first(const std::function<void()>& work, MPI_Comm comm) {
  Comm(comm).agree_on();
  Comm(comm).agree([&] {
    if (Comm(comm).rank() == 0) work();
  });
}

std::vector<fs::path> files_under(const fs::path& folder, std::string_view words) {
  std::vector<fs::path> found;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().filename().string().find(words) != std::string::npos) found.push_back(entry);
  }
  std::ranges::sort(found);
  return found;
}

fs::path file_named(const fs::path& folder, std::string_view name) {
  std::vector<fs::path> found = files_under(folder, name);
  std::erase_if(found, [&](const fs::path& path) { return path.filename() != name; });
  EXPECT_EQ(found.size(), 1) << name;
  return found.at(0);
}

void flip_byte(const fs::path& path, std::int64_t offset) {
  if (offset < 0) offset += static_cast<std::int64_t>(fs::file_size(path));
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const int byte = file.seekg(offset).get();
  EXPECT_TRUE(file.seekp(offset).put(static_cast<char>(byte ^ 0x10)).good()) << path;
}

void lose_node(const fs::path& folder, int node) {
  fs::remove_all(folder / fmt::format("node-{}", node));
}

}  // namespace belay::test
