#include "single_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "belay/service.hpp"
#include "common.hpp"
#include "config_file.hpp"

namespace belay::fti {
namespace {

namespace fs = std::filesystem;

/// A dataset without elements cannot be a field, so it is an empty array with this attribute.
constexpr const char* extents_attribute = "dimensions";

BoxInfo box_of(const Subset& subset) {
  return {CellIndex(std::vector<std::int64_t>(subset.offset.begin(), subset.offset.end())),
          Shape(subset.count)};
}

std::uint64_t bytes_within(const Extents& extents, const Catalog& catalog, int id, int dataset) {
  const auto& [offset, count] = catalog.variable(id).subsets.at(dataset);
  if (std::ranges::count(count, 0) != 0) return 0;
  bool fits = count.size() == extents.size();
  for (std::size_t at = 0; fits && at < count.size(); ++at)
    fits = offset[at] <= extents[at] && count[at] <= extents[at] - offset[at];
  if (!fits) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the subset of variable {}, {} at ({}), leaves global dataset {} of {}",
                            id, fmt::join(count, " x "), fmt::join(offset, ", "), dataset,
                            fmt::join(extents, " x ")));
  }
  if (catalog.variable(id).is_on_device)
    reject("variable {} is a subset, so it must be in the host's memory", id);
  return Shape(count).elements() * catalog.bytes_of(catalog.dataset(dataset).type);
}

void require_room(int id, std::span<const std::byte> has, std::uint64_t needs) {
  if (has.size() < needs)
    reject("variable {} has {} bytes, but its subset has {}", id, has.size(), needs);
  if (has.data() == nullptr && needs != 0) reject("variable {} has a null address", id);
}

struct Part {
  int variable;
  int dataset;
  const Subset* subset;
};

// Where several variables are the same subset, as a counter is on every rank, the first is stored.
std::vector<Part> without_repeats(MPI_Comm comm, const std::vector<Part>& parts) {
  using Place = std::array<std::uint64_t, 1 + (2 * limits::field_dimensions)>;
  std::vector<Place> mine(parts.size());
  for (std::size_t at = 0; at < parts.size(); ++at) {
    mine[at][0] = parts[at].dataset;
    std::ranges::copy(parts[at].subset->offset, &mine[at][1]);
    std::ranges::copy(parts[at].subset->count, &mine[at][1 + limits::field_dimensions]);
  }
  const int count = static_cast<int>(parts.size());
  std::vector<int> counts(rank_in(comm) == 0 ? size_of(comm) : 0);
  MPI_Gather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, comm);
  std::vector<int> starts(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
  std::vector<Place> all;
  agree(comm, [&] { all.resize(starts.back()); });

  MPI_Datatype place = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(sizeof(Place), MPI_BYTE, &place);
  MPI_Type_commit(&place);
  MPI_Gatherv(mine.data(), count, place, all.data(), counts.data(), starts.data(), place, 0, comm);
  MPI_Type_free(&place);
  std::vector<char> all_firsts;
  agree(comm, [&] {
    std::set<Place> seen;
    for (const Place& one : all) all_firsts.push_back(seen.insert(one).second ? 1 : 0);
  });
  std::vector<char> is_first(parts.size());
  MPI_Scatterv(all_firsts.data(), counts.data(), starts.data(), MPI_CHAR, is_first.data(), count,
               MPI_CHAR, 0, comm);

  std::vector<Part> firsts;
  for (std::size_t at = 0; at < parts.size(); ++at) {
    if (is_first[at] != 0) firsts.push_back(parts[at]);
  }
  return firsts;
}

void register_datasets(Registry& state, const Catalog& catalog, const std::vector<Part>& parts,
                       const VariableBytes& bytes_of) {
  std::map<int, std::vector<FieldBox<void>>> boxes;
  for (const auto& [variable, dataset, subset] : parts) {
    const std::span<std::byte> bytes = bytes_of(variable);
    require_room(variable, bytes,
                 bytes_within(catalog.dataset(dataset).extents, catalog, variable, dataset));
    const auto [origin, shape] = box_of(*subset);
    boxes[dataset].push_back({origin, shape, bytes.data()});
  }
  for (const auto& [id, dataset] : catalog.datasets()) {
    const ElementType type = catalog.element_type(dataset.type);
    if (std::ranges::count(dataset.extents, 0) != 0) {
      const std::vector<double> extents(dataset.extents.begin(), dataset.extents.end());
      state.allocate(catalog.path_of(dataset), type, 0,
                     {.attributes = {{extents_attribute, extents}}});
      continue;
    }
    state.bind_field(catalog.path_of(dataset), type,
                     {.domain = Shape(dataset.extents), .has_gaps = true},
                     [own = std::move(boxes[id])](AnyFieldBoxes& list) {
                       for (const FieldBox<void>& box : own) list.add(box);
                     });
  }
}

std::string start_of_name(const Config& config) { return config.h5_single_file.prefix + "-ID"; }

// Collective. Each rank verifies its share.
void verify_together(MPI_Comm comm, CheckpointReader& file) {
  agree(comm, [&] {
    constexpr std::uint64_t piece = std::uint64_t{1} << 20;
    std::vector<std::byte> room(piece);
    std::uint64_t number = 0;
    for (std::size_t array = 0; array < file.contents().arrays.size(); ++array) {
      for (std::uint64_t at = 0; at < file.bytes(array); at += piece) {
        if (std::cmp_equal(number++ % size_of(comm), rank_in(comm)))
          file.read(array, at, std::span(room).first(std::min(piece, file.bytes(array) - at)));
      }
    }
  });
}

}  // namespace

fs::path write_single_file(MPI_Comm comm, const Config& config, const Catalog& catalog, int id,
                           const VariableBytes& bytes_of) {
  std::vector<Part> parts;
  agree(comm, [&] {
    for (const auto& [variable, its] : catalog.variables()) {
      for (const auto& [dataset, subset] : its.subsets) {
        if (bytes_within(catalog.dataset(dataset).extents, catalog, variable, dataset) != 0)
          parts.push_back({variable, dataset, &subset});
      }
    }
  });
  parts = without_repeats(comm, parts);
  Registry state;
  agree(comm, [&] { register_datasets(state, catalog, parts, bytes_of); });

  const fs::path file =
      config.h5_single_file.dir / fmt::format("{}{:08}.h5", start_of_name(config), id);
  Options options = plain_options({config.verbosity});
  options.memory.every = never;
  options.is_the_run = false;
  // Its claim keeps a second job with this prefix out.
  options.disk = {
      .directory = config.h5_single_file.dir / (config.h5_single_file.prefix + ".writing"),
      .format = FileFormat::hdf5,
      .background = false};
  Service service(comm, state, options);
  try {
    service.start();
    service.snapshot({.step = static_cast<std::uint32_t>(id), .level = Level::disk});
    service.wait();
    on_first_rank(comm, [&] {
      const fs::path written = list_checkpoints(options.disk.directory).at(0).path;
      replace_file(file, [&](const fs::path& draft) { fs::rename(written, draft); });
      fs::remove_all(options.disk.directory / "superseded");
    });
  } catch (const Error&) {
    service.suspend();
    throw;
  }

  service.close();
  if (rank_in(comm) == 0) ::rmdir(options.disk.directory.c_str());
  return file;
}

std::vector<fs::path> single_files(const Config& config) {
  const fs::path start = config.h5_single_file.dir / start_of_name(config);
  std::vector<ListedCheckpoint> found;
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(start.parent_path(), ignored)) {
    if (file.native().starts_with(start.native()) && file.extension() == ".h5")
      found.push_back(list_checkpoints(file).at(0));
  }
  // belay's ids rise from launch to launch, and the application's need not.
  std::ranges::sort(found, std::greater{}, [](const ListedCheckpoint& file) {
    return file.problem ? UINT64_MAX : file.info.id;
  });
  std::vector<fs::path> paths(found.size());
  std::ranges::transform(found, paths.begin(), &ListedCheckpoint::path);
  return paths;
}

std::optional<SingleFile> SingleFile::open_newest(MPI_Comm comm, const Config& config) {
  std::vector<fs::path> paths;
  on_first_rank(comm, [&] { paths = single_files(config); });
  for (std::size_t at = 0;; ++at) {
    const std::string path =
        from_first_rank(comm, [&] { return at < paths.size() ? paths[at].string() : ""; });
    if (path.empty()) return std::nullopt;
    try {
      std::optional<SingleFile> file;
      agree(comm, [&] { file = SingleFile(path); });
      verify_together(comm, file->file_);
      return file;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::damaged && error.code() != ErrorCode::unknown_format) throw;
      if (rank_in(comm) == 0)
        Reporter{config.verbosity}.say(FTI_WARN, fmt::format("skipping {}", error.what()));
    }
  }
}

const StoredArray& SingleFile::stored(const std::string& dataset) const {
  const std::vector<StoredArray>& arrays = file_.contents().arrays;
  for (const std::string& name : {dataset + "/data", dataset}) {
    const auto found = std::ranges::lower_bound(arrays, name, {}, &StoredArray::name);
    if (found != arrays.end() && found->name == name &&
        (found->field || found->options.attributes.contains(extents_attribute)))
      return *found;
  }
  reject("{} has no dataset '{}'", path().string(), dataset);
}

Extents SingleFile::extents_of(const std::string& dataset) const {
  const StoredArray& array = stored(dataset);
  if (array.field)
    return {array.field->domain.extents().begin(), array.field->domain.extents().end()};
  const auto& extents =
      std::get<std::vector<double>>(array.options.attributes.at(extents_attribute));
  return {extents.begin(), extents.end()};
}

std::uint64_t SingleFile::bytes_of(const Catalog& catalog, int id) const {
  if (catalog.variable(id).subsets.empty())
    reject("variable {} is no subset, so failure = 3 cannot recover it", id);
  const int dataset = catalog.variable(id).subsets.begin()->first;
  const std::string name = catalog.path_of(catalog.dataset(dataset));
  if (const ElementType type = catalog.element_type(catalog.dataset(dataset).type);
      type != stored(name).type)
    reject("dataset '{}' is defined as {}, but stored as {}", name, to_string(type),
           to_string(stored(name).type));
  return bytes_within(extents_of(name), catalog, id, dataset);
}

void SingleFile::read(const Catalog& catalog, std::span<const int> ids) {
  std::vector<std::vector<std::byte>> all;
  for (const int id : ids) {
    const Variable& variable = catalog.variable(id);
    std::vector<std::byte>& bytes = all.emplace_back(bytes_of(catalog, id));
    require_room(id, {variable.data, variable.bytes}, bytes.size());
    if (bytes.empty()) continue;
    const auto& [dataset, subset] = *variable.subsets.begin();
    if (const std::uint64_t unsaved =
            file_.read_box(catalog.path_of(catalog.dataset(dataset)), box_of(subset), bytes))
      reject("no subset of the run that wrote {} had {} of the elements of variable {}",
             path().string(), unsaved, id);
  }
  for (std::size_t at = 0; at < ids.size(); ++at)
    std::ranges::copy(all[at], catalog.variable(ids[at]).data);
}

}  // namespace belay::fti
