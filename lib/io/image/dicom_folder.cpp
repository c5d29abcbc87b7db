#include "io/image/dicom_folder.h"

#include <set>

#include "core/error.h"
#include "core/text.h"
#include "io/image/file_series.h"

namespace twinvox {
namespace {

/// Exports from a planning system hold plans, structures and a dose beside the slices.
std::vector<StoredImage> images_in(const Path& folder, Findings& findings) {
  if (std::ranges::none_of(std::filesystem::directory_iterator(folder),
                           [](const auto& entry) { return entry.is_regular_file(); }))
    throw InputError("{} is a folder without files; name an image, or the folder that holds a DICOM series",
                     folder.string());
  Findings about_order;
  std::vector<StoredImage> slices, volumes;
  std::vector<std::string> left_out;
  std::string first_cause;
  for (const Path& file : list_files({.folder = folder, .pattern = "."}, about_order)) {
    try {
      if (std::optional<StoredImage> image = inspect_image(file))
        (image->planes() == 1 ? slices : volumes).push_back(*image);
    } catch (const InputError& error) {
      if (left_out.empty()) first_cause = fmt::format(" ({})", error.what());
      left_out.push_back(file.filename().string());
    }
  }
  const auto is_localizer = std::mem_fn(&StoredImage::is_localizer);
  if (!volumes.empty() || !std::ranges::all_of(slices, is_localizer)) {
    if (const size_t count = std::erase_if(slices, is_localizer); count > 0)
      findings.note("Left out {} in {}", counted(static_cast<int64_t>(count), "localizer"), folder.string());
  }
  // A picture beside the slices says nothing of where it lies.
  const auto is_picture = [](const StoredImage& image) { return image.series.empty() && image.sized_axes < 3; };
  if (!std::ranges::all_of(slices, is_picture)) std::erase_if(slices, is_picture);
  std::set<std::string> uids;
  for (const StoredImage& volume : volumes) uids.insert(volume.series);
  if (slices.empty() && (volumes.empty() || uids.size() < volumes.size()))
    throw InputError("{} holds no series of DICOM slices{}; name one image file instead", folder.string(), first_cause);
  if (slices.empty()) std::swap(slices, volumes);
  for (const StoredImage& volume : volumes) left_out.push_back(volume.path.filename().string());
  if (!left_out.empty()) {
    findings.warn("left out {} of the files in {}, such as {}, which are no slices or are damaged", left_out.size(),
                  folder.string(), left_out.front());
  }
  return slices;
}

}  // namespace

std::vector<DicomSeries> series_in(const Path& folder, Findings& findings) {
  std::map<std::string, DicomSeries> by_uid;
  for (StoredImage& image : images_in(folder, findings)) by_uid[image.series].push_back(std::move(image));
  std::vector<DicomSeries> all;
  for (auto& [uid, slices] : by_uid) {
    // A DICOM slice's third axis is its normal. That of twinvox's TIFF slices may point the other way.
    const Vec3 normal = slices.front().grid.direction.column(2);
    std::ranges::stable_sort(slices, {}, [&](const StoredImage& slice) { return dot(normal, slice.grid.origin); });
    all.push_back(std::move(slices));
  }
  std::ranges::stable_sort(all, {}, [](const DicomSeries& one) { return parse_number(one.front().series_number); });
  return all;
}

std::string list_of(const std::vector<DicomSeries>& all) {
  std::vector<std::string> entries;
  for (const DicomSeries& series : all) {
    const StoredImage& first = series.front();
    const auto has_its_number = [&](const DicomSeries& other) {
      return other.front().series_number == first.series_number;
    };
    const bool is_unique = !first.series_number.empty() && std::ranges::count_if(all, has_its_number) == 1;
    entries.push_back(
        printable(fmt::format("{} ('{}', {})", is_unique ? first.series_number : first.series, first.series_description,
                              counted(std::ssize(series) * first.planes(), "slice"))));
  }
  return fmt::format("{}", fmt::join(entries, ", "));
}

DicomSeries slices_in(const Path& folder, const std::string& wanted, Findings& findings) {
  const std::vector<DicomSeries> all = series_in(folder, findings);
  const auto is_wanted = [&](const DicomSeries& series) {
    const std::optional<double> number = parse_number(wanted);
    return wanted.empty() || wanted == series.front().series ||
           (number && number == parse_number(series.front().series_number));
  };
  const int64_t count = std::ranges::count_if(all, is_wanted);
  if (count == 1) return *std::ranges::find_if(all, is_wanted);
  if (count == 0) {
    throw InputError("{} holds no series {}; give --series one of these: {}", folder.string(), excerpt(wanted),
                     list_of(all));
  }
  throw InputError("{} holds more than one volume, with different Series Instance UIDs; choose one with --series: {}",
                   folder.string(), list_of(all));
}

Grid grid_of_slices(const std::string& folder, const std::vector<StoredImage>& slices) {
  Grid grid = slices.front().grid;
  grid.size[2] = std::ssize(slices);
  const auto name = [&](size_t n) { return slices[n].path.filename().string(); };
  const auto gap_before = [&](size_t n) { return norm(slices[n].grid.origin - slices[n - 1].grid.origin); };
  for (size_t n = 1; n < slices.size(); ++n) {
    const Grid& slice = slices[n].grid;
    const double skew = norm(slice.step(0) - grid.step(0)) + norm(slice.step(1) - grid.step(1));
    if (slice.size != slices.front().grid.size || skew > 1e-3 * grid.spacing.x ||
        gap_before(n) < 1e-3 * grid.spacing.x) {
      throw InputError(
          "{} holds more than one volume: {} lies where {} does, or has another size or orientation. Keep one "
          "DICOM series in a folder, or convert it to NIfTI",
          folder, name(n), name(n - 1));
    }
  }
  const auto [step, is_even, oddest, oddest_gap] =
      stack_of(slices.size(), [&](size_t n) { return slices[n].grid.origin; });
  if (!is_even) {
    throw InputError(
        "the slices in {} are unevenly spaced: {} and {} are {:.4g} mm apart, against a mean of {:.4g}. Copy "
        "any missing ones, or export the series with one spacing",
        folder, name(oddest - 1), name(oddest), oddest_gap, norm(step));
  }
  grid.spacing.z = norm(step);
  for (int row = 0; row < 3; ++row) grid.direction.rows[row].z = step[row] / norm(step);
  check_grid(grid, folder);
  return grid;
}

}  // namespace twinvox
