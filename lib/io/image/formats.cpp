#include "io/image/formats.h"

#include <map>

#include "core/text.h"

namespace twinvox {

std::optional<double> millimetres_in(std::string_view unit, int axis, StoredImage& image) {
  std::string name = lower_case(trimmed(unit));
  // The micro sign as UTF-8, as Greek, as Latin-1 and as ImageJ escapes it.
  for (const std::string_view micro : {"\xC2\xB5", "\xCE\xBC", "\xB5", "\\u00b5", "\\u03bc"}) {
    if (name.starts_with(micro)) name.replace(0, micro.size(), "u");
  }
  if (name.size() > 3 && name.ends_with('s')) name.pop_back();
  if (name.ends_with("metre")) name.replace(name.size() - 2, 2, "er");
  if (name.empty() || name == "?" || name == "pixel" || name == "px" || name == "voxel") return std::nullopt;
  static const std::map<std::string, double> units{
      {"m", 1e3},          {"meter", 1e3},     {"cm", 10},           {"centimeter", 10}, {"mm", 1},
      {"millimeter", 1},   {"um", 1e-3},       {"micrometer", 1e-3}, {"micron", 1e-3},   {"nm", 1e-6},
      {"nanometer", 1e-6}, {"angstrom", 1e-7}, {"in", 25.4},         {"inch", 25.4},     {"inche", 25.4}};
  if (units.contains(name)) return units.at(name);
  image.misplacement = fmt::format("its unit of length '{}' is unknown. Save it in m, cm, mm, um or nm", excerpt(unit));
  if (axis < 2) image.sized_axes = 0;
  return std::nullopt;
}

}  // namespace twinvox
