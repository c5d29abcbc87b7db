#include "io/image/nifti_format.h"

#include <cmath>

#include "core/error.h"
#include "io/file/gzip.h"
#include "io/file/parallel_inflate.h"
#include "io/image/formats.h"
#include "io/image/headers.h"

namespace twinvox {
namespace {

template <typename Header>
std::string converted(const nifti_image& image, int (*convert)(const nifti_image*, Header*)) {
  Header header{};
  if (convert(&image, &header) != 0) throw std::runtime_error("cannot make a NIfTI header");
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

/// NIfTI's world is RAS, and a Grid's is LPS: x and y change sign.
double lps_sign(int world_axis) { return world_axis < 2 ? -1 : 1; }

PixelType pixel_type(const Path& path, int datatype) {
  const auto* found = std::ranges::find(nifti_datatypes, datatype);
  if (found == nifti_datatypes.end()) {
    throw InputError("{} holds {} pixels; save it with integer or real ones", path.string(),
                     nifti_datatype_string(datatype));
  }
  return static_cast<PixelType>(found - nifti_datatypes.begin());
}

Grid grid_of(const nifti_image& header) {
  Grid grid;
  const bool is_placed = header.sform_code > 0 || header.qform_code > 0;
  const nifti_dmat44& affine = header.sform_code > 0 ? header.sto_xyz : header.qto_xyz;
  const double millimetres = millimetres_in(header);
  for (int axis = 0; axis < 3; ++axis) {
    grid.size[axis] = axis < header.ndim ? header.dim[axis + 1] : 1;
    const double length = std::hypot(affine.m[0][axis], affine.m[1][axis], affine.m[2][axis]);
    if (length == 0 && grid.size[axis] == 1) continue;
    grid.spacing[axis] = millimetres * length;
    if (!is_placed) continue;
    grid.origin[axis] = millimetres * lps_sign(axis) * affine.m[axis][3];
    for (int row = 0; row < 3; ++row) grid.direction.rows[row][axis] = lps_sign(row) * affine.m[row][axis] / length;
  }
  return grid;
}

Vectors vectors_of(const nifti_image& header) {
  if (header.ndim != 5 || header.nt != 1) return Vectors::unmarked;
  // NiftyReg and SPM use ITK's shape and intent, but for positions, or for shifts in RAS.
  const std::string_view name = header.intent_name;
  if (name == "NREG_TRANS" || name == "Mapping" || millimetres_in(header) != 1) return Vectors::foreign;
  return header.intent_code == NIFTI_INTENT_VECTOR     ? Vectors::lps
         : header.intent_code == NIFTI_INTENT_DISPVECT ? Vectors::ras
                                                       : Vectors::unmarked;
}

/// A qform cannot hold that, and some readers prefer it to the sform.
bool is_sheared(const Grid& grid) {
  const auto cosine = [&](int axis) {
    const Vec3 one = grid.step(axis), other = grid.step((axis + 1) % 3);
    return std::abs(dot(one, other)) / (norm(one) * norm(other));
  };
  return std::max({cosine(0), cosine(1), cosine(2)}) > 1e-5;
}

}  // namespace

NiftiImage read_nifti_header(const Path& path) {
  nifti_set_debug_level(0);
  NiftiImage header(nifti_image_read(path.c_str(), 0), nifti_image_free);
  if (!header) throw InputError("{} has a damaged or truncated NIfTI header; copy or export it again", path.string());
  nifti_image& image = *header;
  // An offset that lies within the header means its end, which is four bytes further on than niftilib has it.
  for (const int64_t size : {sizeof(nifti_1_header), sizeof(nifti_2_header)}) {
    if (image.iname_offset == size && std::string_view(image.iname) == image.fname) image.iname_offset += 4;
  }
  // niftilib takes a negative pixdim for 1; others take its size.
  if (std::min({image.dx, image.dy, image.dz}) < 0) {
    for (double* spacing : {&image.dx, &image.dy, &image.dz}) *spacing = std::abs(*spacing);
    image.qto_xyz = nifti_quatern_to_dmat44(image.quatern_b, image.quatern_c, image.quatern_d, image.qoffset_x,
                                            image.qoffset_y, image.qoffset_z, image.dx, image.dy, image.dz, image.qfac);
  }
  return header;
}

std::string encoded_nifti_header(const nifti_image& image) {
  const bool is_pair = image.nifti_type == NIFTI_FTYPE_NIFTI2_2;
  if (!is_pair && image.nifti_type != NIFTI_FTYPE_NIFTI2_1) return converted(image, nifti_convert_nim2n1hdr);
  // niftilib leaves out the four bytes after the signature, by which readers detect a text-mode transfer.
  std::string header = converted(image, nifti_convert_nim2n2hdr);
  header.replace(offsetof(nifti_2_header, magic), 8, std::string(is_pair ? "ni2" : "n+2") + '\0' + "\r\n\032\n");
  return header;
}

StoredImage inspect_nifti(const Path& path) {
  const NiftiImage header = read_nifti_header(path);
  StoredImage image{.grid = grid_of(*header), .type = pixel_type(path, header->datatype)};
  check_grid(image.grid, path.string());
  image.frames = header->nvox / image.grid.samples();
  const double seconds = header->time_units == NIFTI_UNITS_MSEC   ? 1e-3
                         : header->time_units == NIFTI_UNITS_USEC ? 1e-6
                                                                  : 1;
  if (image.frames > 1 && header->dt > 0) image.frame_seconds = seconds * header->dt;
  image.vectors = vectors_of(*header);
  image.byte_swapped = header->byteorder != nifti_short_order();
  if (header->scl_slope != 0) image.rescales = {{header->scl_slope, header->scl_inter}};
  image.data_file = header->iname;
  if (nifti_is_gzfile(header->iname) != 0) {
    image.decode = inflater(image.data_file, 0, header->iname_offset);
    image.decode_in_parallel = parallel_inflater(image.data_file, header->iname_offset);
  } else {
    image.offsets = {header->iname_offset};
  }
  return image;
}

void place_nifti(nifti_image& image, const Grid& grid) {
  nifti_dmat44& affine = image.sto_xyz;
  for (int row = 0; row < 3; ++row) {
    for (int axis = 0; axis < 3; ++axis) affine.m[row][axis] = lps_sign(row) * grid.step(axis)[row];
    affine.m[row][3] = lps_sign(row) * grid.origin[row];
  }
  nifti_dmat44_to_quatern(affine, &image.quatern_b, &image.quatern_c, &image.quatern_d, &image.qoffset_x,
                          &image.qoffset_y, &image.qoffset_z, &image.dx, &image.dy, &image.dz, &image.qfac);
  image.sform_code = NIFTI_XFORM_SCANNER_ANAT;
  image.qform_code = is_sheared(grid) ? NIFTI_XFORM_UNKNOWN : NIFTI_XFORM_SCANNER_ANAT;
  image.xyz_units = NIFTI_UNITS_MM;
}

std::string nifti_header(const Grid& grid, const Storage& storage, const Rescale& rescale) {
  std::array<int64_t, 8> dimensions{3, grid.size[0], grid.size[1], grid.size[2], 1, 1, 1, 1};
  if (storage.frames > 1) dimensions[0] = storage.holds_vectors ? 5 : 4;
  if (storage.frames > 1) dimensions[dimensions[0]] = storage.frames;
  const NiftiImage image(nifti_make_new_nim(dimensions.data(), nifti_datatypes[static_cast<int>(storage.type)], 0),
                         nifti_image_free);
  place_nifti(*image, grid);
  if (storage.holds_vectors) image->intent_code = NIFTI_INTENT_VECTOR;
  if (storage.frame_seconds > 0) image->dt = storage.frame_seconds, image->time_units = NIFTI_UNITS_SEC;
  image->scl_slope = rescale.slope;
  image->scl_inter = rescale.intercept;
  const bool fits_version_1 = std::ranges::max(dimensions) <= INT16_MAX;
  image->nifti_type = fits_version_1 ? NIFTI_FTYPE_NIFTI1_1 : NIFTI_FTYPE_NIFTI2_1;
  const std::string no_extensions(4, '\0');
  image->iname_offset = (fits_version_1 ? sizeof(nifti_1_header) : sizeof(nifti_2_header)) + no_extensions.size();
  return encoded_nifti_header(*image) + no_extensions;
}

}  // namespace twinvox
