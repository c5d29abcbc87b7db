#include "io/image/nifti_library.h"

#include <cmath>

#include "core/error.h"

namespace twinvox {
namespace {

template <typename Header>
std::string converted(const nifti_image& image, int (*convert)(const nifti_image*, Header*)) {
  Header header{};
  if (convert(&image, &header) != 0) throw std::runtime_error("cannot make a NIfTI header");
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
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

}  // namespace twinvox
