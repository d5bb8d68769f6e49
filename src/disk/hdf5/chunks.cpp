#include "disk/hdf5/chunks.hpp"

#include <algorithm>

#include "base/patch_format.hpp"
#include "disk/hdf5/support.hpp"
#include "io/codec.hpp"
#include "io/mpi_file.hpp"

namespace belay::detail {
namespace {

using h5::check;
using h5::Handle;

// HDF5's collective calls know no agreement, so all ranks agree before each, closing included.
class ChunkWriter {
 public:
  ChunkWriter(const Comm& comm, const Draft& draft, FieldGrids& grids, const TakeBytes& take)
      : comm_(comm), draft_(draft), grids_(grids), take_(take) {}

  void write() {
    const h5::Quiet quiet;
    // One rank needs no MPI-IO, and so none of its locks.
    const bool is_parallel = comm_.size() > 1;
    std::optional<MpiPath> name;
    std::optional<MpiHints> hints;
    Handle access;
    agree([&] {
      refresh_lookups(draft_.partial.parent_path());
      name.emplace(draft_.partial);
      access = h5::file_access();
      Hints wanted = draft_.order.options.hints;
      // HDF5 describes even one run of bytes as strided, which ROMIO would lock and copy.
      wanted.emplace("romio_ds_write", "disable");
      hints.emplace(wanted);
      transfer_ = Handle(H5Pcreate(H5P_DATASET_XFER), "set up a write");
      if (is_parallel) check(H5Pset_dxpl_mpio(transfer_, H5FD_MPIO_COLLECTIVE), "set up a write");
    });
    if (is_parallel) {
      agree(
          [&] { check(H5Pset_fapl_mpio(access, comm_.handle(), hints->get()), "set up MPI-IO"); });
    }
    Handle file;
    agree([&] { file = Handle(H5Fopen(name->c_str(), H5F_ACC_RDWR, access), "open it"); });
    for (std::size_t array = 0; array < draft_.arrays(); ++array) {
      // A collective write of an empty dataset fails.
      if (draft_.catalog.array_bytes(array) > 0) write_dataset(file, array);
    }
    agree([&] { check(H5Fclose(file.release()), "close it"); });
  }

 private:
  template <class Work>
  void agree(Work&& work) const {
    comm_.agree([&] { h5::writing(draft_.partial, work); });
  }

  void write_dataset(hid_t file, std::size_t array) {
    const ArraySpec& spec = *draft_.catalog.specs[array];
    std::string action;
    std::string path;
    std::uint64_t piece_elements = 0;
    Handle dataset;
    Handle type;
    Handle space;
    agree([&] {
      action = fmt::format("write the array '{}'", spec.name);
      path = h5::dataset_path(draft_.catalog, array);
      piece_elements = hdf5_cuts(draft_, array).piece_elements;
    });
    agree([&] {
      dataset = Handle(H5Dopen2(file, path.c_str(), H5P_DEFAULT), action);
      type = Handle(H5Dget_type(dataset), action);
      space = Handle(H5Dget_space(dataset), action);
    });
    const std::size_t size = spec.type.size();
    std::uint64_t element = draft_.first_rows[array] * spec.row_elements;
    for (std::size_t view = 0; view < draft_.order.views.size(); ++view) {
      const std::uint64_t first = element;
      const std::uint64_t end = first + (draft_.rows(view, array) * spec.row_elements);
      while (comm_.any(element < end)) {
        const std::uint64_t count =
            std::min(end - element, piece_elements - (element % piece_elements));
        if (grids_.has(array))
          grids_.fetch(comm_, view, array, (element - first) * size, count * size);
        std::span<const std::byte> data = bytes_of(action);  // Any address, if there is no data.
        Handle memory;
        agree([&] {
          if (count > 0) data = take_(view, array, (element - first) * size, count * size);
          h5::select_elements(space, element, count);
          memory = h5::memory_space(space, count);
        });
        agree(
            [&] { check(H5Dwrite(dataset, type, memory, space, transfer_, data.data()), action); });
        element += count;
      }
    }
  }

  const Comm& comm_;
  const Draft& draft_;
  FieldGrids& grids_;
  const TakeBytes& take_;
  Handle transfer_;
};

}  // namespace

std::vector<std::uint64_t> hdf5_shape(const Catalog& catalog, std::size_t array) {
  if (const ArraySpec& spec = *catalog.specs[array]; is_field_grid(spec)) {
    const Shape whole = spec.field->patch_of(spec.field->domain()).shape;
    return {whole.extents().begin(), whole.extents().end()};
  }
  std::vector<std::uint64_t> shape = catalog.specs[array]->options.row_shape;
  shape.insert(shape.begin(), catalog.contents.arrays[array].rows);
  return shape;
}

Hdf5Cuts hdf5_cuts(const Draft& draft, std::size_t array) {
  constexpr std::uint64_t mebibyte = 1U << 20U;
  const DiskOptions& options = draft.order.options;
  const std::uint64_t element_bytes = draft.catalog.specs[array]->type.size();
  const std::uint64_t bytes = draft.catalog.array_bytes(array);
  if (options.compression == Compression::none || bytes == 0) return {};
  // A chunk that two writers share leaves a hole in the file, so each should have many.
  const std::uint64_t share = bytes / draft.ranks / draft.order.views.size();
  const std::uint64_t chunk_bytes =
      std::max(element_bytes, std::clamp(share / 16, mebibyte / 16, mebibyte));
  Hdf5Cuts cuts{hdf5_shape(draft.catalog, array)};
  for (std::size_t axis = cuts.chunk_shape.size(); axis-- > 0;) {
    std::uint64_t& extent = cuts.chunk_shape[axis];
    extent = std::min(extent, chunk_bytes / element_bytes / cuts.chunk_elements);
    cuts.chunk_elements *= extent;
  }
  // HDF5 holds a few copies of what one call writes.
  const std::uint64_t piece_bytes =
      std::clamp(options.buffer_bytes / 8, mebibyte / 16, 4 * mebibyte);
  cuts.piece_elements =
      cuts.chunk_elements *
      std::max<std::uint64_t>(1, piece_bytes / element_bytes / cuts.chunk_elements);
  return cuts;
}

void write_hdf5_chunks(const Comm& comm, const Draft& draft, FieldGrids& grids,
                       const TakeBytes& take) {
  ChunkWriter(comm, draft, grids, take).write();
}

void check_hdf5_chunks(const Draft& draft) {
  if (draft.ranks == 1 || draft.order.options.compression == Compression::none) return;
  const auto error = attempt([&] {
    draft.order.files.open(draft.partial, OpenMode::read)->drop_cache();
    CheckpointFile written(draft.partial, draft.order.files, draft.order.options.read_retries);
    std::vector<std::byte> buffer(draft.piece_bytes());
    for (std::size_t array = 0; array < draft.arrays(); ++array) {
      // The index has been written, so first_rows is past this rank's.
      const std::uint64_t end = draft.first_rows[array] * draft.catalog.specs[array]->row_bytes;
      std::uint64_t at = end;
      for (std::size_t view = 0; view < draft.segments.size(); ++view)
        at -= draft.bytes(view, array);
      for (; at < end; at += buffer.size()) {
        written.read_bytes(array, at, std::span(buffer).first(std::min(buffer.size(), end - at)));
      }
    }
  });
  if (!error) return;
  if (error->code() == ErrorCode::out_of_memory) throw Error(*error);
  fail(ErrorCode::io_failed, at_array(error->array()),
       "it does not read back as it was written, so it was not committed: {}. If MPI-IO cannot "
       "share a file on this file system, set disk.compression = none",
       error->cause());
}

}  // namespace belay::detail
