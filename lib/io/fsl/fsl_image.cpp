#include "io/fsl/fsl_image.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "io/image/formats.h"
#include "io/image/image_stack.h"
#include "io/image/nifti_format.h"

namespace twinvox {
namespace {

std::vector<std::string> images_called(const std::string& base) {
  std::vector<std::string> found;
  for (const char* extension : {".nii.gz", ".nii", ".hdr", ".hdr.gz"}) {
    if (std::filesystem::exists(base + extension)) found.push_back(base + extension);
  }
  return found;
}

Path find_image(const std::string& name) {
  const std::string base = without_image_extension(name);
  if (base != name && std::filesystem::exists(name)) return name;
  const std::vector<std::string> found = images_called(base);
  if (found.size() > 1) {
    throw InputError("{} could mean {} or {}; give the extension, or remove one", name, found[0], found[1]);
  }
  if (found.empty()) {
    throw InputError("{}: there is no NIfTI image of this name (.nii.gz, .nii or .hdr); check the path", name);
  }
  return found.front();
}

StoredImage inspect(const std::string& name) {
  const Path path = find_image(name);
  File::open_to_read(path);  // Names the cause if it cannot be read, which niftilib does not.
  StoredImage image = inspect_nifti(path);
  image.path = path;
  check_volume_size(image.grid, path);
  // Deflate packs at most 1032 bytes into one.
  const int64_t held = File::open_to_read(image.data_file).size();
  if (image.planes() > (image.decode ? 1032 * held : held - image.offsets[0]) / image.plane_bytes()) {
    throw InputError("{} is truncated: it is too short for its {} volumes of {}; copy or export it again",
                     image.data_file.string(), image.frames, to_text(image.grid.size));
  }
  return image;
}

}  // namespace

std::string without_image_extension(const std::string& name) {
  for (const std::string_view extension : {".nii.gz", ".nii", ".hdr.gz", ".hdr", ".img.gz", ".img"}) {
    if (lower_case(name).ends_with(extension)) return name.substr(0, name.size() - extension.size());
  }
  return name;
}

bool is_image_there(const std::string& base) { return !images_called(base).empty(); }

struct FslHeader::Fields {
  NiftiImage image;
  explicit Fields(nifti_image* owned) : image(owned, nifti_image_free) {
    if (!image) throw std::runtime_error("cannot make a NIfTI header");
  }
};

FslHeader::FslHeader(const CentredGrid& grid) : grid_(grid) {
  const std::array<int64_t, 8> dimensions{3, grid.size.x, grid.size.y, grid.size.z, 1, 1, 1, 1};
  fields_ = std::make_shared<Fields>(nifti_make_new_nim(dimensions.data(), DT_FLOAT32, 0));
  nifti_image& image = *fields_->image;
  image.sto_xyz = {};
  for (int axis = 0; axis < 3; ++axis) {
    image.sto_xyz.m[axis][axis] = axis == 0 ? -grid.step(axis) : grid.step(axis);
    image.sto_xyz.m[axis][3] = -image.sto_xyz.m[axis][axis] * (grid.size[axis] - 1) / 2;
  }
  nifti_dmat44_to_quatern(image.sto_xyz, &image.quatern_b, &image.quatern_c, &image.quatern_d, &image.qoffset_x,
                          &image.qoffset_y, &image.qoffset_z, &image.dx, &image.dy, &image.dz, &image.qfac);
  image.qform_code = image.sform_code = NIFTI_XFORM_SCANNER_ANAT;
  image.xyz_units = NIFTI_UNITS_MM;
}

FslHeader::FslHeader(const StoredImage& image)
    : fields_(std::make_shared<Fields>(read_nifti_header(image.path).release())),
      grid_(centred(image.grid)),
      is_reversed_(is_placed() && determinant(image.grid.direction) > 0) {}

FslHeader FslHeader::of_coefficients(Int3 knots, Int3 knot_voxels, const CentredGrid& described) {
  FslHeader header = FslHeader(CentredGrid{knots}).with_intent(cubic_coefficients_intent);
  nifti_image& image = *header.fields_->image;
  image.sform_code = NIFTI_XFORM_UNKNOWN;
  image.quatern_b = image.quatern_c = image.quatern_d = 0;
  image.qfac = 1;
  std::tie(image.dx, image.dy, image.dz) = std::tie(knot_voxels.x, knot_voxels.y, knot_voxels.z);
  std::tie(image.qoffset_x, image.qoffset_y, image.qoffset_z) =
      std::tie(described.size.x, described.size.y, described.size.z);
  std::tie(image.intent_p1, image.intent_p2, image.intent_p3) =
      std::tie(described.spacing.x, described.spacing.y, described.spacing.z);
  return header;
}

FslHeader FslHeader::with_intent(int code, std::string_view name) const {
  FslHeader header = *this;
  header.fields_ = std::make_shared<Fields>(nifti_copy_nim_info(fields_->image.get()));
  nifti_image& image = *header.fields_->image;
  image.intent_code = code;
  image.intent_name[name.copy(image.intent_name, sizeof image.intent_name - 1)] = 0;
  image.cal_min = image.cal_max = 0;
  return header;
}

FslHeader FslHeader::on_grid(const Grid& grid, const FslHeader& frame) const {
  FslHeader header(centred(grid));
  nifti_image& image = *header.fields_->image;
  place_nifti(image, grid);
  image.dt = fields_->image->dt;
  image.time_units = fields_->image->time_units;
  const nifti_image& space = *frame.fields_->image;
  image.sform_code = space.sform_code > 0 ? space.sform_code : space.qform_code;
  if (image.qform_code > 0) image.qform_code = image.sform_code;
  header.is_reversed_ = header.is_placed() && determinant(grid.direction) > 0;
  return header;
}

FslHeader FslHeader::with_pixels(PixelType type) const {
  FslHeader header = *this;
  header.pixels_ = type;
  return header;
}

bool FslHeader::is_placed() const { return fields_->image->sform_code > 0 || fields_->image->qform_code > 0; }
std::optional<int> FslHeader::slice_axis() const {
  return fields_->image->slice_dim > 0 ? std::optional(fields_->image->slice_dim - 1) : std::nullopt;
}
int FslHeader::intent() const { return fields_->image->intent_code; }
std::string FslHeader::intent_name() const { return fields_->image->intent_name; }

CentredGrid FslHeader::described_grid() const {
  const nifti_image& image = *fields_->image;
  const auto count = [](double stored) {
    return static_cast<int>(clamped<double>(std::round(stored), 0, max_volume_axis));
  };
  return {
      {count(image.qoffset_x), count(image.qoffset_y), count(image.qoffset_z)},
      {static_cast<float>(image.intent_p1), static_cast<float>(image.intent_p2), static_cast<float>(image.intent_p3)}};
}

Vec3 FslHeader::stated_millimetres() const {
  const nifti_image& image = *fields_->image;
  return millimetres_in(image) * Vec3{image.dx, image.dy, image.dz};
}

Float3 FslHeader::stated_spacing() const {
  const nifti_image& image = *fields_->image;
  return {static_cast<float>(image.dx), static_cast<float>(image.dy), static_cast<float>(image.dz)};
}

std::string FslHeader::encoded(int64_t volumes, bool is_pair, bool is_version_2) const {
  nifti_image image = *fields_->image;  // Shares the original's strings and extensions, and frees nothing.
  image.ndim = image.dim[0] = volumes > 1 ? 4 : 3;
  image.nt = volumes;
  image.nu = image.nv = image.nw = 1;
  image.nz = grid_.size.z;
  image.datatype = nifti_datatypes[static_cast<size_t>(pixels_)];
  nifti_datatype_sizes(image.datatype, &image.nbyper, &image.swapsize);
  image.scl_slope = 1;
  image.scl_inter = 0;
  image.nifti_type = is_version_2 ? (is_pair ? NIFTI_FTYPE_NIFTI2_2 : NIFTI_FTYPE_NIFTI2_1)
                                  : (is_pair ? NIFTI_FTYPE_NIFTI1_2 : NIFTI_FTYPE_NIFTI1_1);

  std::string extensions(4, '\0');
  for (const nifti1_extension& extension : std::span(image.ext_list, image.num_ext)) {
    extensions[0] = 1;
    for (const int32_t field : {extension.esize, extension.ecode}) {
      extensions.append(reinterpret_cast<const char*>(&field), sizeof(field));
    }
    extensions.append(extension.edata, extension.esize - 8);
  }
  image.iname_offset =
      is_pair ? 0 : (is_version_2 ? sizeof(nifti_2_header) : sizeof(nifti_1_header)) + extensions.size();
  return encoded_nifti_header(image) + extensions;
}

FslImage::FslImage(const std::string& name) : FslImage(inspect(name)) {}
FslImage::FslImage(const StoredImage& stored) : FslImage(stored, FslHeader(stored)) {}
FslImage::FslImage(const StoredImage& stored, const FslHeader& header)
    : SeriesSource(stored.path, stored.grid, stored.frames, header.is_placed()), stored_(stored), header_(header) {}

std::vector<Path> FslImage::files() const { return ImageStack({stored_}).files(); }

void FslImage::read(std::span<float> samples) const {
  read_all_pixels(stored_, samples);
  check_values(samples);
}

}  // namespace twinvox
