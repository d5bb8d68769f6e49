#include "disk/hdf5_writer.hpp"

#include <algorithm>
#include <memory>

#include "disk/appender.hpp"
#include "disk/codec.hpp"
#include "disk/hdf5_skeleton.hpp"
#include "disk/hdf5_support.hpp"
#include "disk/mpi_file.hpp"
#include "disk/piece_encoder.hpp"
#include "encode/block_pass.hpp"

namespace belay::detail {
namespace {

using h5::check;
using h5::Handle;

class Hdf5Writer {
 public:
  Hdf5Writer(const Comm& comm, Draft& draft) : comm_(comm), draft_(draft), order_(draft.order) {}

  void create() {
    if (draft_.rank != 0) return;
    draft_.describe();
    in_hdf5([&] { addresses_ = create_hdf5_skeleton(draft_); });
  }

  /// Collective. All ranks make the same calls, and agree before each, whatever fails.
  void write_datasets(const Exchange& exchange) {
    const auto shared = exchange.sum({addresses_.index, addresses_.rows});
    addresses_ = {shared[0], shared[1]};
    const h5::Quiet quiet;
    std::optional<MpiPath> name;
    std::optional<MpiHints> hints;
    Handle access;
    agree([&] {
      bytes_ = order_.files.open(draft_.partial, OpenMode::write);
      name.emplace(draft_.partial);
      access = h5::file_access();
      Hints wanted = order_.options.hints;
      // HDF5 describes even one run of bytes as strided, which ROMIO would lock and copy.
      wanted.emplace("romio_ds_write", "disable");
      hints.emplace(wanted);
      transfer_ = Handle(H5Pcreate(H5P_DATASET_XFER), "set up a write");
      check(H5Pset_dxpl_mpio(transfer_, H5FD_MPIO_COLLECTIVE), "set up a write");
      first_blocks_.resize(order_.views.size());
      for (const WriterRecord& segment : draft_.segments) checksums_.emplace_back(segment.blocks);
    });
    agree([&] { make_parallel(access, *hints); });
    Handle file;
    agree([&] { file = Handle(H5Fopen(name->c_str(), H5F_ACC_RDWR, access), "open it"); });
    for (std::size_t array = 0; array < draft_.arrays(); ++array) {
      // A collective write of an empty dataset fails.
      if (draft_.catalog.array_bytes(array) > 0) write_dataset(file, array);
    }
    agree([&] { check(H5Fclose(file.release()), "close it"); });
  }

  void write_index() {
    const std::uint64_t id = draft_.header.file_id;
    const std::uint64_t first_writer = draft_.rank * order_.views.size();
    Appender rows(*bytes_, addresses_.rows, 8 * first_writer * draft_.arrays());
    for (std::size_t view = 0; view < order_.views.size(); ++view) {
      Appender extents(*bytes_, addresses_.index, draft_.segments[view].offset);
      Appender blocks(*bytes_, addresses_.index,
                      draft_.segments[view].blocks_offset(draft_.arrays()));
      std::uint64_t first_block = 0;
      for (std::size_t array = 0; array < draft_.arrays(); ++array) {
        const std::uint64_t length = draft_.bytes(view, array);
        const ExtentRecord extent = draft_.next_extent(view, array, first_block, length);
        const std::uint64_t start = extent.first_row * draft_.catalog.specs[array]->row_bytes;
        extents.append_record(extent, id);
        rows.append(bytes_of(Encoder().u64(extent.rows).bytes()));
        for (std::uint64_t at = 0; at < length; at += block_bytes) {
          blocks.append_record(
              BlockRecord{start + at, std::min<std::uint64_t>(block_bytes, length - at),
                          checksums_[view][extent.first_block + (at / block_bytes)]},
              id);
        }
      }
      extents.flush();
      blocks.flush();
    }
    rows.flush();
    draft_.done_with_views = true;
    bytes_->sync();
    if (draft_.rank != 0) bytes_->close();
  }

  void finish() {
    if (draft_.rank != 0) return;
    draft_.write_head(*bytes_, addresses_.index);
    if (order_.options.md5) {
      draft_.compute_digests();
      in_hdf5([&] { store_hdf5_digests(draft_); });
      draft_.write_head(*bytes_, addresses_.index);
    }
    bytes_->sync();
    bytes_->close();
    order_.publish(draft_);
  }

 private:
  /// What HDF5 refuses while it writes says nothing about damage.
  template <class Work>
  void in_hdf5(Work&& work) const {
    const h5::Quiet quiet;
    if (const auto error = attempt(std::forward<Work>(work))) {
      const bool refused =
          error->code() == ErrorCode::damaged && error->cause().starts_with("HDF5");
      throw Error(refused ? ErrorCode::io_failed : error->code(), error->cause(),
                  {.array = error->array(), .path = draft_.partial});
    }
  }

  template <class Work>
  void agree(Work&& work) const {
    comm_.agree([&] { in_hdf5(std::forward<Work>(work)); });
  }

  /// Collective, since HDF5 duplicates the communicator.
  void make_parallel(hid_t access, const MpiHints& hints) const {
    constexpr std::string_view action = "set up MPI-IO";
    check(H5Pset_fapl_mpio(access, comm_.handle(), hints.get()), action);
    // Not with compression: there, each rank looks up other chunks.
    check(H5Pset_all_coll_metadata_ops(access, order_.options.compression == Compression::none),
          action);
  }

  /// Verified bytes of one view's extent, from any offset. Notes their blocks' checksums.
  std::span<const std::byte> take(std::size_t view, std::size_t array, std::uint64_t offset,
                                  std::size_t length) {
    const std::uint64_t start = offset / block_bytes * block_bytes;
    const std::uint64_t end =
        std::min(block_count(offset + length) * block_bytes, draft_.bytes(view, array));
    const Piece piece = encoder_.encode(*order_.views[view], array, start, end - start);
    std::ranges::transform(piece.records,
                           &checksums_[view][first_blocks_[view] + (start / block_bytes)],
                           &BlockRecord::checksum);
    return piece.data.subspan(offset - start, length);
  }

  void write_dataset(hid_t file, std::size_t array) {
    const ArraySpec& spec = *draft_.catalog.specs[array];
    const std::string action = fmt::format("write the array '{}'", spec.name);
    Handle dataset;
    Handle type;
    Handle space;
    agree([&] {
      dataset = Handle(H5Dopen2(file, h5::dataset_path(draft_.catalog, array).c_str(), H5P_DEFAULT),
                       action);
      type = Handle(H5Dget_type(dataset), action);
      space = Handle(H5Dget_space(dataset), action);
    });
    const haddr_t address = H5Dget_offset(dataset);
    const std::uint64_t piece_elements = hdf5_cuts(draft_, array).piece_elements;
    const std::size_t size = spec.type.size();
    std::uint64_t element = draft_.first_rows[array] * spec.row_elements;
    std::optional<Error> error;
    for (std::size_t view = 0; view < order_.views.size(); ++view) {
      const std::uint64_t first = element;
      const std::uint64_t end = first + (draft_.rows(view, array) * spec.row_elements);
      while (true) {
        const std::uint64_t count =
            std::min(end - element, piece_elements - (element % piece_elements));
        std::span<const std::byte> data = bytes_of(action);  // Any address, if there is no data.
        Handle memory;
        if (!error) {
          error = attempt([&] {
            if (count > 0) data = take(view, array, (element - first) * size, count * size);
            in_hdf5([&] {
              h5::select_elements(space, element, count);
              memory = h5::memory_space(space, count);
            });
          });
        }
        std::array<std::int64_t, 2> state{error ? 1 : 0, count > 0 ? 1 : 0};
        comm_.max(state);
        if (state[0] != 0) comm_.agree_on(error);
        if (state[1] == 0) break;
        error = attempt([&] {
          in_hdf5([&] {
            check(H5Dwrite(dataset, type, memory, space, transfer_, data.data()), action);
          });
          if (address != HADDR_UNDEF && data.size() >= Appender::capacity) {
            bytes_->start_writeback(address + (element * size), data.size());
          }
        });
        element += count;
      }
      first_blocks_[view] += block_count(draft_.bytes(view, array));
    }
  }

  Comm comm_;
  Draft& draft_;
  const WriteOrder& order_;
  Hdf5Addresses addresses_;
  std::unique_ptr<File> bytes_;  // The same file, for the index and for syncing.
  Handle transfer_;
  PieceEncoder encoder_{Compression::none};
  std::vector<std::vector<std::uint64_t>> checksums_;  // Per view, of all its blocks.
  std::vector<std::uint64_t> first_blocks_;            // Per view, of the array being written.
};

}  // namespace

std::vector<Phase> hdf5_phases(const Comm& comm, Draft& draft) {
  const auto writer = std::make_shared<Hdf5Writer>(comm, draft);
  return {{.exchange = [&draft](const Exchange& exchange) { draft.count_rows(exchange); }},
          {.exchange = [&draft](const Exchange& exchange) { draft.place_segments(exchange); },
           .work = [writer] { writer->create(); }},
          {.exchange = [writer](const Exchange& exchange) { writer->write_datasets(exchange); },
           .work = [writer] { writer->write_index(); }},
          {.work = [writer] { writer->finish(); }}};
}

}  // namespace belay::detail
