#pragma once

#include <map>
#include <memory>

#include "disk/genericio/annex.hpp"
#include "disk/genericio/file_header.hpp"

namespace belay::detail::gio {

/// A file with data: the one that is named, or a partition of the set whose map that is.
struct Part {
  std::optional<std::int32_t> number;
  BlockTable blocks;
  std::uint64_t spare_bytes = 0;  ///< After its last block.
};

struct Writer {
  Rank rank;
  std::size_t part = 0;
  std::uint64_t place = 0;  ///< In the part's table of ranks.
  std::uint64_t first_row = 0;
};

/// Opens the files of a set as they are needed, and keeps a few of them open.
class PartFiles {
 public:
  PartFiles(const std::filesystem::path& path, FileSystem& files, int retries);

  /// Without a number, the named file. Good until the next call.
  ByteSource& get(std::optional<std::int32_t> number);
  [[nodiscard]] std::string name_of(std::int32_t number) const;

 private:
  std::filesystem::path path_;
  FileSystem& files_;
  int retries_;
  std::map<std::optional<std::int32_t>, std::unique_ptr<FileSource>> open_;
};

/// All headers of a set, taken together. It grows as ranks plus columns.
struct FileSet {
  explicit FileSet(PartFiles& files);
  /// From what another process has encoded.
  explicit FileSet(const std::string& head);
  [[nodiscard]] std::string encode() const;

  StorageInfo storage{.format = FileFormat::genericio};
  Annex annex;  ///< Made from the tables, if the file has none.
  std::vector<Column> columns;
  std::vector<Part> parts;
  std::vector<Writer> writers;  ///< In the order of their global ranks.
};

}  // namespace belay::detail::gio
