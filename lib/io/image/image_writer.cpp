#include "io/image/image_writer.h"

#include <fmt/format.h>

#include <utility>

#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"
#include "io/file/checksum.h"
#include "io/file/gzip.h"
#include "io/image/formats.h"
#include "operation/sink.h"

namespace twinvox {
namespace {

std::string joined(const Vec3& values, const char* separator) {
  // Adding zero turns −0 into 0.
  return fmt::format("{1}{0}{2}{0}{3}", separator, values.x + 0.0, values.y + 0.0, values.z + 0.0);
}

/// What a fourth axis adds to a header; nothing if there is none.
struct FourthAxis {
  explicit FourthAxis(const Storage& storage)
      : exists(storage.frames > 1), step(storage.frame_seconds > 0 ? storage.frame_seconds : 1) {}
  std::string operator()(const std::string& text) const { return exists ? text : ""; }

  bool exists;
  double step;
};

/// `data_file` is the name of a separate file of pixels, or empty if they follow the header.
std::string metaimage_header(const Grid& grid, const Storage& storage, const std::string& data_file) {
  constexpr std::array types{"UCHAR", "CHAR",       "USHORT",    "SHORT", "UINT",
                             "INT",   "ULONG_LONG", "LONG_LONG", "FLOAT", "DOUBLE"};
  const FourthAxis fourth(storage);
  const auto row = [&](const Vec3& values) { return joined(values, " ") + fourth(" 0"); };
  return fmt::format(
      "ObjectType = Image\nNDims = {}\nBinaryData = True\nBinaryDataByteOrderMSB = False\nCompressedData = False\n"
      "TransformMatrix = {} {} {}{}\nOffset = {}\nCenterOfRotation = {}\nElementSpacing = {}{}\nDimSize = {}{}\n"
      "ElementType = MET_{}\nElementDataFile = {}\n",
      fourth.exists ? 4 : 3, row(grid.direction.column(0)), row(grid.direction.column(1)),
      row(grid.direction.column(2)), fourth(" 0 0 0 1"), row(grid.origin), row({}), joined(grid.spacing, " "),
      fourth(fmt::format(" {}", fourth.step)), fmt::join(grid.size, " "), fourth(fmt::format(" {}", storage.frames)),
      types[static_cast<int>(storage.type)], data_file.empty() ? "LOCAL" : data_file);
}

std::string nrrd_header(const Grid& grid, const Storage& storage, const std::string& data_file) {
  const std::string type = storage.type == PixelType::float32   ? "float"
                           : storage.type == PixelType::float64 ? "double"
                                                                : name_of(storage.type);
  const FourthAxis fourth(storage);
  const auto vector = [](const Vec3& values) { return "(" + joined(values, ",") + ")"; };
  const std::string timing = storage.frame_seconds > 0
                                 ? fmt::format("spacings: nan nan nan {}\nunits: \"\" \"\" \"\" \"s\"\n", fourth.step)
                                 : "";
  return fmt::format(
      "NRRD0004\ntype: {}\ndimension: {}\nspace: left-posterior-superior\nsizes: {}{}\n"
      "space directions: {} {} {}{}\nkinds: domain domain domain{}\n{}endian: little\nencoding: raw\n"
      "space origin: {}\n{}\n",
      type, fourth.exists ? 4 : 3, fmt::join(grid.size, " "), fourth(fmt::format(" {}", storage.frames)),
      vector(grid.step(0)), vector(grid.step(1)), vector(grid.step(2)), fourth(" none"), fourth(" list"),
      fourth(timing), vector(grid.origin), data_file.empty() ? "" : "data file: " + data_file);
}

void write_gzip(const Path& path, const File& source) {
  const File target = File::open_to_write(path);
  target.reserve(0);
  GzipWriter gzip(target);
  for (const Range round : split({0, source.size()}, mebibyte * 2 * thread_count())) {
    std::vector<std::byte> plain(round.size());
    source.read(round.begin, plain);
    gzip.append(plain);
  }
}

}  // namespace

ImageWriter::ImageWriter(const Path& path, const Grid& grid, const Storage& storage)
    : path_(path), pixel_file_(path), grid_(grid), storage_(storage) {
  const std::string name = lower_case(path.filename().string());
  std::string detached_name;
  if (name.ends_with(".mhd") || name.ends_with(".nhdr")) {
    packing_ = Packing::detached;
    detached_name = pixel_file_.replace_extension(".raw").filename().string();
    if (detached_name.find_first_of("%\r\n") != std::string::npos || detached_name.starts_with("LIST") ||
        detached_name.starts_with(' ')) {
      throw InputError("a header cannot refer to a file named '{}'; rename the output, or write .mha or .nrrd",
                       excerpt(detached_name));
    }
  }
  if (name.ends_with(".mha") || name.ends_with(".mhd")) {
    header_ = metaimage_header(grid, storage, detached_name);
  } else if (name.ends_with(".nrrd") || name.ends_with(".nhdr")) {
    header_ = nrrd_header(grid, storage, detached_name);
  } else if (name.ends_with(".nii") || name.ends_with(".nii.gz")) {
    header_ = nifti_header(grid, storage);
    if (name.ends_with(".gz")) packing_ = Packing::gzip;
  } else if (name.ends_with(".tif") || name.ends_with(".tiff")) {
    if (storage.frames > 1 || storage.type != PixelType::float32)
      throw InputError(
          "{} would be a TIFF, which twinvox writes only as one float32 volume; name it .nii, .mha or .nrrd",
          path.string());
    packing_ = Packing::tiff;
  } else {
    throw InputError("cannot tell the format of {}; end its name with .mha, .mhd, .nrrd, .nhdr, .nii, .nii.gz or .tif",
                     path.string());
  }
  if (packing_ == Packing::gzip || packing_ == Packing::tiff) pixel_file_ += ".pixels";
}

std::vector<Path> ImageWriter::files() const {
  return packing_ == Packing::detached ? std::vector{path_, pixel_file_} : std::vector{path_};
}

DiskNeed ImageWriter::disk() const {
  DiskNeed need = DiskNeed::exactly(packing_ == Packing::tiff ? 2 * bytes() : bytes());
  if (packing_ == Packing::gzip) need += DiskNeed::up_to(bytes());
  return need;
}

bool ImageWriter::is_reserved() const {
  std::error_code missing;
  return std::cmp_equal(std::filesystem::file_size(pixel_file_, missing), bytes());
}

void ImageWriter::reserve() const { File::open_to_write(pixel_file_).reserve(bytes()); }

void ImageWriter::write(const Box& box, int64_t offset, std::span<const float> samples) const {
  require_no_overflow(samples, path_.filename());
  for (const Run& run : runs_of(grid_.size, box, {offset, offset + std::ssize(samples)}))
    write_stored(run.in_grid, std::as_bytes(samples.subspan(run.in_box - offset, run.count)));
}

void ImageWriter::write_stored(int64_t offset, std::span<const std::byte> samples) const {
  std::call_once(opening_, [&] {
    if (!is_reserved()) throw std::runtime_error(pixel_file_.string() + " was removed or changed during the run");
    if (file_.emplace(File::open_to_write(pixel_file_)).is_in_memory()) mapping_.emplace(file_->descriptor(), bytes());
  });
  constexpr size_t worth_mapping = 65536;
  const int64_t at = pixel_offset() + bytes_of(storage_.type) * offset;
  mapping_ && mapping_->exists() && samples.size() >= worth_mapping ? mapping_->write(at, samples)
                                                                    : file_->write(at, samples);
}

std::vector<float> ImageWriter::read(std::span<const int64_t> offsets) const {
  const File file = File::open_to_read(pixel_file_);
  std::vector<float> samples(offsets.size());
  std::array<float, 1024> nearby{};
  Range loaded;
  for (size_t at = 0; at < offsets.size(); ++at) {
    if (offsets[at] < loaded.begin || offsets[at] >= loaded.end) {
      loaded = {offsets[at], std::min(offsets[at] + std::ssize(nearby), grid_.samples())};
      file.read(pixel_offset() + 4 * loaded.begin, std::as_writable_bytes(std::span(nearby).first(loaded.size())));
    }
    samples[at] = nearby[offsets[at] - loaded.begin];
  }
  return samples;
}

uint32_t ImageWriter::checksum(const Box& box, uint32_t so_far) const {
  const int64_t sample_bytes = bytes_of(storage_.type);
  std::vector<Range> stretches;
  for (const Run& run : runs_of(grid_.size, box, {0, samples_in(box)})) {
    const int64_t start = pixel_offset() + sample_bytes * run.in_grid;
    stretches.push_back({start, start + sample_bytes * run.count});
  }
  return checksum_of(pixel_file_, stretches, so_far);
}

void ImageWriter::finish() const {
  File::open_to_write(packing_ == Packing::detached ? path_ : pixel_file_).write(0, std::as_bytes(std::span(header_)));
  if (packing_ == Packing::gzip) write_gzip(path_, File::open_to_read(pixel_file_));
  if (packing_ == Packing::tiff) write_tiff(path_, grid_, File::open_to_read(pixel_file_));
}

}  // namespace twinvox
