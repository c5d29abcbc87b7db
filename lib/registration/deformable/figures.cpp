#include "registration/deformable/figures.h"

#include "core/quantile.h"

namespace twinvox::registration {

std::vector<Landmark> landmarks_of(const DisplacementField& field, const Affine& linear, const Pyramid& fixed,
                                   const PyramidLevel& level) {
  constexpr int64_t per_axis = 24;
  const Grid& grid = field.grid();
  const Box& bounds = fixed.statistics().bounds;
  const FieldView view = field.forward(field.shifts().data(), nullptr).field;
  const Affine to_level = inverse(index_to_world(level.grid)), back = inverse(linear);
  Target counted = level.target();
  counted.margin = -1;
  constexpr float air = 0.1F;  // Of the range of values.
  std::vector<Landmark> landmarks, in_air;
  for (const int64_t z : spread_over(bounds[2].size(), per_axis)) {
    for (const int64_t y : spread_over(bounds[1].size(), per_axis)) {
      for (const int64_t x : spread_over(bounds[0].size(), per_axis)) {
        // Between voxels, where the field has slopes.
        Vec3 index = to_vector({bounds[0].begin + x, bounds[1].begin + y, bounds[2].begin + z});
        for (int axis = 0; axis < 3; ++axis) index[axis] = std::min(index[axis], grid.size[axis] - 1.01);
        const Vec3 position = grid.position(index);
        const Float3 in_level = CentredGrid{counted.size}.confined(narrowed(to_level(position)));
        if (counted.weight_at(in_level) < 0.5F) continue;
        const bool is_air = sample_spline(counted.values, counted.size, counted.basis, in_level) < air;
        const auto [shift, slopes] = view.at(index);
        Mat3 steps = grid.steps();
        for (int axis = 0; axis < 3; ++axis) steps.rows[axis] = steps.rows[axis] + slopes.rows[axis];
        (is_air ? in_air : landmarks)
            .push_back({position + shift, norm(back(position + shift) - position),
                        determinant(steps) / determinant(grid.steps())});
      }
    }
  }
  return std::ssize(landmarks) > fewest_points ? landmarks : in_air;
}

DeformationFigures figures_of(const DeformationFit& fit) {
  constexpr double tail_share = 0.005;
  if (fit.landmarks.empty()) return {};
  DeformationFigures figures;
  for (const Landmark& landmark : fit.landmarks) {
    figures.mean_mm += landmark.deformation_mm / static_cast<double>(fit.landmarks.size());
    figures.largest_mm = std::max(figures.largest_mm, landmark.deformation_mm);
  }
  auto volumes = transformed<double>(fit.landmarks, [](const Landmark& one) { return std::abs(one.jacobian); });
  figures.least_volume = quantile_of(volumes, tail_share);
  figures.most_volume = quantile_of(volumes, 1 - tail_share);
  return figures;
}

void announce_deformation(const DeformationFit& fit, Monitor& monitor, Findings& findings) {
  const DeformationFigures figures = figures_of(fit);
  const bool is_same = fit.contrast == Contrast::same;
  monitor.note(fmt::format(
      "Deformation {:.2f} mm on average and {:.1f} mm at most, change of volume {:.2f} to {:.2f}, by {} at {:.3g} mm",
      figures.mean_mm, figures.largest_mm, figures.least_volume, figures.most_volume,
      is_same ? "local correlation" : "self-similarity", fit.voxel_mm));
  findings.details.insert({{"contrast", std::string(is_same ? "same" : "different")},
                           {"deformation_voxel_mm", fit.voxel_mm},
                           {"local_correlation", fit.similarity},
                           {"mean_deformation_mm", figures.mean_mm},
                           {"largest_deformation_mm", figures.largest_mm},
                           {"least_jacobian", figures.least_volume},
                           {"largest_jacobian", figures.most_volume}});

  // A breath at most doubles a lung, and the ventricles of two brains may differ by more.
  constexpr double most_volume_ratio = 5;
  // Unrelated anatomy can be bent into some likeness, but only by carrying it far.
  constexpr double least_similarity = 0.2, most_size_share = 0.12;
  const auto warn = [&](const std::string& cause) { monitor.warn("the deformation is implausible: " + cause); };
  if (fit.similarity < least_similarity) {
    warn("even after it, the images hardly resemble each other. Check the files and --preview, and give masks");
  } else if (figures.mean_mm > most_size_share * fit.size_mm) {
    warn(fmt::format("it carries the anatomy {:.0f} mm on average. Check the files and --preview, or give --initial",
                     figures.mean_mm));
  } else if (fit.was_smoothed) {
    warn("it would have folded, and was smoothed until it did not. Raise --smoothness, or mask what has no partner");
  } else if (figures.least_volume < 1 / most_volume_ratio || figures.most_volume > most_volume_ratio) {
    warn(fmt::format(
        "it changes volumes by factors of {:.2f} to {:.2f}. Check --preview, and raise --smoothness or mask "
        "what has no partner",
        figures.least_volume, figures.most_volume));
  }
}

}  // namespace twinvox::registration
