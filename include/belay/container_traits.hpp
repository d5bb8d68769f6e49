#pragma once

#include <cstddef>
#include <ranges>

#include "belay/element_type.hpp"

namespace belay {

/// How belay reaches the elements of a bound container. It asks anew at every save and restore.
/// Contiguous ranges (std::vector, std::string, std::array, ...) work as they are. For another
/// container, specialise this with
///
///     using Value = double;
///     static Value* data(Container&);
///     static std::size_t size(const Container&);
///     static void resize(Container&, std::size_t);   // Without it, the size is fixed.
///     static void reserve(Container&, std::size_t);  // Optional.
///
/// With `reserve`, a restore finds out that memory is short before it changes anything.
template <class Container>
struct ContainerTraits;

template <std::ranges::contiguous_range Container>
struct ContainerTraits<Container> {
  using Value = std::remove_reference_t<std::ranges::range_reference_t<Container>>;

  static Value* data(Container& container) { return std::ranges::data(container); }
  static std::size_t size(const Container& container) { return std::ranges::size(container); }
  static void resize(Container& container, std::size_t count)
    requires requires { container.resize(count); }
  {
    container.resize(count);
  }
  static void reserve(Container& container, std::size_t count)
    requires requires { container.reserve(count); }
  {
    container.reserve(count);
  }
};

template <class C>
concept Container = requires { typename ContainerTraits<C>::Value; };

/// The application's own storage behind a name, for code that knows its types only at run time.
class Binding {
 public:
  virtual ~Binding() = default;

  [[nodiscard]] virtual void* data() = 0;
  /// In elements.
  [[nodiscard]] virtual std::size_t size() = 0;
  [[nodiscard]] virtual bool resizable() const { return false; }
  /// Called only if resizable(). Keeps the leading elements.
  virtual void resize(std::size_t /*count*/) {}
  /// Makes room without changing the contents.
  virtual void reserve(std::size_t /*count*/) {}
};

namespace detail {

template <class C, class Pointer = C*>
class ContainerBinding final : public Binding {
  using Traits = ContainerTraits<C>;
  static constexpr bool can_resize = requires(C& c) { Traits::resize(c, std::size_t{}); };
  static constexpr bool can_reserve = requires(C& c) { Traits::reserve(c, std::size_t{}); };

 public:
  explicit ContainerBinding(Pointer container) : container_(container) {}

  void* data() override { return Traits::data(*container_); }
  std::size_t size() override { return static_cast<std::size_t>(Traits::size(*container_)); }
  [[nodiscard]] bool resizable() const override { return can_resize; }
  void resize([[maybe_unused]] std::size_t count) override {
    if constexpr (can_resize) Traits::resize(*container_, count);
  }
  void reserve([[maybe_unused]] std::size_t count) override {
    if constexpr (can_reserve) Traits::reserve(*container_, count);
  }

 private:
  Pointer container_;
};

}  // namespace detail
}  // namespace belay
