#include "fuzz/target.hpp"

#include <blosc.h>

#include <complex>
#include <numeric>
#include <ostream>

#include "base/fail.hpp"
#include "belay/inspect.hpp"
#include "encode/block_pass.hpp"

namespace belay::test {
namespace {

/// A small compressed file may rightly hold far more than a fuzzer has time and memory for.
constexpr std::uint64_t most_restored_bytes = std::uint64_t{16} << 20;

void require_own_error(const Error& error) {
  if (error.code() != ErrorCode::callback_failed && error.code() != ErrorCode::out_of_memory)
    return;
  throw std::logic_error(std::string("an error does not name the cause: ") + error.what());
}

void restore_all(const Path& file, const RestoreOptions& options) {
  Checkpoint checkpoint(MPI_COMM_SELF, file);
  Registry state;
  const auto error = detail::attempt([&] { checkpoint.restore(state, options); });
  checkpoint.close();
  if (error) throw Error(*error);
}

}  // namespace

FuzzTarget fuzz_target(std::string_view name) {
  for (const auto& target : {belay_target(), crx_target(), genericio_target(), node_target()}) {
    if (target.name == name) return target;
  }
  throw std::invalid_argument("the targets are belay, crx, genericio and node");
}

std::optional<Error> try_input(const FuzzTarget& target, const std::string& input,
                               const Path& folder) {
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  try {
    target.run(input, folder);
    return std::nullopt;
  } catch (const Error& error) {
    require_own_error(error);
    return error;
  }
}

std::vector<std::string> files_in(std::string_view input) {
  std::vector<std::string> files;
  for (std::size_t end = 0; files.size() < 4 && (end = input.find(next_file)) != input.npos;) {
    files.emplace_back(input.substr(0, end));
    input.remove_prefix(end + next_file.size());
  }
  files.emplace_back(input);
  return files;
}

std::span<const std::byte> FileBytes::range(std::uint64_t offset, std::uint64_t length) const {
  if (!holds(offset, length)) return {};
  return std::as_bytes(std::span(text)).subspan(offset, length);
}

std::uint64_t FileBytes::get(std::uint64_t offset, int width) const {
  std::uint64_t value = 0;
  if (!holds(offset, width)) return value;
  const auto* bytes = reinterpret_cast<const unsigned char*>(text.data()) + offset;
  for (int at = 0; at < width; ++at)
    value = value << 8 | bytes[is_big_endian ? at : width - 1 - at];
  return value;
}

void FileBytes::set(std::uint64_t offset, std::uint64_t value, int width) const {
  if (!holds(offset, width)) return;
  char* bytes = text.data() + offset;
  for (int at = 0; at < width; ++at) {
    bytes[is_big_endian ? width - 1 - at : at] = static_cast<char>(value >> 8 * at);
  }
}

void mend_belay_head(const FileBytes& file, std::uint64_t start) {
  file.set(start + 48,
           detail::xxh3(file.range(start + file.get(start + 32), file.get(start + 40))));
  file.set(start + 56, detail::xxh3(file.range(start, 56)));
}

std::vector<std::byte> unpacked(std::span<const std::byte> frame) {
  std::size_t length = 0;
  if (blosc_cbuffer_validate(frame.data(), frame.size(), &length) != 0 || length > 1 << 20)
    return {};
  std::vector<std::byte> bytes(length);
  if (blosc_decompress_ctx(frame.data(), bytes.data(), length, 1) < 0) return {};
  return bytes;
}

void save_varied_state(const Options& options, bool with_patches) {
  Registry state;
  std::vector<std::int32_t> cells(60);
  std::iota(cells.begin(), cells.end(), 0);
  state.bind("mesh/cells", cells,
             {.layout = "mesh",
              .checks = non_negative,
              .row_shape = {2},
              .granule = 3,
              .attributes = {{"box", std::vector{1.0, 2.0}}, {"unit", "m"}}});
  state.allocate<std::complex<float>>("mesh/waves", 30, {.layout = "mesh"});
  double time = 2;
  state.bind("time", time);
  state.bind_stream(
      "note", [](std::ostream& out) { out << "abc"; }, [](std::istream&) {}, replicated);
  if (with_patches) {
    const auto patches = state.allocate_patches<std::int16_t>("blocks", 2, {.layout = "level"});
    for (const int key : {1, 2, 3}) patches.add(key, {key, 4});
    state.bind_field<std::int32_t>(
        "grid", {.domain = {3, 5}, .components = {{"a"}, {"b", finite}}, .nodal = {false, true}},
        [&](FieldBoxes<std::int32_t>& boxes) {
          for (const int column : {0, 2}) boxes.add(box(cells.data(), {0, column}, {3, 3}));
        });
  }
  Service service(MPI_COMM_SELF, state, options);
  service.snapshot(
      {.step = 1, .level = options.disk.directory.empty() ? Level::node : Level::disk});
  service.suspend();
}

namespace {

// A refusal of the size is as good as any other.
void read_one_by_one(CheckpointReader& reader, const StoredArray& table) {
  const std::string name = table.name.substr(0, table.name.rfind('/'));
  const auto& arrays = reader.contents().arrays;
  const auto data = std::ranges::find(arrays, name + "/data", &StoredArray::name);
  if (data == arrays.end()) return;
  const auto room_for = [&](const Shape& shape) {
    return std::vector<std::byte>(std::min<std::uint64_t>(shape.elements(), 1000) *
                                  std::min<std::size_t>(data->type.size(), 100));
  };
  if (table.field) {
    for (const BoxInfo& box : reader.boxes(name)) {
      auto room = room_for(box.shape);
      std::ignore = reader.read_box(name, box, room, 0);
    }
    return;
  }
  for (const auto& [key, shape] : reader.patches(name)) {
    auto room = room_for(shape);
    reader.read_patch(name, key, room);
  }
}

}  // namespace

void use_checkpoint(const Path& file) {
  if (const auto problem = list_checkpoints(file).at(0).problem) throw Error(*problem);
  CheckpointReader reader(file);
  const std::vector<StoredArray>& arrays = reader.contents().arrays;
  std::uint64_t total = 0;
  for (std::size_t array = 0; array < arrays.size(); ++array) total += reader.bytes(array);
  if (total > most_restored_bytes) return;

  const std::vector<CheckpointDamage> damage = reader.verify();
  std::optional<Error> refusal;
  const auto succeeds = [&](const std::function<void()>& work) {
    const auto error = detail::attempt(work);
    if (error) require_own_error(*error);
    if (!refusal) refusal = error;
    return !error;
  };
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    const bool is_read = succeeds([&] {
      std::vector<std::byte> middle(reader.bytes(array) / 3);
      for (const int third : {1, 0}) reader.read(array, third * middle.size(), middle);
      std::ignore = reader.stored_bytes(array);
    });
    succeeds([&] { std::ignore = reader.compute_md5(array); });
    if (!is_read && damage.empty()) throw std::logic_error("verify has missed " + refusal->cause());
  }
  for (const StoredArray& array : arrays) {
    if (array.name.ends_with("/table") && array.options.flags.has(keyed))
      succeeds([&] { read_one_by_one(reader, array); });
  }
  RestoreOptions options{.extra = RestoreOptions::Extra::adopt,
                         .rank_local = RestoreOptions::RankLocal::skip};
  succeeds([&] { restore_all(file, options); });
  if (std::ranges::any_of(arrays,
                          [](const auto& array) { return array.options.layout == "level"; })) {
    options.keys = {{"level", {3, 1, 2}}};
    succeeds([&] { restore_all(file, options); });
    options.boxes = {{"grid", {{{0, 0}, {1, 5}}, {{1, 0}, {2, 5}}}}};
    succeeds([&] { restore_all(file, options); });
  }
  for (const FileFormat format : {FileFormat::genericio, FileFormat::mpiio}) {
    const Path copy = file.parent_path() / "copy";
    if (const auto error =
            detail::attempt([&] { convert_checkpoint(file, copy, {.format = format}); })) {
      require_own_error(*error);
    } else if (list_checkpoints(copy).at(0).problem || !CheckpointReader(copy).verify().empty()) {
      throw std::logic_error("a conversion has written a damaged file");
    }
  }
  if (refusal) throw Error(*refusal);
  if (!damage.empty()) throw Error(ErrorCode::damaged, damage.front().cause);
}

}  // namespace belay::test
