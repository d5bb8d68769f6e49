#pragma once

#include "disk/stored_file.hpp"

namespace belay::detail::gio {

bool has_magic(const std::filesystem::path& path, FileSystem& files, int retries);
/// Whether StoredFile::head came from a GenericIO file.
bool is_head(std::string_view head);

/// A file, or the set whose rank map it is. Reads the headers unless `head` is given.
std::unique_ptr<StoredFile> open(const std::filesystem::path& path, FileSystem& files, int retries,
                                 const std::string* head);

}  // namespace belay::detail::gio
