#pragma once

#include <memory>
#include <optional>

#include "core/interval.h"
#include "core/monitor.h"
#include "dwi/acquisition/series.h"

// A susceptibility field that was measured by gradient echoes, which are not distorted.

namespace twinvox {

struct FieldMapSettings {
  std::vector<double> echo_times;  ///< Two, in seconds; or none.
  /// The stored values that stand for -π and π. By default the values show which of the usual scales they have.
  std::vector<double> phase_range;
  std::string units;  ///< "Hz", "rad/s" or "T" if the image is a field already; otherwise empty, "rad" or "arbitrary".
};

/// The factor from these units to Hz, in any letter case, if they are those of a field.
std::optional<double> hz_per(const std::string& units);

/// On the grid of the map, in FSL's frame.
struct MeasuredField {
  CentredGrid grid;
  std::vector<float> hz;      ///< As measured within the mask, and continued smoothly beyond it.
  std::vector<float> smooth;  ///< Without the noise, which a Jacobian would magnify.
  std::vector<float> phase;   ///< Unwrapped, in radians, and zero beyond the mask. Empty if nothing was unwrapped.
  std::vector<float> magnitude;
  std::vector<std::uint8_t> mask;
  std::vector<std::string> notes, warnings;

  void tell(Monitor& monitor) const;
};

class FieldMap {
 public:
  using Image = std::shared_ptr<const SeriesSource>;

  /// `image` is a phase difference, the first of two phases, or a field. `second` and `mask` may be null. It reads no
  /// samples, and throws an InputError for what is wrong.
  FieldMap(Image image, Image second, Image magnitude, Image mask, FieldMapSettings settings);

  const Image& image() const { return image_; }
  bool holds_phases() const { return !hz_per(settings_.units); }
  MeasuredField measure() const;

 private:
  std::vector<float> read_phase(const SeriesSource& image, MeasuredField& field) const;
  std::optional<double> period_of_wrapped_field(const MeasuredField& field) const;

  Image image_, second_, magnitude_, mask_;
  FieldMapSettings settings_;
};

}  // namespace twinvox
