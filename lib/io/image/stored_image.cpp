#include "io/image/stored_image.h"

#include "core/error.h"
#include "core/text.h"
#include "io/file/slice_files.h"
#include "io/image/formats.h"
#include "io/scanner/scanner_images.h"

namespace twinvox {
namespace {

using Inspector = StoredImage (*)(const Path&);

Inspector inspector_for(const Path& path) {
  const std::string name = lower_case(path.filename().string());
  const auto has = [&](std::initializer_list<const char*> endings) {
    return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
  };
  if (has({".mha", ".mhd"})) return inspect_metaimage;
  if (has({".nrrd", ".nhdr"})) return inspect_nrrd;
  if (has({".nii", ".nii.gz", ".hdr", ".hdr.gz"})) return inspect_nifti;
  if (has({".tif", ".tiff"})) return inspect_tiff;
  if (has({".h5", ".hdf5"}) && is_hdf5_volume(path)) return inspect_hdf5_volume;
  if (has({".png"})) return inspect_png;
  if (scanner_of(path) != Scanner::none) return inspect_scanner_image;
  if (has({".edf"})) return inspect_edf;
  if (has({".hnc", ".ora.xml"})) {
    throw InputError("{} is in a scanner's own format, which twinvox does not read; convert it with rtkprojections",
                     path.string());
  }
  // DICOM files often have no extension.
  constexpr size_t preamble = 128;
  const std::string start = File::open_to_read(path).read_start(preamble + 4);
  return has({".dcm", ".dicom", ".ima"}) || (start.size() > preamble && start.substr(preamble) == "DICM")
             ? inspect_dicom
             : nullptr;
}

void check_size(const StoredImage& image) {
  check_grid(image.grid, image.path.string());
  if (image.frames < 1 || image.frames > max_grid_samples / image.grid.samples() || image.components < 1 ||
      image.components > 256) {
    throw InputError("{} claims {} frames of {} channels; its header seems damaged", image.path.string(), image.frames,
                     image.components);
  }
  const int64_t held = File::open_to_read(image.data_file).size();
  if (image.decode) return;
  const int64_t needed = image.offsets.size() == 1 ? image.plane_offset(image.planes())
                                                   : std::ranges::max(image.offsets) + image.plane_bytes();
  if (held < needed || image.offsets.front() < 0) {
    throw InputError("{} is truncated: it has {} bytes, and {} {} pixels need {}. Copy or export it again",
                     image.data_file.string(), held, to_text(image.grid.size), name_of(image.type),
                     needed - std::min<int64_t>(0, image.offsets.front()));
  }
}

/// Some headers put part of the spacing into the direction matrix.
void normalise_directions(Grid& grid) {
  for (int axis = 0; axis < 3; ++axis) {
    const double length = norm(grid.direction.column(axis));
    if (std::abs(length - 1) < 1e-3) continue;
    grid.spacing[axis] *= length;
    for (Vec3& row : grid.direction.rows) row[axis] /= length;
  }
}

}  // namespace

bool is_dicom(const Path& path) {
  std::error_code unreadable;
  return is_regular_file(path, unreadable) && inspector_for(path) == inspect_dicom;
}

int bytes_of(PixelType type) { return std::array{1, 1, 2, 2, 4, 4, 8, 8, 4, 8}[static_cast<int>(type)]; }

std::string name_of(PixelType type) {
  return std::array{
      "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"}[static_cast<int>(
      type)];
}

std::optional<StoredImage> inspect_image(const Path& path) {
  std::error_code unreadable;
  if (is_directory(path, unreadable) || (SlicePattern::in(path) && !exists(path, unreadable)))
    return inspect_slices(path);
  const Inspector inspect = inspector_for(path);
  if (inspect == nullptr) return std::nullopt;
  if (File::open_to_read(path).size() == 0) throw InputError("{} is empty; copy or export it again", path.string());
  if (is_empty_frame(path)) return std::nullopt;
  StoredImage image = inspect(path);
  image.path = path;
  if (image.data_file.empty()) image.data_file = path;
  check_size(image);
  normalise_directions(image.grid);
  return image;
}

StoredImage require_image(const Path& path) {
  std::optional<StoredImage> image = inspect_image(path);
  if (!image && is_empty_frame(path)) throw InputError("{} is a frame without pixels; name another", path.string());
  if (!image)
    throw InputError("{} is no MetaImage, NRRD, NIfTI, TIFF, PNG or DICOM file; convert it to one", path.string());
  return *image;
}

void check_placement(const StoredImage& image, Findings& findings) {
  if (!image.misplacement.empty()) throw InputError("{} is no volume: {}", image.path.string(), image.misplacement);
  findings.corrects_first_release |= image.corrects_first_release;
  if (image.sized_axes >= (image.grid.size[2] > 1 ? 3 : 2)) return;
  const Vec3& spacing = image.grid.spacing;
  findings.warn(
      "{} states no {}, so its voxel size is taken as {:.4g} x {:.4g} x {:.4g} mm; to give another, save it "
      "as NIfTI or from ImageJ with a scale",
      image.path.string(), image.sized_axes == 2 ? "spacing between its slices" : "spacing", spacing.x, spacing.y,
      spacing.z);
}

}  // namespace twinvox
