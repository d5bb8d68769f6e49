#include <fmt/core.h>

#include <algorithm>

#include "bindings/c/checkpoint_handle.hpp"

namespace belay::c {
namespace {

CheckpointReader& file_of(belay_checkpoint* checkpoint) {
  if (not_null(checkpoint, "the checkpoint")->file) return *checkpoint->file;
  throw Error(ErrorCode::invalid_call,
              "a restorer cannot read its checkpoint, only restore from it");
}

std::span<std::byte> room_at(void* data, std::size_t bytes) {
  return {static_cast<std::byte*>(bytes != 0 ? not_null(data, "the place for the data") : data),
          bytes};
}

template <class Work>
decltype(auto) in_stage(belay_checkpoint& checkpoint, Work&& work) {
  if (checkpoint.failure) std::rethrow_exception(checkpoint.failure);
  try {
    return std::forward<Work>(work)(*checkpoint.staged);
  } catch (...) {
    checkpoint.failure = std::current_exception();
    throw;
  }
}

template <class Item, class List, class Info>
void give_list(belay_checkpoint& checkpoint, List list, Item (*convert)(const Info&),
               std::vector<Item>& kept, const Item** items, std::size_t* count) {
  const std::vector<Info> found =
      checkpoint.file ? list(*checkpoint.file) : in_stage(checkpoint, list);
  kept.resize(found.size());
  std::ranges::transform(found, kept.begin(), convert);
  give(items, kept.data());
  give(count, kept.size());
}

}  // namespace

Restorer restorer_of(belay_service& service) {
  return [&service](Checkpoint& given) {
    if (!service.restorer) return service.restore_registry(given, service.restore);
    belay_checkpoint checkpoint(given, service);
    const int result = service.restorer(&checkpoint);
    entering(&service);
    if (checkpoint.failure) std::rethrow_exception(checkpoint.failure);
    require_success(result);
  };
}

}  // namespace belay::c

using namespace belay::c;

int belay_set_restorer(belay_service* service, belay_restorer_function restorer, void* context) {
  return guarded([&] {
    not_null(service, "the service")->restorer = nullptr;
    if (restorer != nullptr)
      service->restorer = [=](belay_checkpoint* checkpoint) {
        return restorer(checkpoint, context);
      };
  });
}

int belay_restore(belay_checkpoint* checkpoint, const char* only) {
  return guarded([&] {
    if (not_null(checkpoint, "the checkpoint")->file)
      throw belay::Error(belay::ErrorCode::invalid_call,
                         "only a restorer can restore; belay_restart takes a file");
    in_stage(*checkpoint, [&](belay::Checkpoint& staged) {
      belay::RestoreOptions how = checkpoint->service->restore;
      if (*text_or_empty(only) == '\0') {
        how.except = checkpoint->restored;
      } else {
        how.only = {checkpoint->restored.emplace_back(only)};
      }
      checkpoint->service->restore_registry(staged, how);
    });
  });
}

int belay_open(const char* path, belay_checkpoint** checkpoint) {
  return guarded([&] {
    *not_null(checkpoint, "the place for the checkpoint") = nullptr;
    *checkpoint = new belay_checkpoint(not_null(path, "the path"));
  });
}

void belay_checkpoint_destroy(belay_checkpoint* checkpoint) {
  if (checkpoint != nullptr && checkpoint->file) delete checkpoint;
}

int belay_get_contents(belay_checkpoint* checkpoint, const belay_contents** contents) {
  return guarded(
      [&] { give(contents, &not_null(checkpoint, "the checkpoint")->listing.contents()); });
}

int belay_get_stored(belay_checkpoint* checkpoint, size_t number, const belay_stored** stored) {
  return guarded(
      [&] { give(stored, &not_null(checkpoint, "the checkpoint")->listing.at(number).stored); });
}

int belay_stored_patches(belay_checkpoint* checkpoint, const char* name,
                         const belay_patch** patches, size_t* count) {
  return guarded([&] {
    not_null(checkpoint, "the checkpoint");
    const auto list = [&](auto& from) { return from.patches(text_or_empty(name)); };
    give_list(*checkpoint, list, patch_from, checkpoint->patches, patches, count);
  });
}

int belay_stored_boxes(belay_checkpoint* checkpoint, const char* field, const belay_box** boxes,
                       size_t* count) {
  return guarded([&] {
    not_null(checkpoint, "the checkpoint");
    const auto list = [&](auto& from) { return from.boxes(text_or_empty(field)); };
    give_list(*checkpoint, list, box_from, checkpoint->boxes, boxes, count);
  });
}

int belay_read_rows(belay_checkpoint* checkpoint, const char* name, uint64_t first_row, void* data,
                    size_t bytes) {
  return guarded([&] {
    belay::CheckpointReader& file = file_of(checkpoint);
    naming(not_null(name, "the name"), [&] {
      const auto& [stored, array] = checkpoint->listing.find(name);
      if (stored.kind > BELAY_KIND_STREAM)
        throw belay::Error(belay::ErrorCode::type_mismatch, "it is not an array");
      const auto rows = static_cast<std::uint64_t>(stored.shape[0]);
      const std::uint64_t row_bytes = rows != 0 ? file.bytes(array) / rows : 1;
      if (bytes % row_bytes != 0 || first_row > rows || bytes / row_bytes > rows - first_row) {
        throw belay::Error(
            belay::ErrorCode::size_mismatch,
            fmt::format("{} bytes after {} rows are not whole rows among its {} of {} bytes", bytes,
                        first_row, rows, row_bytes));
      }
      file.read(array, first_row * row_bytes, room_at(data, bytes));
    });
  });
}

int belay_read_patch(belay_checkpoint* checkpoint, const char* name, uint64_t key, void* data,
                     size_t bytes) {
  return guarded([&] {
    file_of(checkpoint).read_patch(not_null(name, "the name"), key, room_at(data, bytes));
  });
}

int belay_read_box(belay_checkpoint* checkpoint, const char* field, const int64_t* origin,
                   const int64_t* shape, int component, void* data, size_t bytes,
                   uint64_t* unsaved) {
  return guarded([&] {
    belay::CheckpointReader& file = file_of(checkpoint);
    const belay_stored& stored = checkpoint->listing.find(field).stored;
    const belay::BoxInfo box =
        info_from(not_null(origin, "the origin"), not_null(shape, "the shape"),
                  stored.kind == BELAY_KIND_FIELD ? stored.dimensions : 0);
    const std::uint64_t left = file.read_box(
        field, box, room_at(data, bytes),
        component == BELAY_ALL_COMPONENTS ? std::nullopt : std::optional<std::size_t>(component));
    give(unsaved, left);
    if (unsaved != nullptr || left == 0) return;
    throw belay::Error(belay::ErrorCode::schema_mismatch,
                       fmt::format("{} cells of that box were not saved", left),
                       {.array = field, .path = file.path()});
  });
}
