// Each CT command's result follows its input under changes that should not matter.

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "io/scanner/geometry_xml.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"
#include "tests/support/property.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

/// A scan and a volume. A command computes one from the other.
struct Scene {
  ct::Geometry geometry;
  Image views, volume;
};

using Change = std::function<void(Scene&)>;

/// The same samples at the same places, stored along other axes and perhaps backwards.
void restore_along(Image& image, const std::array<int, 3>& axes, const std::array<bool, 3>& backwards) {
  const Image old = image;
  const auto old_index = [&](const Size3& index) {
    Size3 result{};
    for (int k = 0; k < 3; ++k) result[axes[k]] = backwards[k] ? old.grid.size[axes[k]] - 1 - index[k] : index[k];
    return result;
  };
  Grid& grid = image.grid;
  grid.origin = old.grid.position(to_vector(old_index({})));
  for (int k = 0; k < 3; ++k) {
    grid.size[k] = old.grid.size[axes[k]];
    grid.spacing[k] = old.grid.spacing[axes[k]];
    for (int row = 0; row < 3; ++row)
      grid.direction.rows[row][k] = (backwards[k] ? -1 : 1) * old.grid.direction.rows[row][axes[k]];
  }
  for (int64_t at = 0; at < grid.samples(); ++at) {
    const auto [x, y, z] =
        old_index({at % grid.size[0], at / grid.size[0] % grid.size[1], at / grid.size[0] / grid.size[1]});
    image.samples[at] = old.samples[(z * old.grid.size[1] + y) * old.grid.size[0] + x];
  }
}

Change another_unit() {
  const double k = std::array{1e-3, 1e-6, 1e3, 1 / 25.4}[any_integer(0, 3)];
  return [k](Scene& scene) {
    scene.geometry.change_parameters([&](ct::RtkView& view) {
      for (double* length : {&view.sid, &view.sdd, &view.source_x, &view.source_y, &view.offset_x, &view.offset_y})
        *length *= k;
    });
    for (Grid* grid : {&scene.views.grid, &scene.volume.grid})
      grid->spacing = k * grid->spacing, grid->origin = k * grid->origin;
    for (float& value : scene.volume.samples) value /= k;
  };
}

/// Turns the world, and gives each view the angles of its new rotation.
Change turn_of_frame(const Mat3& turn) {
  return [turn](Scene& scene) {
    scene.geometry.change_parameters([&](ct::RtkView& view) {
      const auto [x, y, z] = (turn * transposed(view.rotation())).rows;
      view.gantry = wrap(degrees(std::atan2(x.z, z.z)), 360);
      view.out_of_plane = wrap(degrees(-std::asin(y.z)), 360);
      view.in_plane = wrap(degrees(std::atan2(y.x, y.y)), 360);
    });
    scene.volume.grid = rotated(scene.volume.grid, turn);
  };
}

Change another_frame_with_the_same_axis() {
  return turn_of_frame(ct::RtkView{.gantry = any_real(0, 360), .in_plane = 180.0 * any_integer(0, 1)}.rotation());
}

Change any_other_frame() {
  return turn_of_frame(ct::RtkView{any_real(0, 360), any_real(30, 80), any_real(0, 360)}.rotation());
}

Change shift_along_the_axis() {
  const double shift = any_real(60, 200);
  return [shift](Scene& scene) {
    scene.geometry.change_parameters([&](ct::RtkView& view) {
      const Vec3 own = view.rotation() * Vec3{0, shift, 0};
      view.offset_x += own.x, view.offset_y += own.y;
      if (!view.parallel()) view.source_x += own.x, view.source_y += own.y;
    });
    scene.volume.grid.origin.y += shift;
  };
}

Change other_angles_for_the_same_rays() {
  const double quarter_turns = 90.0 * any_integer(0, 3);
  const bool overturns = any_integer(0, 1) == 1;
  return [=](Scene& scene) {
    scene.geometry.change_parameters([&](ct::RtkView& view) {
      view = ct::with_less_roll(view, quarter_turns);
      if (overturns) view.gantry += 180, view.out_of_plane = 180 - view.out_of_plane, view.in_plane += 180;
    });
    scene.views.grid = ct::with_less_roll(scene.views.grid, quarter_turns);
  };
}

Change other_detector_axes(bool may_transpose) {
  const int first = may_transpose ? any_integer(0, 1) : 0, backwards = any_integer(1 - first, 3);
  return [=](Scene& scene) { restore_along(scene.views, {first, 1 - first, 2}, {backwards % 2 == 1, backwards > 1}); };
}

Change other_volume_axes() {
  std::array axes{0, 1, 2};
  std::ranges::shuffle(axes, std::mt19937(any_integer(0, 1000)));
  const std::array backwards{any_integer(0, 1) == 1, any_integer(0, 1) == 1, any_integer(0, 1) == 1};
  return [=](Scene& scene) { restore_along(scene.volume, axes, backwards); };
}

Change another_order_of_views() {
  const int seed = any_integer(0, 1000);
  return [seed](Scene& scene) {
    const Scene old = scene;
    std::vector<int64_t> order(old.geometry.views.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(seed));
    const int64_t pixels = old.views.grid.size[0] * old.views.grid.size[1];
    for (int64_t view = 0; view < std::ssize(order); ++view) {
      scene.geometry.views[view] = old.geometry.views[order[view]];
      std::copy_n(&old.views.samples[order[view] * pixels], pixels, &scene.views.samples[view * pixels]);
    }
  };
}

Change another_intensity() {
  const double k = std::pow(10, any_real(-4, 4));
  return [k](Scene& scene) {
    for (Image* image : {&scene.views, &scene.volume})
      for (float& value : image->samples) value *= k;
  };
}

/// Centred, displaced, short or parallel, and often a little askew.
Scene any_scene(bool is_centred = false) {
  const int kind = is_centred ? 0 : any_integer(0, 3);
  ct::RtkView first{.gantry = any_real(0, 360), .sid = 400, .sdd = kind == 3 ? 0 : 600.0};
  first.offset_x = kind == 1 ? (any_integer(0, 1) == 0 ? -45 : 45) : any_real(-1.5, 1.5);
  first.in_plane = any_integer(0, 1) * any_real(-2, 2);
  if (kind < 3) first.offset_x += first.source_x = any_integer(0, 1) * any_real(-2, 2);
  const ct::Geometry geometry = ct::circular_geometry(first, 41, kind == 2 ? 230 : 360);
  const double pixel = 3.1 * first.magnification();
  const Grid volume = centred_grid({19, 15, 18}, {6, 6.2, 6.4});
  return {geometry,
          integrals_of(beaded_body(), geometry, centred_grid({44, 34, 1}, {pixel, 1.1 * pixel, 1})),
          {volume, noise(volume.samples())}};
}

class CtInvariance : public OnBackend, protected InFolder {
 protected:
  using Command = std::function<void(Scene&)>;

  void compute(const std::string& command) const {
    const Outcome outcome = run("twinvox " + command + " --report r.json --backend " + GetParam());
    if (outcome.code != 0) throw std::runtime_error(command + ": " + outcome.err);
    RC_ASSERT(json_in("r.json")["backend"] == GetParam());
  }

  void save(const Scene& scene) const {
    folder.write("g.xml", geometry_xml(scene.geometry));
    write_image(folder / "p.mha", scene.views);
    write_image(folder / "v.mha", scene.volume);
  }

  Command reconstruction(const std::string& method, const std::string& first_step = "") const {
    return [=, this](Scene& scene) {
      save(scene);
      if (!first_step.empty()) compute(first_step + " -p . -r '^p.mha' -g g.xml");
      compute(method + " --like v.mha -o out.mha");
      scene.volume.samples = read_image(folder / "out.mha").samples;
    };
  }

  /// Changing the scene and then computing gives what computing and then changing does.
  static void expect_to_follow(const Command& command, const std::function<Change()>& any_change, const char* name,
                               double tolerance, int cases = 4, bool is_centred = false) {
    SCOPED_TRACE(name);
    check_property(cases, [&] {
      Scene first = any_scene(is_centred), second = first;
      const Change change = any_change();
      command(first);
      change(first);
      change(second);
      command(second);
      RC_ASSERT(relative_l2(second.volume.samples, first.volume.samples) < tolerance);
      RC_ASSERT(relative_l2(second.views.samples, first.views.samples) < tolerance);
    });
  }

  static void expect_to_follow_all(const Command& command, double tolerance, int cases = 4, bool is_centred = false) {
    const auto expect = [&](const std::function<Change()>& any_change, const char* name) {
      expect_to_follow(command, any_change, name, tolerance, cases, is_centred);
    };
    expect(another_unit, "unit");
    expect(another_frame_with_the_same_axis, "frame");
    expect(other_angles_for_the_same_rays, "angles");
    expect([] { return other_detector_axes(true); }, "detector's axes");
    expect(other_volume_axes, "volume's axes");
    expect(another_order_of_views, "order");
    expect(another_intensity, "intensity");
  }

  const std::string scan = " -p . -r '^p.mha' -g g.xml";
};
TWINVOX_ON_BOTH_BACKENDS(CtInvariance);

TEST_P(CtInvariance, Fdk) {
  expect_to_follow_all(reconstruction("fdk" + scan), 1e-4, 8);
  expect_to_follow(reconstruction("fdk" + scan), shift_along_the_axis, "shift", 2e-3, 8);
}

TEST_P(CtInvariance, Sart) {
  // With smaller subsets, the order of the views is that of the updates.
  const Command sart = reconstruction("sart -n 2 --nprojpersubset 99" + scan);
  expect_to_follow_all(sart, 1e-4);
  expect_to_follow(sart, any_other_frame, "any frame", 1e-4, 3, true);
  expect_to_follow(reconstruction("sart -n 1" + scan), another_unit, "unit, view by view", 1e-4);
}

TEST_P(CtInvariance, ConjugateGradients) {
  const Command cg = reconstruction("cg -n 3" + scan);
  expect_to_follow_all(cg, 1e-4);
  expect_to_follow(cg, shift_along_the_axis, "shift", 1e-4);
  expect_to_follow(cg, any_other_frame, "any frame", 1e-4, 3, true);
}

TEST_P(CtInvariance, Project) {
  const Command project = [&](Scene& scene) {
    save(scene);
    compute("project -i v.mha -g g.xml --like p.mha -o out.mha");
    scene.views.samples = read_image(folder / "out.mha").samples;
  };
  expect_to_follow_all(project, 1e-4);
  expect_to_follow(project, shift_along_the_axis, "shift", 1e-4);
  expect_to_follow(project, any_other_frame, "any frame", 1e-4);
}

TEST_P(CtInvariance, Weight) {
  // The widened views are compared by what they reconstruct to.
  const Command weight = reconstruction("fdk -p . -r '^w.mha' -g g.xml --nodisplaced", "weight -o w.mha");
  expect_to_follow(weight, another_unit, "unit", 1e-4);
  expect_to_follow(weight, another_frame_with_the_same_axis, "frame", 1e-4);
  expect_to_follow(weight, [] { return other_detector_axes(false); }, "detector's axes", 1e-4);
  expect_to_follow(weight, another_order_of_views, "order", 1e-4);
  expect_to_follow(weight, another_intensity, "intensity", 1e-4);
}

TEST_P(CtInvariance, Calibrate) {
  // The fit stops within a few hundredths of a pixel, which changes a volume by about this much.
  expect_to_follow_all(reconstruction("fdk -p . -r '^p.mha' -g found.xml", "calibrate -o found.xml --sheet s.png"),
                       5e-3, 2, true);
}

TEST_P(CtInvariance, CountsOfAnyTypeAndScaleInAnyFormat) {
  check_property(12, [&] {
    Scene scene = any_scene();
    const std::string method = std::array{"fdk", "sart -n 1", "cg -n 2"}[any_integer(0, 2)];
    const std::string name = std::array{"c.mha", "c.nrrd", "c.nii", "c.nii.gz", "c.mhd"}[any_integer(0, 4)];
    const auto type = std::array{PixelType::uint16, PixelType::int16, PixelType::uint32, PixelType::float32,
                                 PixelType::float64}[any_integer(0, 4)];
    const double scale = type == PixelType::uint32    ? 50
                         : type >= PixelType::float32 ? std::pow(10, any_real(-6, 2))
                                                      : 1;
    Image counts = scene.views;
    for (size_t at = 0; at < counts.samples.size(); ++at) {
      const double count = std::round(30000 * std::exp(-scene.views.samples[at]));
      scene.views.samples[at] = std::log(30000 / count);
      counts.samples[at] = scale * (count + 200);
    }
    write_image_as(folder / name, counts, type);
    reconstruction(method + scan)(scene);
    compute(fmt::format("{} -p . -r '^{}$' -g g.xml --i0 {} --idark {} --like v.mha -o out.mha", method, name,
                        30200 * scale, 200 * scale));
    RC_ASSERT(relative_l2(read_image(folder / "out.mha").samples, scene.volume.samples) < 1e-4);
  });
}

}  // namespace
}  // namespace twinvox::test
