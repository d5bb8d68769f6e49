#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "belay/allocator.hpp"
#include "belay/array.hpp"
#include "belay/container_traits.hpp"
#include "belay/device.hpp"
#include "belay/export.hpp"
#include "belay/fields.hpp"
#include "belay/memory_report.hpp"
#include "belay/patches.hpp"

namespace belay {

namespace detail {

class EntryTable;

template <class Any, class Typed>
std::function<void(Any&)> without_type(std::function<void(Typed&)> list) {
  if (!list) return {};
  return [list = std::move(list)](Any& any) {
    Typed typed(any);
    list(typed);
  };
}

}  // namespace detail

struct RegistryOptions {
  /// Ask for huge pages for buffers of 2 MiB and more.
  bool huge_pages = true;
  /// For debugging: a write into a buffer that a snapshot holds faults on the spot, and a snapshot
  /// refuses a patch that has changed but kept its version.
  bool write_protect = false;
  /// Replaces the system's allocator.
  std::shared_ptr<Allocator> allocator{};
  /// Not opened until an array is on_device or a stream is given.
  Gpu gpu{};
};

/// The arrays that have this layout, if one is given, and all of these flags.
struct Selection {
  std::string layout{};
  Flags flags{};
};

/// A simulation's state, by name. All calls are local, and one thread uses it at a time. A call
/// that throws changes nothing. Wrap calls in belay::agree to learn of a failure on all ranks.
///
/// A name is UTF-8 text. Slashes group names as they do files: "state/H" and "state" cannot both
/// be arrays. All ranks register the same restart data, in any order.
class BELAY_API Registry {
 public:
  Registry() : Registry(RegistryOptions{}) {}
  explicit Registry(const RegistryOptions& options);
  /// A view of one group of `whole`. It puts `group` and a slash before each name that it is given,
  /// and selects, finds and reports only within the group. Layouts, memory and the GPU's streams
  /// are those of the whole, and so is what a Service protects. The names outlast the view.
  Registry(Registry& whole, std::string_view group);
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry();

  /// An array that the registry owns, filled with zeros and aligned to 64 bytes.
  template <Element T>
  Array<T> allocate(const std::string& name, std::uint64_t rows, ArrayOptions options = {}) {
    return Array<T>(allocate(name, element_type<T>(), rows, std::move(options)));
  }
  AnyArray allocate(const std::string& name, ElementType type, std::uint64_t rows,
                    ArrayOptions options = {});

  /// The application's own container, which must outlive the name. A restore resizes it.
  template <Container C>
    requires Element<typename ContainerTraits<C>::Value> && (!std::ranges::view<C>)
  auto bind(const std::string& name, C& container, ArrayOptions options = {}) {
    using T = typename ContainerTraits<C>::Value;
    return Array<T>(bind(name, element_type<T>(),
                         std::make_unique<detail::ContainerBinding<C>>(std::addressof(container)),
                         std::move(options)));
  }
  /// Whichever container this variable points to. It must outlive the name, and never be null.
  template <Container C>
    requires Element<typename ContainerTraits<C>::Value>
  auto bind(const std::string& name, std::shared_ptr<C>& container, ArrayOptions options = {}) {
    using T = typename ContainerTraits<C>::Value;
    return Array<T>(
        bind(name, element_type<T>(),
             std::make_unique<detail::ContainerBinding<C, std::shared_ptr<C>&>>(container),
             std::move(options)));
  }
  /// The application's own memory, at a fixed address. Restoring another size is an error.
  template <Element T, std::size_t Extent>
  Array<T> bind(const std::string& name, std::span<T, Extent> memory, ArrayOptions options = {}) {
    return Array<T>(
        bind(name, element_type<T>(), memory.data(), memory.size(), std::move(options)));
  }
  /// The application's own variable. Replicated unless the flags say otherwise.
  template <Element T>
    requires(!Container<T>)
  Array<T> bind(const std::string& name, T& variable, ArrayOptions options = {}) {
    if (!options.flags.has(partitioned) && !options.flags.has(rank_local)) {
      options.flags = options.flags | replicated;
    }
    return bind(name, std::span<T>(&variable, 1), std::move(options));
  }
  AnyArray bind(const std::string& name, ElementType type, void* elements, std::uint64_t count,
                ArrayOptions options = {});
  AnyArray bind(const std::string& name, ElementType type, std::unique_ptr<Binding> binding,
                ArrayOptions options = {});

  /// The application's own patches. Each verdict calls `list`. A restore first puts the arrays and
  /// streams in place, then calls every `allocate`, and then fills what `list` gives. Without
  /// `allocate`, the patches must be there before the restore. Neither may change the registry or
  /// communicate.
  template <Element T>
  void bind_patches(const std::string& name, std::size_t dimensions,
                    std::function<void(PatchList<T>&)> list, PatchAllocator allocate = {},
                    ArrayOptions options = {}) {
    bind_patches(name, element_type<T>(), dimensions,
                 detail::without_type<AnyPatchList>(std::move(list)), std::move(allocate),
                 std::move(options));
  }
  void bind_patches(const std::string& name, ElementType type, std::size_t dimensions,
                    std::function<void(AnyPatchList&)> list, PatchAllocator allocate = {},
                    ArrayOptions options = {});
  /// Patches that the registry owns; none at first. Each has `ghosts[d]` cells that are not saved
  /// at both ends of dimension d.
  template <Element T>
  Patches<T> allocate_patches(const std::string& name, std::size_t dimensions,
                              ArrayOptions options = {}, const Shape& ghosts = {}) {
    return Patches<T>(
        allocate_patches(name, element_type<T>(), dimensions, std::move(options), ghosts));
  }
  AnyPatches allocate_patches(const std::string& name, ElementType type, std::size_t dimensions,
                              ArrayOptions options = {}, const Shape& ghosts = {});

  /// A field of which this rank holds one box, which may be empty. A restore fills it with whatever
  /// was saved at its place. A box that does not fit the domain fails the next collective call.
  template <Element T>
  void bind_field(const std::string& name, const FieldOptions& options, const FieldBox<T>& box) {
    bind_field<T>(name, options, [box](FieldBoxes<T>& boxes) { boxes.add(box); });
  }
  /// A field of any boxes, with callbacks as in bind_patches. Without `allocate`, a restore fills
  /// the boxes that `list` gives before it. With it, see RestoreOptions::boxes.
  template <Element T>
  void bind_field(const std::string& name, const FieldOptions& options,
                  std::function<void(FieldBoxes<T>&)> list, BoxAllocator allocate = {}) {
    bind_field(name, element_type<T>(), options,
               detail::without_type<AnyFieldBoxes>(std::move(list)), std::move(allocate));
  }
  void bind_field(const std::string& name, ElementType type, const FieldOptions& options,
                  std::function<void(AnyFieldBoxes&)> list, BoxAllocator allocate = {});

  /// State outside arrays. Each snapshot calls `save`, which writes as much as it likes; a restore
  /// calls `load` on those bytes, after the arrays are in place. Neither may change the registry
  /// or communicate. The flags may be replicated or rank_local, and kept or group_only.
  void bind_stream(const std::string& name, std::function<void(std::ostream&)> save,
                   std::function<void(std::istream&)> load, Flags flags = {});
  /// The same through a FILE*, which belay opens and closes.
  void bind_file(const std::string& name, std::function<void(std::FILE*)> save,
                 std::function<void(std::FILE*)> load, Flags flags = {});

  /// Makes snapshots hold the memory of a bound array, of bound patches or of a field, in place of
  /// a copy. Each calls `keeper` for a pointer that keeps this memory alive, or for null to take a
  /// copy after all. While is_lent() is true of that pointer, do not change what was saved.
  ///
  /// A rollback begins by calling `take_back` with the pointer, in place of any allocator. It must
  /// leave the name with the saved shapes, in that memory or in memory that is not lent. Without
  /// it, the values are copied to wherever the name is then. Neither may communicate.
  void lend(std::string_view name, std::function<std::shared_ptr<void>()> keeper,
            std::function<void(const std::shared_ptr<void>&)> take_back = {});
  /// The same for a name that lies in `*now`, in a code that swaps these two variables.
  template <class T>
  void lend(std::string_view name, std::shared_ptr<T>& now, std::shared_ptr<T>& other) {
    const auto take_back = [&](const std::shared_ptr<void>& lent) {
      if (other == lent) now.swap(other);
      now = std::static_pointer_cast<T>(lent);
    };
    lend(name, [&] { return now; }, take_back);
  }
  /// Whether a snapshot holds a pointer from a `keeper` that has this address.
  [[nodiscard]] bool is_lent(const void* keeper) const;

  /// A new array that the registry owns, with the contents of `source`, and with its options
  /// unless others are given.
  AnyArray duplicate(const AnyArray& source, const std::string& name,
                     std::optional<ArrayOptions> options = {});
  template <Element T>
  Array<T> duplicate(const Array<T>& source, const std::string& name,
                     std::optional<ArrayOptions> options = {}) {
    return Array<T>(duplicate(static_cast<const AnyArray&>(source), name, std::move(options)));
  }

  /// Exchanges the storage of two arrays of one type and row shape, owned or bound, with their rows
  /// and ghost rows. Copies nothing. Names, flags and checks stay where they are.
  void swap(const AnyArray& first, const AnyArray& second);
  /// Gives `target` the storage of `source`, as swap does, and removes `source`.
  void replace(const AnyArray& target, const AnyArray& source);

  /// Forgets an array, a stream, patches or a field. belay never touches bound storage again.
  void remove(std::string_view name);
  void remove(const AnyArray& array);

  /// Row i becomes the former row order[i], where `order` is a permutation of the rows. In a local
  /// index array that numbers its own layout, the values are renumbered to match.
  void reorder(const AnyArray& array, std::span<const std::uint64_t> order);
  /// Reorders the selected arrays, and renumbers every local index array that numbers their
  /// layouts. Values outside the rows (ghosts, -1) stay, and so do global indices.
  void reorder_all(const Selection& selection, std::span<const std::uint64_t> order);
  void resize_all(const Selection& selection, std::uint64_t rows);
  void reserve_all(const Selection& selection, std::uint64_t rows);

  /// Whether anything has this name.
  [[nodiscard]] bool contains(std::string_view name) const;
  /// Throws ErrorCode::unknown_name if there is no such array.
  [[nodiscard]] AnyArray get(std::string_view name) const;
  template <Element T>
  [[nodiscard]] Array<T> get(std::string_view name) const {
    return Array<T>(get(name));
  }
  /// The first array whose rows or ghost rows lie at this address, or a handle that does not
  /// exist(). It looks at each in turn.
  [[nodiscard]] AnyArray find(const void* address) const;
  /// In the order of their names.
  [[nodiscard]] std::vector<AnyArray> arrays(const Selection& selection = {}) const;

  /// The stream on which belay queues all its work on device arrays, snapshots included, behind
  /// what you have queued there. You own it. It must exist for as long as belay is called, up to
  /// and including the call that sets another, which then waits for it.
  void set_stream(DeviceStream stream);
  /// The same for the first of these. belay's work on it also waits for all the others.
  void set_streams(std::span<const DeviceStream> streams);
  /// Makes later work on another stream wait for all that is queued on the registry's.
  void make_wait(DeviceStream other);

  [[nodiscard]] MemoryReport memory_report() const;
  /// Gives the pool's idle buffers back to the system.
  void trim();

 private:
  friend struct detail::Access;
  [[nodiscard]] std::string full(std::string_view name) const;

  std::shared_ptr<detail::EntryTable> table_;
  std::string prefix_;  // Of a view.
};

}  // namespace belay
