#include "io/bids/field_map_files.h"

#include "io/fsl/fsl_image.h"

namespace twinvox {
namespace {

struct Naming {
  const char *image, *magnitude, *second;
};
/// BIDS' three kinds, and then dcm2niix's names.
constexpr Naming namings[] = {{"phasediff", "magnitude1", nullptr},
                              {"phasediff", "magnitude2", nullptr},
                              {"phasediff", "magnitude", nullptr},
                              {"phase1", "magnitude1", "phase2"},
                              {"fieldmap", "magnitude", nullptr},
                              {"e2_ph", "e1", nullptr},
                              {"e1_ph", "e1", "e2_ph"}};

/// Empty if there is none.
std::string image_called(const std::string& base) { return is_image_there(base) ? base : ""; }

}  // namespace

FieldMapFiles FieldMapFiles::open(const std::string& image, std::string second, std::string magnitude,
                                  const std::string& mask, FieldMapSettings settings) {
  std::vector<Path> files;
  const auto opened = [&](const std::string& name) -> FieldMap::Image {
    if (name.empty()) return nullptr;
    const auto one = std::make_shared<FslImage>(name);
    std::ranges::copy(one->files(), std::back_inserter(files));
    return one;
  };
  const auto sidecar_of = [&](const FieldMap::Image& one) {
    Sidecar sidecar = read_sidecars(one->name());
    std::ranges::copy(sidecar.files, std::back_inserter(files));
    return sidecar;
  };
  const FieldMap::Image first = opened(image);
  const std::string stem = without_image_extension(first->name());
  for (const Naming& naming : namings) {
    if (naming.second != nullptr && stem.ends_with(naming.second)) {
      const std::string earlier = stem.substr(0, stem.rfind(naming.second)) + naming.image;
      if (is_image_there(earlier) && second.empty())
        throw InputError("{} is the second of two phases, and no difference; name the first, {}", first->name(),
                         earlier);
    }
    if (!stem.ends_with(naming.image)) continue;
    const std::string start = stem.substr(0, stem.size() - std::string_view(naming.image).size());
    if (magnitude.empty()) magnitude = image_called(start + naming.magnitude);
    if (naming.second == nullptr || !second.empty()) continue;
    second = image_called(start + naming.second);
    if (second.empty())
      throw InputError("{} is the first of two phases, and there is no {}{}; give it with --second-phase",
                       first->name(), start, naming.second);
  }
  const FieldMap::Image later = opened(second), bright = opened(magnitude), within = opened(mask);

  const Sidecar sidecar = sidecar_of(first);
  if (settings.units.empty()) settings.units = sidecar.units;
  if (settings.units.empty() && stem.ends_with("_fieldmap") && settings.echo_times.empty() && !sidecar.first_echo_time)
    throw InputError("the sidecar of {} has no Units; add Hz, rad/s or T to it, or give --units", first->name());
  const std::array stated = later ? std::array{sidecar.echo_time, sidecar_of(later).echo_time}
                                  : std::array{sidecar.first_echo_time, sidecar.second_echo_time};
  if (settings.echo_times.empty() && stated[0] && stated[1]) settings.echo_times = {*stated[0], *stated[1]};
  return {{first, later, bright, within, std::move(settings)}, files, sidecar.shim};
}

void FieldMapFiles::compare_shims(const std::vector<double>& of_series, const std::string& series,
                                  Findings& findings) const {
  if (shim.size() != of_series.size() || shim == of_series) return;
  findings.warn(
      "{} has another ShimSetting than {}, so their fields differ, and some distortion stays. Use a map of the same "
      "shim, if there is one",
      map.image()->name(), series);
}

}  // namespace twinvox
