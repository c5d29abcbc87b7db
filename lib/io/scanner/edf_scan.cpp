#include "core/error.h"
#include "core/text.h"
#include "io/scanner/scanner_files.h"

// An ESRF folder: the views, dark.edf, and refHSTnnnn.edf for the flat at view nnnn.

namespace twinvox {
namespace {

/// The name of a file without its digits: "refhst" for refHST0100.edf.
std::string edf_role(const Path& file) {
  std::string name = lower_case(file.stem().string());
  std::erase_if(name, [](char letter) { return (letter >= '0' && letter <= '9') || letter == '_'; });
  return lower_case(file.extension().string()) == ".edf" ? name : "";
}

/// The place among the views of the one with this number, or of where it would be.
double view_numbered(double number, const ImageStack& stack) {
  const std::vector<StoredImage>& views = stack.images();
  if (stack.grid().size[2] != std::ssize(views)) return number;
  const auto number_of = [](const StoredImage& view) { return numbered_name(view.path).second; };
  const double first = number_of(views.front()), last = number_of(views.back());
  if (!(last > first)) return number;
  // The scan's name may end in digits, which then lead the view's own four.
  const double leading = std::floor(first / 1e4) * 1e4;
  return (number + leading - first) / (last - first) * static_cast<double>(views.size() - 1);
}

}  // namespace

RecordedScan open_edf_scan(const ProjectionsRequest& request, std::vector<Path> files, Findings& findings) {
  const Path first = files.front();
  std::erase_if(files, [](const Path& file) {
    return std::ranges::count(std::array{"dark", "darkend", "darkhst", "ref", "refhst"}, edf_role(file)) > 0;
  });
  if (files.empty()) throw InputError("{} is a flat or a dark image; let --regexp match the views", first.string());
  RecordedScan scan(open_images(files, findings));
  scan.is_axial = request.geometry.empty();
  std::map<double, Path> flats;
  for (const Path& file : list_files({request.files.folder, "\\.[eE][dD][fF]$", 0, true}, findings)) {
    const double number = numbered_name(file).second;
    if (edf_role(file) == "refhst" && wants_recorded_flats(request))
      flats.emplace(std::isnan(number) ? 0 : number, file);
    if (lower_case(file.filename().string()) == "dark.edf" && request.darks.empty()) scan.darks = {require_image(file)};
  }
  for (const auto& [number, file] : flats) {
    scan.flats.push_back({require_image(file)});
    scan.flat_views.push_back(view_numbered(number, scan.stack));
  }
  if (!flats.empty() && scan.darks.empty() && request.darks.empty())
    findings.warn("there is no dark.edf beside {}, so the dark level is taken as 0; give --dark", first.string());
  if (flats.empty() && request.flats.empty() && !scan.darks.empty() && !request.steps.dark)
    findings.warn("without a flat image, {} is not used; give --flat or --idark", scan.darks.front().path.string());
  return scan;
}

}  // namespace twinvox
