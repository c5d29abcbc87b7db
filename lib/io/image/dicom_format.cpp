#include <cstring>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "io/file/module.h"
#include "io/image/formats.h"
#include "io/image/image_stack.h"
#include "io/image/uneven_frames.h"
#include "io/itk/dicom_module.h"

// Every kind of DICOM image is read by what its elements say, frame by frame (DICOM PS3.3, C.7.6 and C.8.8.3).

namespace twinvox {
namespace {

namespace tag {
constexpr uint32_t image_type = 0x00080008, modality = 0x00080060, slice_spacing = 0x00180088,
                   imager_spacing = 0x00181164, scanned_spacing = 0x00182010, series = 0x0020000E,
                   position = 0x00200032, orientation = 0x00200037, samples = 0x00280002, photometric = 0x00280004,
                   frames = 0x00280008, rows = 0x00280010, columns = 0x00280011, pixel_spacing = 0x00280030,
                   bits = 0x00280100, stored_bits = 0x00280101, is_signed = 0x00280103, intercept = 0x00281052,
                   slope = 0x00281053, modality_table = 0x00283000, plane_spacing = 0x30020011,
                   frame_offsets = 0x3004000C, dose_scaling = 0x3004000E, series_number = 0x00200011,
                   series_description = 0x0008103E, frame_of_reference = 0x00200052, dose_units = 0x30040002;
constexpr std::array all{image_type,
                         modality,
                         slice_spacing,
                         imager_spacing,
                         scanned_spacing,
                         series,
                         position,
                         orientation,
                         samples,
                         photometric,
                         frames,
                         rows,
                         columns,
                         pixel_spacing,
                         bits,
                         stored_bits,
                         is_signed,
                         intercept,
                         slope,
                         modality_table,
                         plane_spacing,
                         frame_offsets,
                         dose_scaling,
                         series_number,
                         series_description,
                         frame_of_reference,
                         dose_units};
}  // namespace tag

const DicomModule& dicom() { return load_module<DicomModule>("dicom"); }

class DicomFile {
 public:
  explicit DicomFile(Path path) : path_(std::move(path)) {
    std::optional<DicomHeader> header;
    read_guarded(path_, [&] { header = dicom().read_header(path_.string(), tag::all); });
    if (!header || !header->common.contains(tag::rows))
      throw InputError("{} is truncated, or no DICOM image; copy or export it again", path_.string());
    header_ = std::move(*header);
  }

  const DicomHeader& header() const { return header_; }
  bool has(uint32_t tag) const { return header_.common.contains(tag); }

  /// The frame's own value, or else the common one. Empty if there is neither.
  std::string_view text(uint32_t tag, int64_t frame = 0) const {
    const bool is_own = frame < std::ssize(header_.frames) && header_.frames[frame].contains(tag);
    if (!is_own && !has(tag)) return {};
    const std::string& padded = (is_own ? header_.frames[frame] : header_.common).at(tag);
    return trimmed(padded.c_str());
  }

  int count(uint32_t tag, int fallback = 0) const {
    if (!has(tag) || header_.common.at(tag).size() < 2) return fallback;
    uint16_t value = 0;
    std::memcpy(&value, header_.common.at(tag).data(), sizeof(value));
    return value;
  }

  /// None, or at least `least`.
  std::vector<double> numbers(uint32_t tag, size_t least, int64_t frame = 0) const {
    const std::vector<double> values = dicom_numbers(text(tag, frame));
    if (values.empty() || (values.size() >= least && std::isfinite(std::reduce(values.begin(), values.end()))))
      return values;
    throw InputError("{}: the element ({:04X},{:04X}) is '{}', not {} number{}; export the file again", path_.string(),
                     tag >> 16, tag & 0xFFFF, excerpt(text(tag, frame)), least, least == 1 ? "" : "s");
  }

  double number(uint32_t tag, double fallback, int64_t frame = 0) const {
    const std::vector<double> values = numbers(tag, 1, frame);
    return values.empty() ? fallback : values.front();
  }

 private:
  Path path_;
  DicomHeader header_;
};

PixelType pixel_type(const Path& path, const DicomFile& file) {
  const int bits = file.count(tag::bits);
  if ((bits != 1 && bits != 8 && bits != 16 && bits != 32) || file.text(tag::photometric) == "PALETTE COLOR" ||
      file.has(tag::modality_table)) {
    throw InputError("{} has pixels of {} bits{}; export it with plain values of 8, 16 or 32 bits", path.string(), bits,
                     bits % 8 == 0 && bits > 0 ? " that index a table of colours or values" : "");
  }
  // Programs disagree on the order of their halves.
  if (bits == 32 && file.header().is_big_endian)
    throw InputError("{} has big-endian pixels of 32 bits; export it as little-endian", path.string());
  return static_cast<PixelType>(2 * (bits / 16) + (file.count(tag::is_signed) == 0 ? 0 : 1));
}

/// Between rows and between columns. A projection's Pixel Spacing may be scaled to the patient, so the detector's own
/// comes first. A slice may record the detector's too, which says nothing of its voxels.
std::vector<double> pixel_spacing_of(const DicomFile& file, int64_t frame) {
  constexpr std::array tomographic{"CT", "MR", "PT", "NM", "RTDOSE"};
  const bool is_slice =
      std::ranges::count(tomographic, file.text(tag::modality)) > 0 || !file.text(tag::position, frame).empty();
  for (const uint32_t spacing : {is_slice ? tag::pixel_spacing : tag::imager_spacing, tag::imager_spacing,
                                 tag::plane_spacing, tag::pixel_spacing, tag::scanned_spacing}) {
    const std::vector<double> values = file.numbers(spacing, 1, frame);
    if (!values.empty() && values.front() > 0 && values.back() > 0) return {values.front(), values.back()};
  }
  return {};
}

Grid grid_of_frame(const DicomFile& file, int64_t frame) {
  Grid grid{.size = {file.count(tag::columns), file.count(tag::rows), 1}};
  if (const std::vector<double> spacing = pixel_spacing_of(file, frame); !spacing.empty())
    grid.spacing = {spacing[1], spacing[0], 1};
  if (const std::vector<double> at = file.numbers(tag::position, 3, frame); !at.empty())
    grid.origin = {at[0], at[1], at[2]};
  if (const std::vector<double> axes = file.numbers(tag::orientation, 6, frame); !axes.empty()) {
    const Vec3 across{axes[0], axes[1], axes[2]}, down{axes[3], axes[4], axes[5]}, normal = cross(across, down);
    if (norm(normal) > 0.5) grid.direction = transposed({{across, down, 1 / norm(normal) * normal}});
  }
  return grid;
}

/// Where each frame's first pixel lies; none if the file does not say.
std::vector<Vec3> frame_positions(const DicomFile& file, StoredImage& image) {
  const Grid& first = image.grid;
  std::vector<Vec3> positions;
  if (const std::vector<double> offsets = file.numbers(tag::frame_offsets, first.size[2]); !offsets.empty()) {
    // They start from zero, or from the first frame's own height.
    for (int64_t frame = 0; frame < first.size[2]; ++frame)
      positions.push_back(first.origin + (offsets[frame] - offsets[0]) * first.direction.column(2));
    return positions;
  }
  const std::vector<DicomElements>& frames = file.header().frames;
  if (std::ssize(frames) != first.size[2] || !frames.front().contains(tag::position)) return {};
  for (int64_t frame = 0; frame < first.size[2]; ++frame) {
    const Grid own = grid_of_frame(file, frame);
    if (norm(own.step(0) - first.step(0)) + norm(own.step(1) - first.step(1)) > 1e-3 * first.spacing.x) {
      image.misplacement = "its frames differ in orientation or pixel size. Export one stack of frames";
      return {};
    }
    positions.push_back(own.origin);
  }
  return positions;
}

/// Sets the third axis, and returns the stored frame of each plane.
std::vector<int64_t> stack_frames(const DicomFile& file, StoredImage& image) {
  Grid& grid = image.grid;
  std::vector<int64_t> stored(grid.size[2]);
  std::iota(stored.begin(), stored.end(), 0);
  const std::vector<Vec3> positions = grid.size[2] > 1 ? frame_positions(file, image) : std::vector<Vec3>();
  std::vector<int64_t> order = stored;
  Vec3 step = file.number(tag::slice_spacing, 0) * grid.direction.column(2);
  if (!positions.empty()) {
    const auto height = [&](int64_t frame) { return dot(grid.direction.column(2), positions[frame]); };
    if (!std::ranges::is_sorted(order, std::greater(), height)) std::ranges::stable_sort(order, {}, height);
    const PlaneStack stack = stack_of(order.size(), [&](size_t plane) { return positions[order[plane]]; });
    if (!stack.is_even || std::abs(dot(stack.step, grid.direction.column(2))) < 1e-3 * grid.spacing.x) {
      image.misplacement = fmt::format(
          "the positions of its frames are uneven: frames {} and {} are {:.4g} mm apart, against a mean of {:.4g}. "
          "Export it with one spacing and one frame at each position, or convert it to NIfTI",
          order[stack.oddest - 1] + 1, order[stack.oddest] + 1, stack.oddest_gap, norm(stack.step));
      return stored;
    }
    step = stack.step;
    grid.origin = positions[order.front()];
  }
  if (norm(step) == 0) {
    image.sized_axes = std::min(image.sized_axes, 2);
    return order;
  }
  grid.spacing.z = norm(step);
  for (int row = 0; grid.size[2] > 1 && row < 3; ++row) grid.direction.rows[row].z = step[row] / norm(step);
  return order;
}

/// Keeps the stored bits of each pixel, since the others may hold anything, and extends their sign.
template <typename Pixel>
void clean(std::span<char> pixels, int stored_bits, bool inverts) {
  const int spare = std::clamp<int>(8 * sizeof(Pixel) - stored_bits, 0, 8 * sizeof(Pixel) - 1);
  for (size_t at = 0; at < pixels.size(); at += sizeof(Pixel)) {
    Pixel value{};
    std::memcpy(&value, &pixels[at], sizeof(value));
    value = static_cast<Pixel>(static_cast<Pixel>((inverts ? ~value : value) << spare) >> spare);
    std::memcpy(&pixels[at], &value, sizeof(value));
  }
}

/// A segmentation packs eight pixels into a byte. They become 0 and 255, as in ITK.
std::vector<char> unpacked_bits(const std::vector<char>& packed, int64_t count) {
  std::vector<char> pixels(std::min(count, 8 * std::ssize(packed)));
  for (size_t at = 0; at < pixels.size(); ++at) pixels[at] = static_cast<char>(-(packed[at / 8] >> at % 8 & 1));
  return pixels;
}

StoredImage frames_of(const Path& path, const DicomFile& file) {
  StoredImage image{.path = path, .data_file = path};
  image.grid = grid_of_frame(file, 0);
  image.grid.size[2] = std::llround(std::clamp(file.number(tag::frames, 1), 1.0, 1e12));
  check_grid(image.grid, path.string());
  image.type = pixel_type(path, file);
  image.components = file.count(tag::samples, 1);
  image.series = file.text(tag::series);
  image.series_number = file.text(tag::series_number);
  image.series_description = file.text(tag::series_description);
  image.is_localizer = file.text(tag::image_type).find("LOCALIZER") != std::string_view::npos;
  image.corrects_first_release = true;
  if (pixel_spacing_of(file, 0).empty()) image.sized_axes = 0;
  const std::vector<int64_t> order = stack_frames(file, image);
  if (file.text(tag::image_type).find("MOSAIC") != std::string_view::npos)
    image.misplacement = "it is a mosaic of slices. Convert it with dcm2niix";

  image.rescales.clear();
  const double dose_scaling = file.number(tag::dose_scaling, 1);
  for (const int64_t frame : order) {
    const double slope = file.number(tag::slope, 1, frame);
    image.rescales.push_back({dose_scaling * (slope == 0 ? 1 : slope), file.number(tag::intercept, 0, frame)});
  }

  const int bytes = bytes_of(image.type), stored_bits = file.count(tag::stored_bits, 8 * bytes);
  // MONOCHROME1 shows low values as white. Where no rescale gives them a meaning, they are turned round, as in RTK.
  const bool inverts = file.text(tag::photometric) == "MONOCHROME1" && !image.is_rescaled();
  const int64_t plane_bytes = image.plane_bytes();
  if (file.header().plain_bytes >= image.planes() * plane_bytes && stored_bits == 8 * bytes && image.components == 1 &&
      !inverts) {
    for (const int64_t frame : order) image.offsets.push_back(file.header().plain_offset + frame * plane_bytes);
    return image;
  }
  constexpr std::array cleaners{clean<uint8_t>, clean<int8_t>,   clean<uint16_t>,
                                clean<int16_t>, clean<uint32_t>, clean<int32_t>};
  const auto cleaner = cleaners[static_cast<int>(image.type)];
  const bool is_binary = file.count(tag::bits) == 1;
  image.decode = [=](const ByteSink& sink) {
    std::vector<char> pixels;
    read_guarded(path, [&] { pixels = dicom().read_pixels(path.string()); });
    if (is_binary) pixels = unpacked_bits(pixels, std::ssize(order) * plane_bytes);
    if (std::ssize(pixels) != std::ssize(order) * plane_bytes)
      throw InputError("{} is damaged, or compressed in a way that twinvox does not read; export it again",
                       path.string());
    if (!is_binary) cleaner(pixels, stored_bits, inverts);
    for (const int64_t frame : order) sink(std::as_bytes(std::span(pixels).subspan(frame * plane_bytes, plane_bytes)));
  };
  return image;
}

}  // namespace

std::vector<double> dicom_numbers(std::string_view text) {
  std::vector<double> values;
  // Some programs write a decimal comma, which can mean nothing else here.
  std::string list(text);
  std::ranges::replace(list, ',', '.');
  for (const std::string_view word : words(list, "\\ ")) values.push_back(parse_number(word).value_or(NAN));
  return values;
}

StoredImage inspect_dicom(const Path& path) {
  const DicomFile file(path);
  StoredImage image = frames_of(path, file);
  image.frame_of_reference = file.text(tag::frame_of_reference);
  if (file.text(tag::modality) != "RTDOSE") return image;
  image.dose_units = file.has(tag::dose_units) ? file.text(tag::dose_units) : "unstated units";
  const std::vector<double> offsets = file.numbers(tag::frame_offsets, image.grid.size[2]);
  return image.misplacement.empty() || offsets.empty() ? image : evenly_spaced(image, offsets);
}

}  // namespace twinvox
