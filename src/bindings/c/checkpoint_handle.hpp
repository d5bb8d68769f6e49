#pragma once

#include "belay/inspect.hpp"
#include "bindings/c/handles.hpp"
#include "bindings/c/listing.hpp"

/// An opened file, or the checkpoint of a restorer.
struct belay_checkpoint {
  explicit belay_checkpoint(const char* path)
      : file(path), listing(file->contents(), file->path()) {}
  belay_checkpoint(belay::Checkpoint& given, belay_service& its_service)
      : listing(given.contents(), given.path()), staged(&given), service(&its_service) {}

  std::optional<belay::CheckpointReader> file;
  belay::c::Listing listing;
  std::vector<belay_patch> patches;
  std::vector<belay_box> boxes;
  /// By name and key, as far as Fortran's reads have needed them.
  std::map<std::string, std::map<std::uint64_t, belay::Shape>> patch_shapes;

  belay::Checkpoint* staged = nullptr;
  belay_service* service = nullptr;
  std::vector<std::string> restored;
  std::exception_ptr
      failure;  ///< Of a collective call. Its code decides whether an older one is tried.
};
