#include "io/transform/transform_files.h"

#include "core/error.h"
#include "io/file/table.h"
#include "io/fsl/fsl_image.h"
#include "io/transform/itk_transform.h"

namespace twinvox {
namespace {

/// From positions to FSL's frame: indices times pixdim, along x from the last voxel if the axes are right-handed. FSL
/// takes a NIfTI image that is not placed for left-handed.
Affine fsl_frame_of(const FileSource& image) {
  const Grid& grid = image.grid();
  Vec3 pixdim = grid.spacing;
  bool is_placed = true;
  if (const std::string file = image.header().path.string(); without_image_extension(file) != file) {
    const FslHeader header(image.header());
    is_placed = header.is_placed();
    // Within float32 the two are one value, and the sform's has more digits.
    for (int axis = 0; axis < 3; ++axis) {
      const double stated = header.stated_millimetres()[axis];
      if (stated > 0 && std::abs(stated / pixdim[axis] - 1) > 1e-6) pixdim[axis] = stated;
    }
  }
  Affine scaled{Grid{.spacing = pixdim}.steps()};
  if (is_placed && determinant(grid.direction) > 0) {
    scaled.matrix.rows[0].x = -pixdim.x;
    scaled.offset.x = (grid.size[0] - 1) * pixdim.x;
  }
  return scaled * inverse(index_to_world(grid));
}

void require_regular(const Path& path, const Affine& transform) {
  const auto& rows = transform.matrix.rows;
  if (!(norm(rows[0]) + norm(rows[1]) + norm(rows[2]) + norm(transform.offset) < 1e15))
    throw InputError("{} holds NaN, infinite or huge numbers; export the transform again", path.string());
  if (is_singular(transform.matrix)) {
    throw InputError(
        "the transform in {} is singular: it flattens space (its determinant is {:.3g}). Check its matrix, or register "
        "again",
        path.string(), determinant(transform.matrix) + 0.0);
  }
}

Affine read_flirt(const Path& path, const TransformEnds& ends) {
  const std::vector<std::vector<double>> rows = read_table(path).rows;
  if (rows.size() != 4 || std::ranges::any_of(rows, [](const auto& row) { return row.size() != 4; })) {
    throw InputError(
        "{} is neither an ITK transform nor a FLIRT matrix, which has four rows of four numbers; check the name",
        path.string());
  }
  if (!(std::hypot(rows[3][0], rows[3][1], rows[3][2]) + std::abs(rows[3][3] - 1) < 1e-5))
    throw InputError("the last row of the matrix in {} must be 0 0 0 1; it is singular or transposed. Export it again",
                     path.string());
  Affine matrix;
  for (int row = 0; row < 3; ++row) {
    matrix.matrix.rows[row] = {rows[row][0], rows[row][1], rows[row][2]};
    matrix.offset[row] = rows[row][3];
  }
  require_regular(path, matrix);
  if (ends.fixed == nullptr || ends.moving == nullptr)
    throw InputError("{} is a FLIRT matrix, whose meaning depends on both images; give the other one as --like",
                     path.string());
  return inverse(fsl_frame_of(*ends.moving)) * inverse(matrix) * fsl_frame_of(*ends.fixed);
}

}  // namespace

Affine read_transform(const Path& path, const TransformEnds& ends) {
  std::error_code failure;  // Reading the file reports it.
  if (const Path first = numbered_for_volume(path, 0, 2);
      !std::filesystem::exists(path, failure) && std::filesystem::exists(first, failure)) {
    throw InputError("there is no {}, but there is {}, the first of a series' transforms; name the one that is meant",
                     path.string(), first.string());
  }
  const std::optional<Affine> transform = read_itk_transform(path);
  if (!transform) return read_flirt(path, ends);
  require_regular(path, *transform);
  return *transform;
}

std::string flirt_text(const Affine& transform, const TransformEnds& ends) {
  const auto [matrix, offset] = fsl_frame_of(*ends.fixed) * inverse(transform) * inverse(fsl_frame_of(*ends.moving));
  std::string text;
  for (int row = 0; row < 3; ++row)
    text += fmt::format("{:.10f}  {:.10f}  {:.10f}  {:.10f}\n", matrix.rows[row].x, matrix.rows[row].y,
                        matrix.rows[row].z, offset[row]);
  return text + "0  0  0  1\n";
}

Path numbered_for_volume(const Path& path, int64_t volume, int64_t volumes) {
  if (volumes == 1) return path;
  return path.parent_path() / fmt::format("{}_{:04}{}", path.stem().string(), volume, path.extension().string());
}

}  // namespace twinvox
