#include "registration/linear/register.h"

#include <fmt/format.h>

namespace twinvox::registration {
namespace {

/// Results that pass any of these are warned of.
constexpr double least_information = 0.05, least_overlap = 0.2, most_stretch_ratio = 3;

/// A transform in the terms that users think in.
struct Movement {
  Movement(const Affine& transform, const Vec3& centre) : shift(transform(centre) - centre) {
    const Mat3 rotation = nearest_rotation(transform.matrix), stretch = transposed(rotation) * transform.matrix;
    angles = degrees(1) * angles_of(rotation);
    angle = degrees(angle_of(rotation));
    scales = {stretch.rows[0].x, stretch.rows[1].y, stretch.rows[2].z};
  }

  Vec3 shift, angles, scales;
  double angle = 0;
};

std::string by_axis(const Vec3& values, int decimals) {
  const auto shown = [&](double value) {
    return std::round(value * std::pow(10, decimals)) / std::pow(10, decimals) + 0.0;
  };
  return fmt::format("x {1:.{0}f}, y {2:.{0}f}, z {3:.{0}f}", decimals, shown(values.x), shown(values.y),
                     shown(values.z));
}

std::optional<std::string> warning_about(const Fit& fit, const Movement& movement) {
  if (fit.information < least_information) return "the images hardly resemble each other; check the files and --metric";
  const auto [least, most] =
      std::minmax({std::abs(movement.scales.x), std::abs(movement.scales.y), std::abs(movement.scales.z)});
  if (!fit.has_converged) return "it was still moving; raise --iterations, or give --initial or a mask";
  if (fit.overlap < least_overlap)
    return fmt::format("only {:.0f}% of the smaller image meets the other; check it with --preview", 100 * fit.overlap);
  if (most > most_stretch_ratio * least)
    return "it stretches one axis over three times as much as another; check it with --preview";
  return std::nullopt;
}

}  // namespace

bool is_reliable(const Fit& fit) { return !warning_about(fit, {fit.transform, {}}); }

void announce_fits(std::span<const Fit> fits, const Vec3& centre, Monitor& monitor) {
  for (size_t volume = 0; volume < fits.size(); ++volume) {
    const Movement movement(fits[volume].transform, centre);
    const bool is_rigid = is_rotation(fits[volume].transform.matrix, 1e-9);
    monitor.note(fmt::format("{} {:.3f} mm ({}), turn {:.3f} degrees ({}){}",
                             fits.size() == 1 ? "Shift" : fmt::format("Volume {}: shift", volume), norm(movement.shift),
                             by_axis(movement.shift, 3), movement.angle, by_axis(movement.angles, 3),
                             is_rigid ? "" : fmt::format(", scale ({})", by_axis(movement.scales, 4))));
    if (const auto warning = warning_about(fits[volume], movement)) {
      monitor.warn(fmt::format("the registration{} has not converged to a reliable result: {}",
                               fits.size() == 1 ? "" : fmt::format(" of volume {}", volume), *warning));
    }
  }
}

std::string parameters_text(std::span<const Fit> fits, const Vec3& centre) {
  std::string text =
      "volume\tshift_x\tshift_y\tshift_z\tturn_x\tturn_y\tturn_z\tscale_x\tscale_y\tscale_z\t"
      "similarity\toverlap\tconverged\n";
  for (size_t volume = 0; volume < fits.size(); ++volume) {
    const Movement movement(fits[volume].transform, centre);
    text += std::to_string(volume);
    for (const Vec3& values : {movement.shift, movement.angles, movement.scales})
      text += fmt::format("\t{:.6f}\t{:.6f}\t{:.6f}", values.x, values.y, values.z);
    text += fmt::format("\t{:.4f}\t{:.4f}\t{:d}\n", fits[volume].information, fits[volume].overlap,
                        !warning_about(fits[volume], movement));
  }
  return text;
}

std::string corners_text(std::span<const Fit> fits, const Grid& fixed, const Grid& moving) {
  std::string text;
  for (const Fit& fit : fits) {
    for (const Vec3& corner : corners_of(fixed)) {
      const Vec3 index = inverse(index_to_world(moving))(fit.transform(fixed.position(corner)));
      text += fmt::format("{} {} {}\n", index.x, index.y, index.z);
    }
  }
  return text;
}

}  // namespace twinvox::registration
