#include "io/frame.hpp"

#include <fmt/core.h>
#include <png.h>

#include <algorithm>
#include <belay/error.hpp>
#include <cmath>

#include "mesh/scratch.hpp"

namespace clamr {
namespace {

// A pixel is a shade of depth, plus `shades` if it lies on a cell's edge.
using Pixel = std::uint8_t;
constexpr int shades = 128;
constexpr std::int64_t least_outlined_pixels = 3;

using Colour = std::array<double, 3>;
constexpr std::array<Colour, 7> ramp{{{10, 14, 48},
                                      {24, 52, 122},
                                      {28, 104, 174},
                                      {44, 160, 196},
                                      {122, 208, 200},
                                      {214, 238, 198},
                                      {255, 252, 236}}};

std::array<std::uint8_t, 2 * shades * 3> make_palette() {
  std::array<std::uint8_t, 2 * shades * 3> palette{};
  for (int shade = 0; shade < shades; ++shade) {
    const double place = shade * (ramp.size() - 1.0) / shades;
    const auto below = static_cast<std::size_t>(place);
    for (int channel = 0; channel < 3; ++channel) {
      const double value =
          std::lerp(ramp[below][channel], ramp[below + 1][channel], place - std::floor(place));
      palette[3 * shade + channel] = static_cast<std::uint8_t>(value);
      // Lines are lighter than the darkest water, and darker than the rest.
      const double line = shade < shades / 4 ? value + 45 : 0.68 * value;
      palette[3 * (shades + shade) + channel] = static_cast<std::uint8_t>(line);
    }
  }
  return palette;
}

// A whole number of pixels for each of the finest cells, where that is possible.
std::int64_t picture_side(const Grid& grid) {
  constexpr std::int64_t usual = 1024;
  constexpr std::int64_t most = 2048;
  const std::int64_t finest = std::int64_t{grid.n} << grid.levels;
  if (finest > most) return most;
  return finest * std::min(std::max<std::int64_t>(4, usual / finest), most / finest);
}

struct Range {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  void cover(const Range& other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
};

Range depth_range(const Team& team, std::span<const double> depths) {
  Range mine;
  for (const double depth : depths) mine.cover({depth, depth});
  Range all;
  for (const Range& theirs : team.gather(mine)) all.cover(theirs);
  return all;
}

// Each pixel belongs to one cell, so the picture is the same on any number of ranks.
void paint(const State& state, std::span<const double> depth, const Range& range, std::int64_t side,
           Pixel* pixels) {
  const ConstCells cells = state.cells();
  for (Index row = 0; row < static_cast<Index>(depth.size()); ++row) {
    const Cell cell = cells[row];
    const std::int64_t across = std::int64_t{state.grid.n} << cell.level;
    const auto edge = [&](std::int64_t place) { return place * side / across; };
    const double part =
        range.high > range.low ? (depth[row] - range.low) / (range.high - range.low) : 0.5;
    const int shade = static_cast<int>(part * (shades - 1));
    const bool outlined = side >= least_outlined_pixels * across;
    const std::int64_t left = edge(cell.i);
    const std::int64_t right = edge(cell.i + 1);
    const std::int64_t bottom = edge(cell.j);
    for (std::int64_t y = bottom, top = edge(cell.j + 1); y < top; ++y) {
      for (std::int64_t x = left; x < right; ++x) {
        const bool on_edge = outlined && (x == left || y == bottom);
        pixels[(side - 1 - y) * side + x] = static_cast<Pixel>(shade + (on_edge ? shades : 0));
      }
    }
  }
}

void write_png(const std::filesystem::path& path, std::int64_t side, const Pixel* pixels) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = image.height = static_cast<png_uint_32>(side);
  image.format = PNG_FORMAT_RGB_COLORMAP;
  image.colormap_entries = 2 * shades;
  image.flags = PNG_IMAGE_FLAG_FAST;
  if (error ||
      png_image_write_to_file(&image, path.c_str(), 0, pixels, 0, make_palette().data()) == 0) {
    throw belay::Error(belay::ErrorCode::io_failed,
                       "cannot write the frame: " + (error ? error.message() : image.message),
                       {.path = path.string()});
  }
}

}  // namespace

void write_frame(const Team& team, const State& state, const std::filesystem::path& folder,
                 std::int64_t step) {
  const std::int64_t side = picture_side(state.grid);
  std::span<const double> depth;
  team.agree([&] { depth = state.host_depth(); });
  const Range range = depth_range(team, depth);
  std::optional<Scratch<Pixel>> pixels;
  team.agree([&] {
    pixels.emplace(state.registry(), "frame/pixels").resize(side * side);
    paint(state, depth, range, side, pixels->data());
  });
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ireduce(team.is_root() ? MPI_IN_PLACE : pixels->data(),
              team.is_root() ? pixels->data() : nullptr, static_cast<int>(pixels->size()),
              MPI_UINT8_T, MPI_BOR, 0, team.comm(), &request);
  wait_for(request);
  team.on_root(
      [&] { write_png(folder / fmt::format("frame-{:08}.png", step), side, pixels->data()); });
}

}  // namespace clamr
