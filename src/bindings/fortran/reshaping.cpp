// Gives an array other leading dimensions, in such a way that a failure loses nothing.

#include <fmt/core.h>
#include <algorithm>
#include <set>

#include "bindings/fortran/shaped_registry.hpp"

namespace belay::fortran {
namespace {

// `make` gets the flags of a scratch array beside `array`, whose errors these are.
template <class Make>
AnyArray make_spare(const AnyArray& array, Make&& make) {
  try {
    return make(array.options().flags.has(on_device) ? scratch | on_device : scratch);
  } catch (const Error& error) {
    throw Error(error.code(), error.cause(), {.array = array.name()});
  }
}

// Whether the leading dimensions are all that keeps a restore from taking it.
bool needs_stored_shape(const AnyArray& array, const StoredArray& stored,
                        const RestoreOptions& how) {
  const ArrayOptions options = array.options();
  const Shape& wanted = stored.options.row_shape;
  const Flags kinds = restart_data | partitioned | replicated | rank_local | keyed;
  return options.row_shape != wanted && options.row_shape.size() == wanted.size() &&
         ((options.flags.bits ^ stored.options.flags.bits) & kinds.bits) == 0 &&
         (array.type() == stored.type || how.retyped == RestoreOptions::Retyped::convert) &&
         (!stored.options.flags.has(local_index) ||
          how.rank_local != RestoreOptions::RankLocal::skip);
}

bool names_it(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::any_of(names, [&](const std::string& one) {
    return one.ends_with('/') ? name.starts_with(one) : name == one;
  });
}

}  // namespace

std::string ShapedRegistry::spare_name() { return fmt::format(".belay-spare-{}", spares_made_++); }

AnyArray ShapedRegistry::spare_for(const std::string& name, const ArrayOptions& options,
                                   std::uint64_t rows) {
  const AnyArray array = state.get(name);
  return make_spare(array, [&](Flags flags) {
    return state.allocate(spare_name(), array.type(), rows,
                          {.flags = flags, .row_shape = options.row_shape});
  });
}

AnyArray ShapedRegistry::spare_copy_of(const std::string& name) {
  const AnyArray array = state.get(name);
  return make_spare(array,
                    [&](Flags flags) { return state.duplicate(array, spare_name(), flags); });
}

void ShapedRegistry::put_in_place(const std::string& name, const ArrayOptions& options,
                                  const AnyArray& spare) {
  state.remove(name);
  state.replace(state.allocate(name, spare.type(), 0, options), spare);
}

void ShapedRegistry::restore(Checkpoint& checkpoint, RestoreOptions how) {
  struct Former {
    std::string name;
    ElementType type;
    ArrayOptions options;
    AnyArray copy;  // None if the application's storage has the values.
  };
  for (std::vector<std::string>* names : {&how.only, &how.except}) {
    for (const std::string& name : std::vector(*names)) {
      if (is_flat(name)) names->push_back(shape_name(name));
    }
  }
  std::set<std::string> wanted;
  for (const AnyArray& array : state.arrays()) {
    const std::string name = array.name();
    if ((how.only.empty() || names_it(how.only, name)) && !names_it(how.except, name))
      wanted.insert(name);
  }
  for_sections({}, &Section::copy_in);

  std::vector<Former> reshaped;
  try {
    for (const StoredArray& stored : checkpoint.contents().arrays) {
      const std::string& name = stored.name;
      if (!wanted.contains(name)) continue;
      const AnyArray array = state.get(name);
      if (is_flat(name) && how.retyped == RestoreOptions::Retyped::skip &&
          array.type() != stored.type) {
        how.except.push_back(shape_name(name));
      }
      if (!needs_stored_shape(array, stored, how) || is_section_in_place(name)) continue;
      if (how.reshaped == RestoreOptions::Reshaped::refuse && !array.owned() && array.size() != 0 &&
          stored.options.flags.has(partitioned) && checkpoint.has_other_process_grid()) {
        throw Error(ErrorCode::schema_mismatch,
                    "it was written on another process grid, and would get another shape. If it is "
                    "a part of a grid, restart on the same "
                    "process grid, and use belay_bind_field from then on. If not, set "
                    "restore.reshaped to allow",
                    {.array = name, .path = checkpoint.path()});
      }
      ArrayOptions options = array.options();
      reshaped.push_back({name, array.type(), options,
                          array.owned() || is_displaced(name) ? spare_copy_of(name) : AnyArray{}});
      options.row_shape = stored.options.row_shape;
      put_in_place(name, options, spare_for(name, options, 0));
    }
    checkpoint.restore(state, how);
  } catch (...) {
    for (const auto& [name, type, options, copy] : reshaped) {
      copy.exists() ? put_in_place(name, options, copy) : reattach(name, type, options);
    }
    throw;
  }
  for_sections({}, &Section::copy_out);
  for (const Former& former : reshaped) {
    if (former.copy.exists()) state.remove(former.copy);
  }
}

}  // namespace belay::fortran
