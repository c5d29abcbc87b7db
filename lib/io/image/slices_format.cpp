#include "core/error.h"
#include "core/parallel.h"
#include "io/file/slice_files.h"
#include "io/image/dicom_folder.h"
#include "io/image/formats.h"

namespace twinvox {
namespace {

std::vector<StoredImage> slices_named_by(const Path& path) {
  if (!SlicePattern::in(path)) {
    Findings findings;
    std::vector<StoredImage> slices = slices_in(path, "", findings);
    if (findings.warnings.empty()) return slices;
    throw InputError("{} holds more than slices, or damaged ones; name the slices by a pattern such as {}",
                     path.string(), (path / "s_%04d.tif").string());
  }
  const std::vector<Path> files = files_of_output(path);
  if (files.empty()) throw InputError("no file matches {}; check the folder and the count of digits", path.string());
  std::vector<StoredImage> slices(files.size());
  parallel_for(std::ssize(files), [&](int64_t index) { slices[index] = require_image(files[index]); });
  return slices;
}

}  // namespace

StoredImage inspect_slices(const Path& path) {
  const auto slices = std::make_shared<const std::vector<StoredImage>>(slices_named_by(path));
  StoredImage whole = slices->front();
  if (slices->size() == 1) return whole;
  whole.path = path;
  whole.grid = grid_of_slices(path.string(), *slices);
  whole.sized_axes = whole.sized_axes < 2 ? 0 : 3;
  whole.rescales.clear();
  for (const StoredImage& slice : *slices) {
    if (slice.offsets.empty() || slice.decode || slice.planes() > 1 || slice.series != whole.series ||
        std::tie(slice.type, slice.components, slice.byte_swapped) !=
            std::tie(whole.type, whole.components, whole.byte_swapped)) {
      throw InputError(
          "{} is compressed, or unlike the other slices of {}; make one file of them with 'twinvox "
          "resample'",
          slice.path.filename().string(), path.string());
    }
    whole.rescales.push_back(slice.rescale_of(0));
  }
  whole.offsets.clear();
  whole.fetch = [slices](int64_t plane, int64_t offset, std::span<std::byte> bytes, const Path& /*cache*/) {
    const StoredImage& slice = (*slices)[plane];
    File::open_to_read(slice.data_file).read(slice.plane_offset(0) + offset, bytes);
  };
  return whole;
}

}  // namespace twinvox
