#include <fmt/format.h>

#include "io/headers.h"

namespace twinvox {
namespace {

std::string joined(const Vec3& values, const char* separator) {
  // Adding zero turns −0 into 0.
  return fmt::format("{1}{0}{2}{0}{3}", separator, values.x + 0.0, values.y + 0.0, values.z + 0.0);
}

}  // namespace

std::string metaimage_header(const Grid& grid, const std::string& data_file) {
  return fmt::format(
      "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = False\nCompressedData = False\n"
      "TransformMatrix = {} {} {}\nOffset = {}\nCenterOfRotation = 0 0 0\nElementSpacing = {}\nDimSize = {}\n"
      "ElementType = MET_FLOAT\nElementDataFile = {}\n",
      joined(grid.direction.column(0), " "), joined(grid.direction.column(1), " "),
      joined(grid.direction.column(2), " "), joined(grid.origin, " "), joined(grid.spacing, " "),
      fmt::join(grid.size, " "), data_file.empty() ? "LOCAL" : data_file);
}

std::string nrrd_header(const Grid& grid, const std::string& data_file) {
  return fmt::format(
      "NRRD0004\ntype: float\ndimension: 3\nspace: left-posterior-superior\nsizes: {}\n"
      "space directions: ({}) ({}) ({})\nkinds: domain domain domain\nendian: little\nencoding: raw\n"
      "space origin: ({})\n{}\n",
      fmt::join(grid.size, " "), joined(grid.step(0), ","), joined(grid.step(1), ","), joined(grid.step(2), ","),
      joined(grid.origin, ","), data_file.empty() ? "" : "data file: " + data_file);
}

}  // namespace twinvox
