#include "io/transform/transform_files.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "core/error.h"
#include "core/text.h"
#include "io/file/table.h"
#include "io/fsl/fsl_image.h"
#include "io/transform/warp_files.h"

namespace twinvox {
namespace {

using Parameters = std::vector<double>;

constexpr int64_t max_transform_bytes = mebibyte;

/// One transform as it is stored.
struct StoredTransform {
  std::string type;  ///< Such as "AffineTransform_double_3_3".
  Parameters parameters, fixed;
};

Vec3 three_at(const Parameters& values, size_t first) { return {values[first], values[first + 1], values[first + 2]}; }
Mat3 diagonal_of(const Vec3& v) { return {{{v.x, 0, 0}, {0, v.y, 0}, {0, 0, v.z}}}; }

Mat3 quaternion_rotation(const Vec3& vector, double scalar) {
  return norm(vector) == 0 ? Mat3()
                           : rotation_from_vector(2 * std::atan2(norm(vector), scalar) / norm(vector) * vector);
}

Mat3 versor_rotation(const Parameters& p) {
  const Vec3 vector = three_at(p, 0);
  return quaternion_rotation(vector, std::sqrt(std::max(0.0, 1 - dot(vector, vector))));
}

/// ITK adds these classes' scales and skews to the rotation, where one would expect a product.
Mat3 versor_with_scales(const Parameters& p) {
  Mat3 matrix = versor_rotation(p);
  size_t skew = 9;
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column)
      matrix.rows[row][column] += row == column ? p[6 + row] - 1 : skew < p.size() ? p[skew++] : 0;
  }
  return matrix;
}

/// Where a class of ITK keeps what. Its centre is its first three fixed parameters, unless it has its own place.
struct TransformClass {
  size_t parameters;
  Mat3 (*matrix)(const Parameters&);
  std::optional<size_t> shift_at, centre_at;
};

const std::map<std::string, TransformClass>& transform_classes() {
  const auto unit = [](const Parameters&) { return Mat3(); };
  const auto rows = [](const Parameters& p) { return Mat3{{three_at(p, 0), three_at(p, 3), three_at(p, 6)}}; };
  const auto euler = [](const Parameters& p) { return rotation_from_angles(three_at(p, 0)); };
  static const std::map<std::string, TransformClass> classes{
      {"identitytransform", {0, unit}},
      {"translationtransform", {3, unit, 0}},
      {"scaletransform", {3, [](const Parameters& p) { return diagonal_of(three_at(p, 0)); }}},
      {"euler3dtransform", {6, euler, 3}},
      {"versortransform", {3, versor_rotation}},
      {"versorrigid3dtransform", {6, versor_rotation, 3}},
      {"quaternionrigidtransform",
       {7, [](const Parameters& p) { return quaternion_rotation(three_at(p, 0), p[3]); }, 4}},
      {"similarity3dtransform",
       {7, [](const Parameters& p) { return versor_rotation(p) * diagonal_of({p[6], p[6], p[6]}); }, 3}},
      {"scaleversor3dtransform", {9, versor_with_scales, 3}},
      {"scaleskewversor3dtransform", {15, versor_with_scales, 3}},
      {"rigid3dtransform", {12, rows, 9}},
      {"affinetransform", {12, rows, 9}},
      {"matrixoffsettransformbase", {12, rows, 9}},
      {"centeredaffinetransform", {15, rows, 12, 9}}};
  return classes;
}

std::string class_of(const StoredTransform& stored) { return lower_case(stored.type.substr(0, stored.type.find('_'))); }

Affine interpreted(const Path& path, const StoredTransform& stored) {
  const auto found = transform_classes().find(class_of(stored));
  if (found == transform_classes().end() || !stored.type.ends_with("_3_3")) {
    throw InputError(
        "{} holds a {}, and twinvox reads only rigid and affine transforms in 3D; export it as an AffineTransform, or "
        "as a displacement field (.nii.gz)",
        path.string(), excerpt(stored.type));
  }
  const TransformClass& kind = found->second;
  const Parameters &p = stored.parameters, &fixed = stored.fixed;
  const bool has_centre =
      !class_of(stored).starts_with("identity") && !class_of(stored).starts_with("translation") && !kind.centre_at;
  if (p.size() != kind.parameters || (has_centre && (fixed.size() < 3 || fixed.size() > 4))) {
    throw InputError("{} gives its {} {} Parameters and {} FixedParameters, where it takes {} and {}; export it again",
                     path.string(), stored.type, p.size(), fixed.size(), kind.parameters, has_centre ? 3 : 0);
  }
  Mat3 matrix = kind.matrix(p);
  if (class_of(stored) == "euler3dtransform" && fixed.size() == 4 && fixed[3] != 0)  // ComputeZYX
    matrix = rotation_from_angles({0, p[1], p[2]}) * rotation_from_vector({p[0], 0, 0});
  const Vec3 centre = kind.centre_at ? three_at(p, *kind.centre_at) : has_centre ? three_at(fixed, 0) : Vec3();
  return about(centre, matrix, kind.shift_at ? three_at(p, *kind.shift_at) : Vec3());
}

std::vector<StoredTransform> transforms_in_text(const Path& path, const std::string& text) {
  std::vector<StoredTransform> transforms;
  Parameters* list = nullptr;
  for (std::string_view line : words(text, "\r\n\x1a")) {
    line = trimmed(line.substr(0, line.find('#')));
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      const std::string key = lower_case(trimmed(line.substr(0, colon)));
      line = trimmed(line.substr(colon + 1));
      if (key == "transform") transforms.push_back({std::string(line)});
      list = transforms.empty()         ? nullptr
             : key == "parameters"      ? &transforms.back().parameters
             : key == "fixedparameters" ? &transforms.back().fixed
                                        : nullptr;
    }
    if (list == nullptr) continue;
    for (const std::string_view word : words(line)) {
      const std::optional<double> number = parse_number(word);
      if (!number)
        throw InputError("{}: '{}' is not a number; write numbers with decimal points, and blanks between them",
                         path.string(), excerpt(word));
      list->push_back(*number);
    }
  }
  return transforms;
}

/// MATLAB's level 4 format: for each variable five integers, its name and its numbers.
std::vector<StoredTransform> transforms_in_matlab(const Path& path, std::string_view bytes) {
  const auto take = [&](size_t count) {
    if (count > bytes.size())
      throw InputError("{} is truncated, or no transform file of ITK, ANTs or FLIRT; copy or export it again",
                       path.string());
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  const auto next = [&](auto value) {
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  };
  std::vector<StoredTransform> transforms;
  while (!bytes.empty()) {
    const auto [type, rows, columns, is_complex, name_bytes] = next(std::array<uint32_t, 5>());
    if ((type != 0 && type != 10) || is_complex != 0)
      throw InputError("{} is binary or UTF-16, and no .mat file of ANTs; save it as plain text, as ITK or FLIRT does",
                       path.string());
    const std::string_view stored_name = take(name_bytes), name = stored_name.substr(0, stored_name.find('\0'));
    if (name != "fixed" || transforms.empty()) transforms.push_back({std::string(name)});
    Parameters& list = name == "fixed" ? transforms.back().fixed : transforms.back().parameters;
    for (uint64_t left = uint64_t{rows} * columns; left > 0; --left) list.push_back(type == 0 ? next(0.0) : next(0.0F));
  }
  return transforms;
}

void refuse_other_formats(const Path& path, const File& file) {
  const std::string start = file.read_start(4096);
  const auto refuse = [&](const char* kind) {
    throw InputError(
        "{} is {}, which twinvox does not read; save it as an ITK text file (.tfm) of a rigid or affine transform, or "
        "as a displacement field (.nii.gz)",
        path.string(), kind);
  };
  if (start.starts_with("\x89HDF")) refuse("an HDF5 file");
  if (start.find("(Transform ") != std::string::npos) refuse("a parameter file of elastix");
  if (start.starts_with("MNI Transform")) refuse("an MNI transform");
  if (constexpr size_t preamble = 128; start.size() > preamble && start.substr(preamble).starts_with("DICM"))
    refuse("a DICOM object");
  if (names_field(path)) {
    throw InputError("{} is an image or a displacement field; give a rigid or affine transform here, as a .tfm file",
                     path.string());
  }
  if (file.size() > max_transform_bytes) refuse("over 1 MiB, as only a nonlinear transform is");
}

/// Reads a linear transform, or a composite of them, in ITK's text format or in the binary .mat that ANTs writes.
/// Returns nothing for text of another kind.
std::optional<Affine> read_itk_transform(const Path& path) {
  const File file = File::open_to_read(path);
  refuse_other_formats(path, file);
  const std::string bytes = file.read_start(max_transform_bytes);
  const std::vector<StoredTransform> transforms = bytes.find('\0') != std::string::npos
                                                      ? transforms_in_matlab(path, bytes)
                                                      : transforms_in_text(path, read_text(path, max_transform_bytes));
  if (transforms.empty()) return std::nullopt;
  const bool is_composite = class_of(transforms.front()) == "compositetransform";
  if (transforms.size() > 1 && !is_composite)
    throw InputError("{} holds {} separate transforms; keep the one that is meant", path.string(), transforms.size());
  // A composite applies its last part first.
  Affine whole;
  for (const StoredTransform& part : std::span(transforms).subspan(is_composite ? 1 : 0))
    whole = whole * interpreted(path, part);
  return whole;
}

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
  const Rows rows = read_table(path).rows;
  if (rows.size() != 4 || !has_width(rows, 4)) {
    throw InputError(
        "{} is neither an ITK transform nor a FLIRT matrix, which has four rows of four numbers; check the name",
        path.string());
  }
  if (!(std::hypot(rows[3][0], rows[3][1], rows[3][2]) + std::abs(rows[3][3] - 1) < 1e-5))
    throw InputError("the last row of the matrix in {} must be 0 0 0 1; it is singular or transposed. Export it again",
                     path.string());
  const Affine matrix = affine_in(rows);
  require_regular(path, matrix);
  if (ends.fixed == nullptr || ends.moving == nullptr)
    throw InputError(
        "{} is a FLIRT matrix, whose meaning depends on both images; give them as --input and --like, and it as the "
        "one --transform",
        path.string());
  return inverse(fsl_frame_of(*ends.moving)) * inverse(matrix) * fsl_frame_of(*ends.fixed);
}

}  // namespace

std::string itk_transform_text(const Affine& transform, const Vec3& centre) {
  const auto text = [](const Vec3& v) { return fmt::format("{} {} {}", v.x + 0.0, v.y + 0.0, v.z + 0.0); };
  const auto& rows = transform.matrix.rows;
  const bool is_rigid = is_rotation(transform.matrix, 1e-9);
  return fmt::format(
      "#Insight Transform File V1.0\n#Transform 0\nTransform: {}Transform_double_3_3\nParameters: {} "
      "{}\nFixedParameters: {}{}\n",
      is_rigid ? "Euler3D" : "Affine",
      is_rigid ? text(angles_of(transform.matrix))
               : fmt::format("{} {} {}", text(rows[0]), text(rows[1]), text(rows[2])),
      text(transform(centre) - centre), text(centre), is_rigid ? " 0" : "");
}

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
