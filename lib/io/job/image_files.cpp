#include "io/job/image_files.h"

#include <bit>
#include <cstring>

#include "core/error.h"
#include "io/image/dicom_folder.h"

namespace twinvox {
namespace {

bool is_signed(PixelType type) { return name_of(type).starts_with("int"); }

}  // namespace

FileSource::FileSource(const Path& path, Findings& findings, const std::string& series)
    : FileSource(path, is_directory(path) ? slices_in(path, series, findings) : std::vector{require_image(path)}) {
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

bool holds_label(PixelType type, double value) {
  const double count = std::exp2(8 * std::min(4, bytes_of(type))), lowest = is_signed(type) ? -count / 2 : 0;
  return value >= lowest && value < lowest + count && value == std::floor(value);
}

float label_bits(double value) { return std::bit_cast<float>(static_cast<uint32_t>(static_cast<int64_t>(value))); }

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
