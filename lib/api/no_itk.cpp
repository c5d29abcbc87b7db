#include "core/error.h"
#include "io/image/formats.h"

namespace twinvox {
namespace {

[[noreturn]] void refuse_without_itk(const Path& path) {
  throw InputError(
      "{} is in a format that only the program reads, since it takes ITK; read it yourself, as with SimpleITK, and "
      "give the samples",
      path.string());
}

}  // namespace

StoredImage inspect_metaimage(const Path& path) { refuse_without_itk(path); }
StoredImage inspect_nrrd(const Path& path) { refuse_without_itk(path); }
StoredImage inspect_png(const Path& path) { refuse_without_itk(path); }

}  // namespace twinvox
