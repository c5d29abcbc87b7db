#include "report/overlay.h"

#include "core/parallel.h"
#include "report/pictures.h"

namespace twinvox {
namespace {

using registration::Overlay;
using registration::PyramidLevel;
using registration::Warp;

constexpr int64_t overlay_side = 400;

/// From 0 to 1, and 0 outside the image.
std::vector<float> brightness_at(const PyramidLevel& level, std::span<const Vec3> positions) {
  const registration::Target target = level.target();
  const Affine to_index = inverse(index_to_world(level.grid));
  return transformed<float>(positions, [&](const Vec3& position) {
    const Float3 index = narrowed(to_index(position));
    if (!(CentredGrid{target.size}.excess(index) < 0.5F)) return 0.0F;
    const float value = sample_linear(target.values, padded(target.size),
                                      index + Float3{spline_padding, spline_padding, spline_padding});
    return std::pow(clamped(value, 0.0F, 1.0F), 0.7F);  // Lifts soft tissue, which bone or fluid would dwarf.
  });
}

/// Red, green and blue.
using Colours = std::array<std::vector<float>, 3>;

/// One slice of the fixed image, as radiologists look: the front or the top is up, and the patient's left is on the
/// right.
class OverlaySlice {
 public:
  OverlaySlice(const Overlay& overlay, int view)
      : overlay_(overlay), across_(view == 2 ? 1 : 0), down_(view == 0 ? 1 : 2) {
    const Grid& grid = overlay.fixed.grid;
    for (int axis = 0; axis < 3; ++axis) extent_ = std::max(extent_, grid.size[axis] * grid.spacing[axis]);
    const Vec3 middle = grid_centre(grid);
    Vec3 position = overlay.through;
    for (int64_t row = 0; row < overlay_side; ++row) {
      position[down_] = middle[down_] + (view == 0 ? extent_ : -extent_) * ((row + 0.5) / overlay_side - 0.5);
      for (int64_t column = 0; column < overlay_side; ++column) {
        position[across_] = middle[across_] + extent_ * ((column + 0.5) / overlay_side - 0.5);
        positions_.push_back(position);
      }
    }
  }

  Colours before() const { return blend(overlay_.before); }
  Colours after() const { return blend(overlay_.field ? Warp(*overlay_.field) : overlay_.fit.transform); }

  /// Yellow lines, which were square in the moving image once that was placed affinely.
  Colours grid() const {
    constexpr double cells = 24;
    std::vector<Vec3> moved = positions_;
    const auto checks = Warp(*overlay_.field).then(inverse(overlay_.fit.transform)).move(moved);
    const std::vector<float> grey = brightness_at(overlay_.fixed, positions_);
    Colours colours{grey, grey, grey};
    const auto cell = [&](int64_t at) {
      return std::pair(std::floor(moved[at][across_] / extent_ * cells),
                       std::floor(moved[at][down_] / extent_ * cells));
    };
    for (int64_t at = overlay_side; at < std::ssize(moved); ++at) {
      const auto is_crossed = [&](int64_t other) { return !checks.is_outside[other] && cell(other) != cell(at); };
      if (checks.is_outside[at] || !((at % overlay_side > 0 && is_crossed(at - 1)) || is_crossed(at - overlay_side)))
        continue;
      colours[0][at] = 1, colours[1][at] = 0.85F, colours[2][at] = 0;
    }
    return colours;
  }

  /// In doublings, besides that of the affine transform.
  std::vector<float> volume_change() const {
    const Grid& grid = overlay_.field->grid();
    const Affine to_index = inverse(index_to_world(grid));
    const CentredGrid voxels{as_int3(grid.size)};
    return transformed<float>(positions_, [&](const Vec3& position) {
      const Float3 index = narrowed(to_index(position));
      if (!(voxels.excess(index) < 0.5F)) return 0.0;
      return std::log2(sample_linear(overlay_.jacobian.data(), voxels.size, index) /
                       determinant(overlay_.fit.transform.matrix));
    });
  }

 private:
  Colours blend(const Warp& warp) const {
    std::vector<Vec3> moved = positions_;
    const std::vector<bool> is_outside = warp.move(moved).is_outside;
    const std::vector<float> magenta = brightness_at(overlay_.fixed, positions_);
    std::vector<float> green = brightness_at(overlay_.moving, moved);
    for (size_t at = 0; at < green.size(); ++at) green[at] = is_outside[at] ? 0 : green[at];
    return {magenta, green, magenta};
  }

  const Overlay& overlay_;
  int across_, down_;
  double extent_ = 0;
  std::vector<Vec3> positions_;
};

/// Three to a row.
std::vector<Colours> overlay_panels(const Overlay& overlay) {
  std::vector<Colours> panels(overlay.field ? 9 : 6);
  parallel_for(std::ssize(panels), [&](int64_t panel) {
    const OverlaySlice slice(overlay, static_cast<int>(panel % 3));
    panels[panel] = panel < 3 ? slice.before() : panel < 6 ? slice.after() : slice.grid();
  });
  return panels;
}

report::View overlay_view(int view, const std::vector<float>& values) {
  return {std::array{"axial", "coronal", "sagittal"}[view], {overlay_side, overlay_side, values}};
}

}  // namespace

void write_overlay(const Path& path, const Overlay& overlay) {
  constexpr int64_t gap = 8, pitch = overlay_side + gap, width = 3 * pitch - gap;
  const std::vector<Colours> panels = overlay_panels(overlay);
  const int64_t height = std::ssize(panels) / 3 * pitch - gap;
  std::vector<unsigned char> pixels(3 * width * height, 64);
  for (int64_t panel = 0; panel < std::ssize(panels); ++panel) {
    for (int64_t at = 0; at < overlay_side * overlay_side; ++at) {
      const int64_t pixel = (panel / 3 * pitch + at / overlay_side) * width + panel % 3 * pitch + at % overlay_side;
      for (int colour = 0; colour < 3; ++colour) pixels[3 * pixel + colour] = level_in({}, panels[panel][colour][at]);
    }
  }
  write_png(path, width, height, pixels);
}

std::string registration_page(const std::string& title, const Overlay& overlay) {
  using namespace report;
  const Affine& linear = overlay.fit.transform;
  const Vec3 centre = grid_centre(overlay.fixed.grid);
  Page page("Registration", title);
  std::vector<Tile> tiles{{"Shift", rounded(norm(linear(centre) - centre)) + " mm", "at the middle of the fixed image"},
                          {"Turn", fmt::format("{:.2f}°", degrees(angle_of(nearest_rotation(linear.matrix))))},
                          {"Overlap", fmt::format("{:.0f}%", 100 * overlay.fit.overlap), "of the smaller image"}};
  if (overlay.field) {
    const auto& [mean_mm, largest_mm, least_volume, most_volume] = overlay.deformation;
    tiles.push_back(
        {"Deformation", rounded(mean_mm) + " mm", fmt::format("on average, and {:.1f} at most", largest_mm)});
    tiles.push_back({"Change of volume", fmt::format("{:.2f} to {:.2f}", least_volume, most_volume),
                     "in all but 1% of what was compared"});
  }
  page.tiles(tiles);

  const std::vector<Colours> panels = overlay_panels(overlay);
  const auto row_card = [&](const char* name, int row) {
    std::array<std::vector<View>, 3> channels;
    for (int at = 0; at < 9; ++at) channels[at / 3].push_back(overlay_view(at % 3, panels[3 * row + at % 3][at / 3]));
    return card(name, colour_views(channels, {}));
  };
  page.section("Overlay",
               "The fixed image is magenta and the moving one green, so that they are grey where they agree.");
  page.add(row_card("Before", 0));
  page.add(row_card("After", 1));
  if (!overlay.field) return page.text();

  page.section("Deformation",
               "What was found after the affine stage. The grid was square in the moving image. Red marks what is "
               "larger in the moving image, and blue what is smaller. Bone should keep its shape and its volume.");
  page.add(row_card("Deformed grid", 2));
  const auto changes = transformed<View>(
      std::array{0, 1, 2}, [&](int view) { return overlay_view(view, OverlaySlice(overlay, view).volume_change()); });
  page.add(card("Change of volume", views(changes, {-1, 1}, Palette::diverging, "doublings")));
  return page.text();
}

}  // namespace twinvox
