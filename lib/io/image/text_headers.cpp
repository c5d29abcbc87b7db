#include <fmt/format.h>
#include <fmt/ranges.h>

#include "io/image/headers.h"

namespace twinvox {
namespace {

std::string joined(const Vec3& values, const char* separator) {
  // Adding zero turns −0 into 0.
  return fmt::format("{1}{0}{2}{0}{3}", separator, values.x + 0.0, values.y + 0.0, values.z + 0.0);
}

/// What a fourth axis adds to a header; nothing if there is none.
struct FourthAxis {
  explicit FourthAxis(const Storage& storage)
      : exists(storage.frames > 1 && !storage.holds_vectors),
        step(storage.frame_seconds > 0 ? storage.frame_seconds : 1) {}
  std::string operator()(const std::string& text) const { return exists ? text : ""; }

  bool exists;
  double step;
};

std::string rescale_lines(const Meaning& meaning, const char* slope, const char* intercept) {
  if (!meaning.rescale) return "";
  return fmt::format("{}{}\n{}{}\n", slope, of_fixed_width(meaning.rescale->slope), intercept,
                     of_fixed_width(meaning.rescale->intercept));
}

}  // namespace

std::string of_fixed_width(double number) { return fmt::format("{:<24}", number + 0.0); }

std::string metaimage_header(const Grid& grid, const Storage& storage, const Meaning& meaning,
                             const std::string& data_file) {
  constexpr std::array types{"UCHAR", "CHAR",       "USHORT",    "SHORT", "UINT",
                             "INT",   "ULONG_LONG", "LONG_LONG", "FLOAT", "DOUBLE"};
  const FourthAxis fourth(storage);
  const auto row = [&](const Vec3& values) { return joined(values, " ") + fourth(" 0"); };
  return fmt::format(
      "ObjectType = Image\nNDims = {}\nBinaryData = True\nBinaryDataByteOrderMSB = False\nCompressedData = False\n"
      "TransformMatrix = {} {} {}{}\nOffset = {}\nCenterOfRotation = {}\nElementSpacing = {}{}\nDimSize = {}{}\n"
      "{}ElementType = MET_{}\n{}ElementDataFile = {}\n",
      fourth.exists ? 4 : 3, row(grid.direction.column(0)), row(grid.direction.column(1)),
      row(grid.direction.column(2)), fourth(" 0 0 0 1"), row(grid.origin), row({}), joined(grid.spacing, " "),
      fourth(fmt::format(" {}", fourth.step)), fmt::join(grid.size, " "), fourth(fmt::format(" {}", storage.frames)),
      storage.holds_vectors ? "ElementNumberOfChannels = 3\n" : "", types[static_cast<int>(storage.type)],
      rescale_lines(meaning, "ElementToIntensityFunctionSlope = ", "ElementToIntensityFunctionOffset = "),
      data_file.empty() ? "LOCAL" : data_file);
}

std::string nrrd_header(const Grid& grid, const Storage& storage, const Meaning& meaning,
                        const std::string& data_file) {
  const std::string type = storage.type == PixelType::float32   ? "float"
                           : storage.type == PixelType::float64 ? "double"
                                                                : name_of(storage.type);
  const FourthAxis fourth(storage);
  const auto vector = [](const Vec3& values) { return "(" + joined(values, ",") + ")"; };
  const auto first = [&](const char* text) { return storage.holds_vectors ? text : ""; };
  const std::string timing = storage.frame_seconds > 0
                                 ? fmt::format("spacings: nan nan nan {}\nunits: \"\" \"\" \"\" \"s\"\n", fourth.step)
                                 : "";
  return fmt::format(
      "NRRD0004\ntype: {}\ndimension: {}\nspace: left-posterior-superior\nsizes: {}{}{}\n"
      "space directions: {}{} {} {}{}\nkinds: {}domain domain domain{}\n{}endian: little\nencoding: raw\n"
      "space origin: {}\n{}{}\n",
      type, storage.frames > 1 ? 4 : 3, first("3 "), fmt::join(grid.size, " "),
      fourth(fmt::format(" {}", storage.frames)), first("none "), vector(grid.step(0)), vector(grid.step(1)),
      vector(grid.step(2)), fourth(" none"), first("vector "), fourth(" list"), fourth(timing), vector(grid.origin),
      rescale_lines(meaning, "rescale_slope:=", "rescale_intercept:="),
      data_file.empty() ? "" : "data file: " + data_file);
}

}  // namespace twinvox
