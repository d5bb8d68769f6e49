#include "disk/draft.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <random>

#include "base/patch_format.hpp"
#include "disk/folder/files.hpp"
#include "disk/folder/names.hpp"
#include "encode/block_pass.hpp"
#include "encode/md5.hpp"
#include "io/appender.hpp"
#include "io/codec.hpp"
#include "io/mpi_file.hpp"

namespace belay::detail {

std::int64_t draw_file_id() {
  std::uint64_t id = std::chrono::system_clock::now().time_since_epoch().count();
  // The clock alone will do where there is no source of randomness.
  (void)attempt([&] {
    std::random_device device;
    id ^= (std::uint64_t{device()} << 32U) | device();
  });
  return static_cast<std::int64_t>(id);
}

Draft::Draft(const Comm& comm, WriteOrder write_order)
    : order(std::move(write_order)),
      rank(comm.rank()),
      ranks(comm.size()),
      shared(ranks, [this](std::uint64_t file, OpenMode mode) {
        const auto path = path_of(file);
        const Hints& hints = order.options.hints;
        // Each rank's range is one run of bytes, so MPI-IO adds nothing but what hints ask of it.
        // On NFS it would lock every write, and ROMIO aborts if that is refused.
        const bool through_mpi =
            mode == OpenMode::write && order.may_call_mpi && !hints.empty() && !is_on_nfs(path);
        return through_mpi ? order.files.open_through_mpi(path, mode, order.self, hints)
                           : order.files.open(path, mode);
      }) {
  const DiskOptions& options = order.options;
  header.byte_order = order.byte_order;
  if (options.format == FileFormat::hdf5) {
    header.features = feature::data_in_hdf5;
  } else {
    if (options.compression != Compression::none) header.features |= feature::compressed;
    if (options.subfiles != 0) header.features |= feature::subfiles;
  }
  if (order.views.front()->manifest().has_fields()) header.features |= feature::fields;
}

std::uint64_t Draft::rows(std::size_t view, std::size_t array) const {
  const ArrayExtent& extent = order.views[view]->manifest().arrays[array];
  return extent.spec->has(replicated) && (rank != 0 || view != 0) ? 0 : extent.rows;
}

std::filesystem::path Draft::path_of(std::uint64_t file) const {
  return file == 0 ? partial : subfile_folder_of(partial) / subfile_name(file - 1);
}

SharedWrite::Range Draft::range_of(const WriterRecord& segment) {
  return {shared, segment.file, base + segment.offset, segment.end(arrays()) - segment.offset,
          segment.data_offset(arrays()) - segment.offset};
}

std::size_t Draft::piece_bytes() const {
  constexpr std::uint64_t most_blocks = 32;
  return block_bytes *
         std::clamp<std::uint64_t>(order.options.buffer_bytes / 8 / block_bytes, 1, most_blocks);
}

std::unique_ptr<File> Draft::create(std::uint64_t file) const {
  return order.files.open_through_mpi(path_of(file), OpenMode::create, order.self,
                                      order.options.hints);
}

void Draft::count_rows(const Comm& comm) {
  const auto& extents = order.views.front()->manifest().arrays;
  Comm::Words mine(extents.size());
  segments.resize(order.views.size());
  for (std::size_t view = 0; view < segments.size(); ++view) {
    for (std::size_t array = 0; array < extents.size(); ++array) {
      const std::uint64_t count = rows(view, array);
      const std::uint64_t length = count * extents[array].spec->row_bytes;
      mine[array] += static_cast<std::int64_t>(count);
      segments[view].blocks += block_count(length);
      if (!header.has(feature::data_in_hdf5)) segments[view].data_bytes += length;
    }
  }
  mine.insert(mine.end(),
              {static_cast<std::int64_t>(order.spare_id), rank == 0 ? draw_file_id() : 0});
  Comm::Words totals = mine;
  comm.sum(totals);
  comm.sum_below(mine);
  header.file_id = totals.back();
  order.spare_id = totals[extents.size()];
  partial = partial_path(order.target, header.file_id);
  first_rows.assign(mine.begin(), mine.end() - 2);
  // A placeholder gives the catalog its final size.
  const std::string md5(order.options.md5 ? Md5::hex_digits : 0, '0');
  for (std::size_t array = 0; array < extents.size(); ++array) {
    catalog.add(extents[array].spec, totals[array], md5);
  }
}

void Draft::place_segments(const Comm& comm) {
  Comm::Words mine;
  for (const WriterRecord& segment : segments) {
    mine.insert(mine.end(), {order.node, static_cast<std::int64_t>(segment.blocks),
                             static_cast<std::int64_t>(segment.data_bytes)});
  }
  // Ranks with fewer writers fill up with blanks.
  constexpr std::int64_t blank = -1;
  const std::size_t most_views = std::max(order.most_views, segments.size());
  mine.resize(3 * most_views, blank);
  const auto all = comm.gather_on_first(mine);
  const std::size_t writers = all.size() / 3;
  const int asked = header.has(feature::subfiles) ? order.options.subfiles : 0;
  std::map<std::int64_t, std::uint64_t> file_of_node;
  std::vector<std::uint64_t> ends{header_bytes};
  Comm::Words places;
  for (std::size_t writer = 0; writer < writers; ++writer) {
    if (all[3 * writer] == blank) {
      places.insert(places.end(), 2, blank);
      continue;
    }
    WriterRecord& segment = directory.emplace_back();
    if (asked == one_per_node) {
      segment.file = file_of_node.emplace(all[3 * writer], ends.size()).first->second;
    } else if (asked > 0) {
      segment.file = 1 + (writer * std::min<std::size_t>(asked, writers) / writers);
    }
    if (segment.file == ends.size()) ends.push_back(0);
    segment.offset = ends[segment.file];
    segment.blocks = all[(3 * writer) + 1];
    segment.data_bytes = all[(3 * writer) + 2];
    ends[segment.file] = segment.end(arrays());
    places.insert(places.end(), {static_cast<std::int64_t>(segment.file),
                                 static_cast<std::int64_t>(segment.offset)});
  }
  header.catalog_offset = ends.front();
  catalog.subfile_bytes.assign(ends.begin() + 1, ends.end());
  places = comm.scatter_from_first(places, 2 * most_views);
  for (std::size_t view = 0; view < segments.size(); ++view) {
    segments[view].file = places[2 * view];
    segments[view].offset = places[(2 * view) + 1];
  }
}

void Draft::describe() {
  const Manifest& manifest = order.views.front()->manifest();
  Contents& contents = catalog.contents;
  contents.info = manifest.info;
  contents.ranks = static_cast<int>(directory.size());
  contents.schema_version = manifest.schema_version;
  contents.failed = manifest.failed;
  contents.attributes = manifest.attributes;
  if (manifest.conserved) contents.conserved = *manifest.conserved;
  if (manifest.process_grid) contents.process_grid = *manifest.process_grid;
  catalog.number = order.number;
  catalog.permanent = order.permanent;
  catalog.compression = order.options.compression;
  if (header.has(feature::subfiles)) catalog.subfile_folder = subfile_folder_of(partial).filename();
  const std::string encoded = encode_catalog(catalog);
  header.catalog_bytes = encoded.size();
  header.catalog_checksum = xxh3(bytes_of(encoded));
  // A checkpoint that no reader would accept must not push out a good one.
  decode_catalog(header, encoded);
}

ExtentRecord Draft::next_extent(std::size_t view, std::size_t array, std::uint64_t& first_block,
                                std::uint64_t data_bytes) {
  const ExtentRecord extent{first_rows[array], rows(view, array), first_block, data_bytes};
  first_rows[array] += extent.rows;
  first_block += block_count(bytes(view, array));
  return extent;
}

void Draft::share_head() {
  order.flags.is_done_with_snapshot = true;
  if (rank != 0) return;
  const std::uint64_t back_bytes = header.end(catalog.contents.ranks) - header.catalog_offset;
  SharedWrite::Range front(shared, 0, base, header_bytes, header_bytes);
  SharedWrite::Range back(shared, 0, base + header.catalog_offset, back_bytes, back_bytes);
  write_head(front, back);
}

void Draft::write_head(ByteSink& front, ByteSink& back) {
  const std::string encoded = encode_catalog(catalog);
  header.catalog_checksum = xxh3(bytes_of(encoded));
  Appender tail(back, base, header.catalog_offset);
  tail.append(bytes_of(encoded));
  for (const WriterRecord& segment : directory) append_record(tail, segment, header.file_id);
  tail.flush();
  front.write(base, bytes_of(encode_header(header)));
}

void Draft::compute_digests() {
  CheckpointFile written(partial, order.files, order.options.read_retries);
  for (std::size_t array = 0; array < arrays(); ++array) {
    std::vector<StoredArray>& stored = catalog.contents.arrays;
    // A grid follows its field's data, which has the same digest.
    const bool is_known = is_field_grid(*catalog.specs[array]);
    stored[array].md5 =
        is_known ? stored[array - 1].md5
                 : written.compute_md5(array, [&](auto...) { order.flags.throw_if_set(); });
  }
}

void Draft::discard() const {
  if (!order.spare.empty()) (void)attempt([&] { remove_partial(order.spare, order.files); });
  if (rank != 0 || partial.empty()) return;
  (void)attempt([&] {
    // If it has its final name already, the subfiles are no longer the draft's.
    if (order.files.status(partial).exists()) remove_partial(partial, order.files);
  });
}

void validate_write_options(const DiskOptions& options) {
  validate_hints(options.hints);
  if (options.subfiles < one_per_node) {
    fail(ErrorCode::invalid_argument, "{} is not a number of subfiles", options.subfiles);
  }
  if (options.md5) Md5().add({});
  if (options.differential && (options.format != FileFormat::mpiio ||
                               options.compression != Compression::none || options.keep <= 0)) {
    fail(ErrorCode::invalid_argument,
         "disk.differential needs disk.format = mpiio, disk.compression = none and a disk.keep "
         "above 0");
  }
}

std::int64_t node_key(const Comm& comm, const DiskOptions& options) {
  if (options.subfiles != one_per_node) return 0;
  Comm node = comm.split_into_nodes();
  const std::int64_t highest_rank = node.max(comm.rank());
  node.free();
  return highest_rank;
}

}  // namespace belay::detail
