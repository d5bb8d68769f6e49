#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "disk/byte_source.hpp"
#include "disk/native/layout.hpp"

namespace belay::detail {

class Hdf5Reader;

/// Finds things in a checkpoint of either format. It holds the catalog, and fetches and verifies
/// records only as they are asked for. Files are opened when they are first needed.
class Index {
 public:
  /// Reads the head unless it is given.
  Index(std::filesystem::path path, FileSystem& files, int retries, const std::string* head);
  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;
  ~Index();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const Header& header() const { return header_; }
  [[nodiscard]] const Catalog& catalog() const { return catalog_; }
  [[nodiscard]] const StorageInfo& storage() const { return storage_; }
  [[nodiscard]] std::size_t arrays() const { return catalog_.specs.size(); }
  [[nodiscard]] int writers() const { return catalog_.contents.ranks; }
  [[nodiscard]] bool is_hdf5() const { return storage_.format == FileFormat::hdf5; }
  [[nodiscard]] const std::string& head() const { return head_; }

  WriterRecord segment(int writer);
  ExtentRecord extent(std::size_t array, int writer);
  /// The writer that held this row, found by bisection.
  int writer_of(std::size_t array, std::uint64_t row);

  /// What a writer record's `file` means. Good until the next call.
  ByteSource& file(std::uint64_t number);
  /// What a block record's offset counts. Good until the next call.
  ByteSource& data(std::size_t array, const WriterRecord& segment);

  EditHandler on_edit;  ///< If it is set, such a block is no damage.

 private:
  void open_main();
  void read_head();
  void take_head();
  void check_claims() const;
  std::unique_ptr<ByteSource> open_subfile(std::uint64_t subfile);
  RecordWords record(std::uint64_t file_number, std::uint64_t offset, std::string_view what,
                     int writer);

  std::filesystem::path path_;
  std::filesystem::path absolute_path_;  // The working folder may change before a file is opened.
  FileSystem& files_;
  int retries_;
  std::string head_;  // The size of the main file, the header and the catalog.
  Header header_;
  Catalog catalog_;
  StorageInfo storage_;

  std::unique_ptr<FileSource> main_;
  std::unique_ptr<Hdf5Reader> hdf5_;
  std::unique_ptr<ByteSource> hdf5_index_;
  std::unique_ptr<ByteSource> dataset_;
  std::size_t dataset_array_ = 0;
  std::map<std::uint64_t, std::unique_ptr<ByteSource>> subfiles_;
  std::map<int, WriterRecord> segments_;
};

}  // namespace belay::detail
