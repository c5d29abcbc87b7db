#include "io/job/image_files.h"

#include <bit>
#include <cstring>

#include "core/error.h"
#include "io/image/file_series.h"

namespace twinvox {
namespace {

Vec3 normal_of(const Grid& grid) { return cross(grid.direction.column(0), grid.direction.column(1)); }

/// Exports from a planning system hold plans, structures and a dose beside the slices.
std::vector<StoredImage> slices_in(const Path& folder, Findings& findings) {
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
  if (slices.empty() && volumes.size() != 1)
    throw InputError("{} holds no series of DICOM slices{}; name one image file instead", folder.string(), first_cause);
  if (slices.empty()) std::swap(slices, volumes);
  for (const StoredImage& volume : volumes) left_out.push_back(volume.path.filename().string());
  if (!left_out.empty()) {
    findings.warn("left out {} of the files in {}, such as {}, which are no slices or are damaged", left_out.size(),
                  folder.string(), left_out.front());
  }
  const auto stranger =
      std::ranges::find_if(slices, [&](const StoredImage& slice) { return slice.series != slices.front().series; });
  if (stranger != slices.end()) {
    throw InputError(
        "{} holds more than one volume: {} and {} have different Series Instance UIDs. Keep one DICOM series in a "
        "folder",
        folder.string(), slices.front().path.filename().string(), stranger->path.filename().string());
  }
  const Vec3 normal = normal_of(slices.front().grid);
  std::ranges::stable_sort(slices, {}, [&](const StoredImage& slice) { return dot(normal, slice.grid.origin); });
  return slices;
}

/// The slices of a tilted gantry make a sheared grid.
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

bool is_signed(PixelType type) { return name_of(type).starts_with("int"); }

std::vector<std::byte> stored_labels(std::span<const float> labels, PixelType type) {
  const size_t width = bytes_of(type);
  const bool keeps_sign = is_signed(type);
  std::vector<std::byte> bytes(width * labels.size() + sizeof(int64_t));
  for (size_t at = 0; at < labels.size(); ++at) {
    const int64_t value =
        keeps_sign ? int64_t{std::bit_cast<int32_t>(labels[at])} : std::bit_cast<uint32_t>(labels[at]);
    std::memcpy(&bytes[at * width], &value, sizeof value);  // The next one overwrites the high bytes that are too many.
  }
  bytes.resize(width * labels.size());
  return bytes;
}

}  // namespace

FileSource::FileSource(const Path& path, Findings& findings)
    : FileSource(path,
                 std::filesystem::is_directory(path) ? slices_in(path, findings) : std::vector{require_image(path)}) {
  check_placement(header(), findings);
}

FileSource::FileSource(const Path& path, const std::vector<StoredImage>& images)
    : path_(path),
      grid_(images.size() > 1 ? grid_of_slices(path.string(), images) : images.front().grid),
      stack_(images) {
  if (header().components > 1)
    throw InputError("{} has {} channels; save it as a grey image, or as a 4D NIfTI image", name(),
                     header().components);
}

std::vector<Path> FileSource::files() const {
  std::vector<Path> all;
  for (const StoredImage& image : stack_.images()) all.insert(all.end(), {image.path, image.data_file});
  return all;
}

void FileSink::set_layout(const Grid& grid, int64_t volumes) {
  Sink::set_layout(grid, volumes);
  storage_.frames = volumes;
  writer_.emplace(staged_, grid, storage_);
}

void FileSink::stage_in(const Workspace& workspace) {
  staged_ = workspace.staged(path_);
  writer_.emplace(staged_, grid(), storage_);
}

void FileSink::write(const Box& box, int64_t offset, std::span<const float> samples) const {
  if (storage_.type == PixelType::float32) return writer_->write(box, offset, samples);
  for (const Run& run : runs_of(grid().size, box, {offset, offset + std::ssize(samples)}))
    writer_->write_stored(run.in_grid, stored_labels(samples.subspan(run.in_box - offset, run.count), storage_.type));
}

bool holds_label(PixelType type, double value) {
  const double count = std::exp2(8 * std::min(4, bytes_of(type))), lowest = is_signed(type) ? -count / 2 : 0;
  return value >= lowest && value < lowest + count && value == std::floor(value);
}

float label_bits(double value) { return std::bit_cast<float>(static_cast<uint32_t>(static_cast<int64_t>(value))); }

void LabelSource::read(int64_t plane, Range rows, std::span<float> labels) const {
  std::vector<double> values(labels.size());
  file_.stack().read<double>(plane, rows, values);
  if (padding_) std::ranges::replace(values, double{*padding_}, fill_);
  const auto [lowest, highest] = std::ranges::minmax(values);
  if (!holds_label(file_.header().type, lowest) || !holds_label(file_.header().type, highest))
    throw InputError("{} has labels that need more than 32 bits; renumber them", name());
  std::ranges::transform(values, labels.begin(), label_bits);
}

}  // namespace twinvox
