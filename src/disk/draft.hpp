#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/manifest.hpp"
#include "disk/native/layout.hpp"
#include "disk/native/spare.hpp"
#include "io/file_system.hpp"
#include "io/shared_write.hpp"
#include "io/store.hpp"

namespace belay::detail {

struct Draft;

/// What to write, and where.
struct WriteOrder {
  std::vector<const SnapshotView*> views;  ///< This rank's writers. For HDF5, all have as many.
  std::filesystem::path target;
  const DiskOptions& options;
  FileSystem& files;
  SaveFlags& flags;
  MPI_Comm self;             ///< For MPI-IO.
  std::int64_t node;         ///< The same on the ranks of a node, if subfiles go by node.
  bool may_call_mpi = true;  ///< On the thread that writes the data.
  std::endian byte_order = std::endian::native;
  /// On rank 0: the checkpoint's place in its run, and what gives the complete file its name.
  std::uint64_t number = 0;
  bool permanent = false;
  std::function<void(const Draft&)> publish{};
  std::size_t most_views = 0;  ///< Of any rank, if they differ.
  // For a differential write, with one view on each rank. Only rank 0 knows the spare, if any.
  const WriteHistory* history = nullptr;
  std::filesystem::path spare{};
  std::uint64_t spare_id = 0;
};

/// A checkpoint on its way to disk: what both formats share. Its steps come in this order.
struct Draft {
  Draft(const Comm& comm, WriteOrder write_order);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  /// Learns where this rank's rows lie in each array, and the ids of the file and the spare.
  void count_rows(const Comm& comm);
  /// Gives each segment its place. Their data_bytes must be known by then.
  void place_segments(const Comm& comm);
  /// On rank 0: completes the catalog and the header, except for the digests.
  void describe();
  /// On rank 0. Through MPI-IO at any thread level, since striping is chosen when a file is made.
  [[nodiscard]] std::unique_ptr<File> create(std::uint64_t file) const;
  /// For each view and array in turn. Moves `first_block` and first_rows past the extent.
  ExtentRecord next_extent(std::size_t view, std::size_t array, std::uint64_t& first_block,
                           std::uint64_t data_bytes);
  /// Once this rank has written its segments. Rank 0 adds the header, catalog and directory.
  void share_head();
  void write_head(ByteSink& front, ByteSink& back);
  /// On rank 0, once the file can be read. The head then has to be written again.
  void compute_digests();
  /// On rank 0, after a failure. Never throws, since the next job cleans up too.
  void discard() const;

  [[nodiscard]] std::size_t arrays() const { return catalog.specs.size(); }
  /// Rows that a view stores: none of replicated data, except in the very first.
  [[nodiscard]] std::uint64_t rows(std::size_t view, std::size_t array) const;
  [[nodiscard]] std::uint64_t bytes(std::size_t view, std::size_t array) const {
    return rows(view, array) * catalog.specs[array]->row_bytes;
  }
  [[nodiscard]] std::filesystem::path path_of(std::uint64_t file) const;
  [[nodiscard]] SharedWrite::Range range_of(const WriterRecord& segment);
  /// How much to take from a view at once.
  [[nodiscard]] std::size_t piece_bytes() const;

  WriteOrder order;
  int rank;
  int ranks;
  SharedWrite shared;
  std::uint64_t base = 0;  ///< Where the .belay structure starts in the main file.
  std::filesystem::path partial;
  Header header;
  Catalog catalog;                        ///< Complete on rank 0; elsewhere it has the arrays.
  std::vector<std::uint64_t> first_rows;  ///< Per array, of this rank's next view.
  std::vector<WriterRecord> segments;     ///< Per view.
  std::vector<WriterRecord> directory;    ///< On rank 0.
  PageSums page_sums;                     ///< By a differential write.
};

std::int64_t draw_file_id();

/// Throws for options with which nothing can be written.
void validate_write_options(const DiskOptions& options);
/// Collective. For WriteOrder::node.
std::int64_t node_key(const Comm& comm, const DiskOptions& options);

}  // namespace belay::detail
