// The calls that read the last checkpoint or change a variable.

#include <bit>
#include <utility>

#include "belay/low_level.hpp"
#include "session.hpp"

namespace belay::fti {

std::uint64_t Session::stored_bytes(int id) const {
  if (single_file_) return single_file_->bytes_of(catalog_, id);
  if (!levels_.saved()) reject("there is no checkpoint");
  const Index::Stored* const found = levels_.saved()->index.find(id);
  if (found == nullptr) reject("the checkpoint has no variable with id {}", id);
  return found->bytes;
}

std::span<std::byte> Session::room_for(int id) const {
  const std::uint64_t bytes = stored_bytes(id);
  const Variable& variable = catalog_.variable(id);
  if (single_file_ ? variable.bytes < bytes : variable.bytes != bytes) {
    reject("variable {} is protected with {} bytes, but stored with {}", id, variable.bytes, bytes);
  }
  if (variable.data == nullptr && bytes != 0) reject("variable {} has a null address", id);
  return {variable.data, bytes};
}

void Session::recover(int id) {
  single_file_ ? single_file_->read(catalog_, {&id, 1}) : levels_.read(id, room_for(id));
}

void Session::recover_extents(int dataset) {
  if (!single_file_) reject("only a start with failure = 3 has the extents of global datasets");
  catalog_.resize_global(dataset,
                         single_file_->extents_of(catalog_.path_of(catalog_.dataset(dataset))));
}

// Throws unless all of them fit.
std::vector<int> Session::ids_to_recover() const {
  std::vector<int> ids;
  if (single_file_) {
    for (const auto& [id, variable] : catalog_.variables()) {
      if (!variable.subsets.empty()) ids.push_back(id);
    }
  } else {
    if (!levels_.saved()) reject("there is no checkpoint");
    for (const auto& item : levels_.saved()->index.variables) ids.push_back(item.id);
  }
  for (const int id : ids) std::ignore = room_for(id);
  if (single_file_) return ids;
  for (const auto& item : catalog_.variables()) std::ignore = stored_bytes(item.first);
  return ids;
}

void Session::recover() {
  const std::vector<int> ids = ids_to_recover();
  if (single_file_) {
    single_file_->read(catalog_, ids);
  } else {
    for (const int id : ids) recover(id);
  }
  if (const std::size_t left = catalog_.variables().size() - ids.size())
    tell(FTI_WARN,
         fmt::format(
             "{} protected variable(s) are no subsets of global datasets, and stay as they are",
             left));
  status_ = 0;
}

bool Session::has_any_rank_to_recover() {
  if (!is_restarting_) return false;
  std::array<std::int64_t, 1> status{status_};
  take_highest(comm_, status);
  is_restarting_ = status[0] != 0;
  return is_restarting_;
}

void Session::recover_together() {
  agree(comm_, [&] {
    if (status_ != 0) std::ignore = ids_to_recover();
  });
  agree(comm_, [&] {
    if (status_ != 0) recover();
  });
}

void* Session::reallocate(int id, void* data) {
  if (status_ == 0) reject("this is not a recovery, so variable {} keeps its size", id);
  const std::uint64_t bytes = stored_bytes(id);
  if (is_on_device(data)) {
    reject("variable {} is on the GPU: allocate FTI_GetStoredSize bytes, and protect those", id);
  }
  const bool is_protected = catalog_.variables().contains(id);
  const int type = is_protected ? catalog_.variable(id).type : FTI_CHAR;
  const std::size_t element_bytes = catalog_.bytes_of(type);
  if (bytes % element_bytes != 0) {
    reject("the {} stored bytes of variable {} are not whole elements of {}", bytes, id,
           element_bytes);
  }
  void* const moved = std::realloc(data, std::max<std::size_t>(bytes, 1));
  if (moved == nullptr) reject("there is no memory for the {} bytes of variable {}", bytes, id);
  catalog_.protect(id, moved, static_cast<std::int64_t>(bytes / element_bytes), type);
  return moved;
}

int Session::id_for_new_name() {
  const auto is_stored = [&](int id) {
    return levels_.saved() && levels_.saved()->index.find(id) != nullptr;
  };
  if (next_named_id_ == 0) {
    for (const auto& item : catalog_.ids_by_name) {
      next_named_id_ = std::max(next_named_id_, item.second + 1);
    }
  }
  int id = std::max(next_named_id_, static_cast<int>(catalog_.variables().size()));
  while (catalog_.variables().contains(id) || is_stored(id)) ++id;
  next_named_id_ = id + 1;
  return id;
}

bool Session::flip_bit(int id) {
  const Variable& variable = catalog_.variable(id);
  const auto [rank, index, position, number, frequency] = config_.injection;
  if (rank != rank_in(comm_) || flips_ >= number || MPI_Wtime() - last_flip_ < frequency) {
    return false;
  }
  if (variable.is_on_device || variable.data == nullptr ||
      (variable.type != FTI_SFLT && variable.type != FTI_DBLE)) {
    reject("variable {} does not hold floats or doubles on the host", id);
  }
  const std::size_t width = catalog_.bytes_of(variable.type);
  if (std::cmp_greater_equal(index, variable.count) ||
      std::cmp_greater_equal(position, 8 * width)) {
    reject("variable {} has no bit {} in an element {}", id, position, index);
  }
  const std::size_t low_byte = position / 8;
  const std::size_t byte =
      std::endian::native == std::endian::little ? low_byte : width - 1 - low_byte;
  variable.data[(index * width) + byte] ^= std::byte{1} << (position % 8);
  ++flips_;
  last_flip_ = MPI_Wtime();
  Reporter{config_.verbosity}.say(
      FTI_WARN, fmt::format("flipped bit {} of element {} of variable {}", position, index, id));
  return true;
}

}  // namespace belay::fti
