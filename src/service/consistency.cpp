#include "service/consistency.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/option_table.hpp"
#include "comm/message.hpp"
#include "encode/block_pass.hpp"

namespace belay::detail {
namespace {

// Padding may differ between ranks, and an opaque type may have some.
bool has_no_padding(const ElementType& type) {
  std::size_t declared = type.fields().empty() ? size_of(type.scalar()) : 0;
  for (const Field& member : type.fields()) {
    if (member.scalar != Scalar::byte) declared += member.count * size_of(member.scalar);
  }
  return declared == type.size();
}

std::uint64_t hash_of_replica(const Snapshot& snapshot, std::size_t array) {
  const auto& [spec, rows] = snapshot.manifest().arrays[array];
  if (!spec->has(replicated)) return 0;
  if (!has_no_padding(spec->type)) return rows;
  const auto checksums = snapshot.checksums(array);
  // With checksums off, a snapshot by reference has promised to read nothing.
  const bool reads =
      checksums.empty() && !snapshot.data(array).is_reference && !spec->has(on_device);
  return xxh3(reads ? snapshot.bytes(array) : std::as_bytes(checksums), rows);
}

}  // namespace

void require_whole_layouts(const Manifest& manifest, std::vector<const ArrayExtent*>& workspace) {
  workspace.clear();
  for (const ArrayExtent& array : manifest.arrays) {
    const ArrayOptions& options = array.spec->options;
    if (!options.flags.has(partitioned)) continue;
    if (array.rows % options.granule != 0) {
      fail(ErrorCode::size_mismatch, at_array(array.spec->name),
           "its {} rows are not a multiple of its granule, {}", array.rows, options.granule);
    }
    if (!options.layout.empty()) workspace.push_back(&array);
  }
  std::ranges::sort(workspace, [](const ArrayExtent* a, const ArrayExtent* b) {
    return std::tie(a->spec->options.layout, a) < std::tie(b->spec->options.layout, b);
  });
  for (std::size_t at = 1; at < workspace.size(); ++at) {
    const ArrayExtent& before = *workspace[at - 1];
    const ArrayExtent& array = *workspace[at];
    const std::string& layout = array.spec->options.layout;
    if (layout != before.spec->options.layout || array.rows == before.rows) continue;
    fail(ErrorCode::size_mismatch, at_array(array.spec->name),
         "it has {} rows, but '{}' of the same layout '{}' has {}", array.rows, before.spec->name,
         layout, before.rows);
  }
}

void require_same_keys(const Snapshot& snapshot) {
  std::map<std::string_view, std::size_t> first_of_layout;
  const auto& arrays = snapshot.manifest().arrays;
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    const ArraySpec& spec = *arrays[array].spec;
    if (!spec.has(keyed) || spec.options.layout.empty()) continue;
    const std::size_t first = first_of_layout.try_emplace(spec.options.layout, array).first->second;
    if (snapshot.data(first).patches->key_hash == snapshot.data(array).patches->key_hash) continue;
    fail(ErrorCode::size_mismatch, at_array(spec.name),
         "its keys are not those of '{}' of the same layout '{}'", arrays[first].spec->name,
         spec.options.layout);
  }
}

std::uint64_t replica_hash(const Snapshot& snapshot) {
  std::uint64_t hash = 0;
  for (std::size_t array = 0; array < snapshot.manifest().arrays.size(); ++array) {
    hash = mix(hash, hash_of_replica(snapshot, array));
  }
  return hash;
}

std::optional<Fault> differing_replica(const Comm& comm, const Snapshot& snapshot) {
  const auto& arrays = snapshot.manifest().arrays;
  MessageWriter mine;
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    mine.put(hash_of_replica(snapshot, array));
  }
  MessageReader first(comm.broadcast(mine.bytes(), 0));
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    if (first.get<std::uint64_t>() == hash_of_replica(snapshot, array)) continue;
    const std::string& name = arrays[array].spec->name;
    return Fault{.kind = Fault::Kind::replicas_differ,
                 .array = name,
                 .reason = fmt::format("{} is replicated, but is not as on rank 0", name)};
  }
  return std::nullopt;
}

void throw_first_difference(const Comm& comm, std::vector<Registered> items) {
  MessageWriter writer;
  for (const Registered& item : items) writer.put_text(item.array).put_text(item.signature);
  std::vector<Registered> first;
  for (MessageReader reader(comm.broadcast(writer.bytes(), 0)); !reader.done();) {
    first.push_back({reader.get_text(), reader.get_text()});
  }
  comm.agree([&] {
    const auto [here, there] =
        std::ranges::mismatch(items, first, {}, &Registered::signature, &Registered::signature);
    const bool has_here = here != items.end();
    const bool has_there = there != first.end();
    if (has_here && has_there && here->array == there->array) {
      fail(ErrorCode::ranks_disagree, at_array(here->array), "rank 0 has {}, but this rank has {}",
           there->signature, here->signature);
    }
    if (has_here && std::ranges::count(first, here->signature, &Registered::signature) == 0 &&
        (here->array.empty() || std::ranges::count(first, here->array, &Registered::array) == 0)) {
      fail(ErrorCode::ranks_disagree, at_array(here->array), "rank 0 lacks {}, which this rank has",
           here->signature);
    }
    if (has_there) {
      fail(ErrorCode::ranks_disagree, at_array(there->array),
           "rank 0 has {}, which this rank lacks", there->signature);
    }
  });
  fail(ErrorCode::ranks_disagree, "the ranks have registered different things");
}

void require_same_options(const Comm& comm, const Options& options) {
  std::vector<OptionText> mine = list_options(options);
  mine.insert(mine.begin(),
              {{"schema_version", fmt::format("{}", options.schema_version)},
               {"the number of hints", fmt::format("{}", options.disk.hints.size())}});
  MessageWriter writer;
  for (const OptionText& option : mine) writer.put_text(option.value);
  MessageReader first(comm.broadcast(writer.bytes(), 0));
  comm.agree([&] {
    for (const auto& [key, value] : mine) {
      const std::string there = first.get_text();
      if (value == there) continue;
      fail(ErrorCode::ranks_disagree, "{} is '{}' on rank 0, but '{}' here", key, there, value);
    }
  });
}

}  // namespace belay::detail
