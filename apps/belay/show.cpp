#include <fmt/core.h>

#include "commands.hpp"
#include "fields.hpp"
#include "output.hpp"

namespace belay::tool {
namespace {

Json describe(const Range& range) {
  return {{"min", range.min ? json_of(*range.min) : Json()},
          {"max", range.max ? json_of(*range.max) : Json()},
          {"nans", range.nans}};
}

std::string range_text(const std::vector<Range>& ranges) {
  std::string text;
  for (const Range& range : ranges) {
    if (!range.min && range.nans == 0) continue;
    const Json item = describe(range);
    text += fmt::format("{}{}{}{} to {}", text.empty() ? "" : "; ", range.field,
                        range.field.empty() ? "" : " ", text_of(item["min"]), text_of(item["max"]));
    if (range.nans != 0) text += fmt::format(", {} NaN", range.nans);
  }
  return text.empty() ? "-" : text;
}

Json describe(CheckpointReader& file, std::size_t at, const Ranges& found, const std::string& md5) {
  const std::vector<StoredArray>& arrays = file.contents().arrays;
  const StoredArray& array = arrays[at];
  std::uint64_t stored_bytes = file.stored_bytes(at);
  for (std::size_t next = at + 1; array.field && next < arrays.size() && !is_shown(arrays[next]);
       ++next)
    stored_bytes += file.stored_bytes(next);
  Json item{{"name", shown_name(array)},
            {"type", array.is_stream ? "stream" : to_string(array.type)},
            {"shape", shape_of(array)},
            {"distribution", distribution_of(array)},
            {"layout", array.options.layout},
            {"bytes", found.bytes},
            {"stored_bytes", stored_bytes},
            {"md5", md5},
            {"attributes", json_of(array.options.attributes)}};
  if (array.field) item["field"] = json_of(*array.field);
  for (const Range& range : found.ranges) {
    (range.field.empty() ? item : item["fields"][range.field]).update(describe(range));
  }
  return item;
}

Json describe(const std::filesystem::path& path, const Contents& contents,
              const StorageInfo& storage) {
  const bool is_blosc =
      storage.format == FileFormat::genericio && storage.compression != Compression::none;
  return {{"path", path.string()},
          {"step", contents.info.step},
          {"time", json_or_null(contents.info.time)},
          {"ranks", contents.ranks},
          {"format", name_of(storage.format)},
          {"compression", is_blosc ? "blosc" : name_of(storage.compression)},
          {"size", storage.bytes},
          {"subfiles", storage.subfiles},
          {"run", contents.info.run},
          {"id", contents.info.id},
          {"parent", contents.info.parent},
          {"schema_version", contents.schema_version},
          {"failed", contents.failed},
          {"conserved", contents.conserved},
          {"process_grid", contents.process_grid},
          {"attributes", json_of(contents.attributes)}};
}

}  // namespace

int show_patches(const std::filesystem::path& path, bool json) {
  CheckpointReader file(path);
  Json names = Json::object();
  for (const StoredArray& array : file.contents().arrays) {
    const std::string name = shown_name(array, true);
    if (name == array.name) continue;
    Json& items = names[name] = Json::array();
    const auto add = [&](const char* by, Json place, const std::string& text, const Shape& shape) {
      json ? items.push_back({{by, std::move(place)}, {"shape", shape.extents()}})
           : print_line(fmt::format("{}: {} of {}", name, text, to_string(shape)));
    };
    if (array.field) {
      for (const auto& [origin, shape] : file.boxes(name))
        add("origin", origin.indices(), "box at " + to_string(origin), shape);
    } else {
      for (const auto& [key, shape] : file.patches(name))
        add("key", key, fmt::format("patch {}", key), shape);
    }
  }
  if (json) print_json({{"patches", std::move(names)}});
  return exit_done;
}

int show(const std::filesystem::path& path, bool json) {
  CheckpointReader file(path);
  const std::filesystem::path& found = file.path();
  const Contents& contents = file.contents();
  Json report = describe(found, contents, file.storage());
  Json arrays = Json::array();
  std::vector<std::vector<std::string>> rows{
      {"array", "type and shape", "distribution", "range", "MD5"}};
  {
    std::uint64_t total = 0;
    for (std::size_t at = 0; at < contents.arrays.size(); ++at) total += file.bytes(at);
    ProgressLine line("reading " + found.string());
    std::uint64_t passed = 0;
    const ProgressCallback progress = [&](std::uint64_t done, std::uint64_t) {
      line.update(passed + done, 2 * total);
    };
    for (std::size_t at = 0; at < contents.arrays.size(); ++at) {
      const StoredArray& array = contents.arrays[at];
      if (!is_shown(array)) continue;
      const Ranges ranges = ranges_of(file, at, progress);
      passed += file.bytes(at);
      const std::string md5 = file.compute_md5(at, progress);
      passed += file.bytes(at);
      arrays.push_back(describe(file, at, ranges, md5));
      rows.push_back({shown_name(array), kind_of(array), std::string(distribution_of(array)),
                      range_text(ranges.ranges), md5});
    }
  }
  if (json) {
    report["arrays"] = std::move(arrays);
    print_json(std::move(report));
    return exit_done;
  }
  print_line(fmt::format("{}: {}step {}, time {}, from {} rank(s); {}, compression {}, {}",
                         found.string(), contents.failed ? "the failed state of " : "",
                         contents.info.step, text_of(report["time"]), contents.ranks,
                         text_of(report["format"]), text_of(report["compression"]),
                         size_text(file.storage().bytes)));
  if (contents.failed && contents.attributes.contains("fault")) {
    print_line("fault: " + text_of(report["attributes"]["fault"]));
  } else if (!contents.attributes.empty()) {
    print_line("attributes: " + text_of(report["attributes"]));
  }
  print_table(rows);
  return exit_done;
}

}  // namespace belay::tool
