#include "io/scanner/numbered_views.h"

#include "core/error.h"

namespace twinvox {

FileSeries numbered_tiffs(const ProjectionsRequest& request, std::string_view prefix, int64_t digits) {
  FileSeries images = request.files;
  if (images.folder.empty()) images.folder = std::filesystem::absolute(request.geometry).parent_path();
  if (!images.pattern.empty()) return images;
  images.pattern = "^";
  for (const char letter : prefix) {
    if (std::string_view(".[\\()*+?{|^$").find(letter) != std::string_view::npos) images.pattern += '\\';
    images.pattern += letter;
  }
  images.pattern += fmt::format("([0-9]{})\\.[tT][iI][fF][fF]?$", digits == 0 ? "+" : fmt::format("{{{}}}", digits));
  images.sort_group = 1;
  images.numeric = true;
  return images;
}

std::vector<StoredImage> open_numbered_views(const ProjectionsRequest& request, const FileSeries& files, int first,
                                             Range counts, Findings& findings) {
  const std::string name = request.geometry.string();
  const ImageStack stack = open_series(files, findings);
  const std::vector<StoredImage>& images = stack.images();
  // The prefix may end in digits, so only the last few count.
  const auto number = [&](size_t at) {
    const std::string stem = images[at].path.stem();
    const size_t end = stem.find_last_of("0123456789") + 1, digits = std::min<size_t>(end, 4);
    return numbered_name(stem.substr(end - digits, digits) + ".tif").second;
  };
  const auto file = [&](size_t at) { return images[at].path.filename().string(); };
  for (size_t at = 0; at < images.size() && !std::isnan(number(at)); ++at) {
    if (number(at) == static_cast<double>((first + at) % 10'000)) continue;
    if (at > 0)
      throw InputError("the images of {} skip from {} to {}; copy the missing ones", name, file(at - 1), file(at));
    if (request.files.pattern.empty())
      throw InputError("the images of {} start at {}, not at number {}; copy the missing ones", name, file(0), first);
    break;  // The user has renumbered them.
  }
  if (!counts.contains(stack.grid().size[2]) || stack.grid().size[2] != std::ssize(images)) {
    throw InputError(
        "{} describes {} or {} images, and {} to {} hold {}; check that the scan was finished and copied whole", name,
        counts.begin, counts.end - 1, file(0), file(images.size() - 1), stack.grid().size[2]);
  }
  return images;
}

bool has_recorded_size(const ProjectionsRequest& request, const Size3& size, const IniSection& section,
                       const char* columns, const char* rows) {
  const Vec3 found = to_vector(size);
  const double width = section.number_or(columns, found.x), height = section.number_or(rows, found.y);
  if (width == found.x && height == found.y) return true;
  if (request.spacing) return false;
  throw InputError(
      "the images have {} x {} pixels, and {} and {} in {} say {} x {}. If they were binned or cropped, give their "
      "pixel "
      "size as --newspacing",
      size[0], size[1], columns, rows, section.path().string(), width, height);
}

}  // namespace twinvox
