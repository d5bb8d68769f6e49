// Users include belay in files that nvcc compiles. This only has to compile.

#include "belay/belay.hpp"
#include "belay/inspect.hpp"

void register_every_kind(belay::Registry& state, std::vector<double>& values) {
  state.bind("bound", values);
  state.allocate<double>("owned", 1, belay::on_device);
  state.bind_field("field", {.domain = 1}, belay::box(values.data(), 0, 1));
  state.bind_patches<double>(
      "patches", 1, [&](belay::PatchList<double>& list) { list.add({0, 1, values.data()}); });
}
