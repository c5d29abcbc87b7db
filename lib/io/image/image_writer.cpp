#include "io/image/image_writer.h"

#include <map>

#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"
#include "io/file/checksum.h"
#include "io/file/gzip_copy.h"
#include "io/image/dicom_output.h"
#include "io/image/headers.h"
#include "io/image/image_stack.h"
#include "io/image/rounding.h"
#include "operation/sink.h"

namespace twinvox {

ImageWriter::ImageWriter(const Path& path, const Grid& grid, const Storage& storage, Meaning meaning)
    : path_(path),
      pixel_file_(path),
      grid_(grid),
      storage_(storage),
      meaning_(std::move(meaning)),
      slices_(SlicePattern::in(path)) {
  choose_format();
  meaning_.is_for_imagej |= slices_ || meaning_.rescale;
  if (is_packed_) pixel_file_ += ".pixels";
  if (is_detached_) {
    const std::string name = pixel_file_.replace_extension(".raw").filename().string();
    if (name.find_first_of("%\r\n") != std::string::npos || name.starts_with("LIST") || name.starts_with(' ')) {
      throw InputError("a header cannot refer to a file named '{}'; rename the output, or write .mha or .nrrd",
                       excerpt(name));
    }
  }
  const auto [header, trailer] = wrapping_of(0);
  pixel_offset_ = is_detached_ ? 0 : std::ssize(header);
  pixel_bytes_ = bytes_of(storage.type) * storage.frames * grid.samples() / file_count();
  file_bytes_ = pixel_offset_ + pixel_bytes_ + std::ssize(trailer);
  for (int64_t file = 0; file < file_count(); ++file) shared_.emplace_back(pixel_file(file), file_bytes_, file_count());
}

void ImageWriter::choose_format() {
  using enum Format;
  static const std::map<std::string, Format> formats{
      {".mha", metaimage}, {".mhd", metaimage}, {".nrrd", nrrd}, {".nhdr", nrrd}, {".nii", nifti}, {".nii.gz", nifti},
      {".tif", tiff},      {".tiff", tiff},     {".dcm", dicom}, {".h5", hdf5},   {".hdf5", hdf5}};
  const std::string name = lower_case(path_.filename().string());
  const auto found = std::ranges::find_if(formats, [&](const auto& format) { return name.ends_with(format.first); });
  if (found == formats.end()) {
    throw InputError(
        "cannot tell the format of {}; end its name with .mha, .mhd, .nrrd, .nhdr, .nii, .nii.gz, .tif or .h5",
        path_.string());
  }
  format_ = found->second;
  is_detached_ = name.ends_with(".mhd") || name.ends_with(".nhdr");
  is_packed_ = name.ends_with(".gz");
  if (storage_.holds_vectors && format_ != nifti && format_ != metaimage && format_ != nrrd)
    throw InputError("{} cannot hold a displacement field; name it .nii, .nii.gz, .mha or .nrrd", path_.string());
  if (format_ == tiff && (storage_.frames > 1 || (storage_.type != PixelType::float32 && !meaning_.rescale))) {
    throw InputError("{} would be a TIFF, which twinvox writes only as one float32 volume; name it .nii, .mha or .nrrd",
                     path_.string());
  }
  if (format_ == hdf5 && (storage_.frames > 1 || storage_.type == PixelType::float64))
    throw InputError("{} would be HDF5, which twinvox writes only as one volume; name it .nii, .mha or .nrrd",
                     path_.string());
  if (format_ == dicom && !meaning_.dicom) {
    throw InputError("{} would be DICOM, which twinvox writes only for a reconstruction; name it .nii, .mha or .nrrd",
                     path_.string());
  }
  if (format_ == dicom && !slices_)
    throw InputError("DICOM has a file a slice, so {} needs a number, as in ct/%04d.dcm", path_.string());
}

Wrapping ImageWriter::wrapping_of(int64_t file) const {
  const std::string data_file = is_detached_ ? pixel_file_.filename().string() : "";
  const Grid part = slices_ ? part_of(grid_, planes_of(grid_.size, {file, file + 1})) : grid_;
  if (format_ == Format::metaimage) return {metaimage_header(grid_, storage_, meaning_, data_file)};
  if (format_ == Format::nrrd) return {nrrd_header(grid_, storage_, meaning_, data_file)};
  if (format_ == Format::nifti) return {nifti_header(grid_, storage_, meaning_.rescale.value_or(Rescale()))};
  if (format_ == Format::dicom) return {meaning_.dicom->header(part, file, storage_.type, meaning_)};
  if (format_ == Format::hdf5) return hdf5_wrapping(grid_, storage_, meaning_);
  return tiff_wrapping(part, storage_.type, meaning_);
}

template <typename Visit>
void ImageWriter::each_stretch(Range samples, const Visit& visit) const {
  const int64_t begin = bytes_of(storage_.type) * samples.begin, end = bytes_of(storage_.type) * samples.end;
  for (int64_t at = begin; at < end;) {
    const int64_t start = at % pixel_bytes_, count = std::min(end - at, pixel_bytes_ - start);
    visit(at / pixel_bytes_, Range{pixel_offset_ + start, pixel_offset_ + start + count}, at - begin);
    at += count;
  }
}

std::vector<Path> ImageWriter::files() const {
  return is_detached_ ? std::vector{path_, pixel_file_} : std::vector{path_};
}

DiskNeed ImageWriter::disk() const {
  DiskNeed need = DiskNeed::exactly(file_count() * file_bytes_);
  if (is_packed_) need += DiskNeed::up_to(file_bytes_);
  return need;
}

bool ImageWriter::is_reserved() const { return std::ranges::all_of(shared_, &SharedFile::has_its_size); }

bool ImageWriter::create() const {
  if (slices_) std::filesystem::create_directory(path_);
  parallel_for(file_count(), [&](int64_t file) { File::open_to_write(pixel_file(file)).resize(file_bytes_); });
  return File::open_to_write(pixel_file(0)).is_in_memory() && MappedFile::notices_full_disk();
}

void ImageWriter::allocate() const {
  parallel_for(file_count(), [&](int64_t file) { File::open_to_write(pixel_file(file)).allocate(0, file_bytes_); });
}

int64_t ImageWriter::write(const Box& box, int64_t offset, std::span<const float> samples) const {
  if (!meaning_.rescale) require_no_overflow(samples, path_.filename());
  constexpr int64_t most_rounded = mebibyte / 2;
  int64_t clipped = 0;
  for (const Run& run : runs_of(grid_.size, box, {offset, offset + std::ssize(samples)})) {
    const std::span<const float> values = samples.subspan(run.in_box - offset, run.count);
    if (!meaning_.rescale) write_stored(run.in_grid, std::as_bytes(values));
    for (int64_t done = 0; meaning_.rescale && done < run.count; done += most_rounded) {
      thread_local std::vector<std::byte> stored(2 * most_rounded);
      const int64_t count = std::min(most_rounded, run.count - done);
      clipped += round_values(values.subspan(done, count), *meaning_.rescale, storage_.type, stored.data());
      write_stored(run.in_grid + done, std::span(stored).first(count * bytes_of(storage_.type)));
    }
  }
  if (clipped > 0) require_no_overflow(samples, path_.filename());
  return clipped;
}

void ImageWriter::write_stored(int64_t offset, std::span<const std::byte> samples) const {
  each_stretch({offset, offset + std::ssize(samples) / bytes_of(storage_.type)},
               [&](int64_t file, Range bytes, int64_t before) {
                 shared_[file].write(bytes.begin, samples.subspan(before, bytes.size()));
               });
}

void ImageWriter::read_run(int64_t offset, std::span<float> samples) const {
  const int64_t width = bytes_of(storage_.type);
  each_stretch({offset, offset + std::ssize(samples)}, [&](int64_t file, Range bytes, int64_t before) {
    read_all_pixels({.grid = {.size = {bytes.size() / width, 1, 1}},
                     .type = storage_.type,
                     .rescales = {meaning_.rescale.value_or(Rescale())},
                     .data_file = pixel_file(file),
                     .offsets = {bytes.begin}},
                    samples.subspan(before / width, bytes.size() / width));
  });
}

std::vector<float> ImageWriter::read(std::span<const int64_t> offsets) const {
  std::vector<float> samples(offsets.size());
  const std::vector<Range> parts = split({0, std::ssize(offsets)}, 16384);
  parallel_for(std::ssize(parts), [&](int64_t part) {
    std::array<float, 1024> nearby{};
    Range loaded;
    for (int64_t at = parts[part].begin; at < parts[part].end; ++at) {
      if (!loaded.contains(offsets[at])) {
        loaded = {offsets[at], std::min(offsets[at] + std::ssize(nearby), grid_.samples())};
        read_run(loaded.begin, std::span(nearby).first(loaded.size()));
      }
      samples[at] = nearby[offsets[at] - loaded.begin];
    }
  });
  return samples;
}

uint32_t ImageWriter::checksum(const Box& box, uint32_t so_far) const {
  std::map<int64_t, std::vector<Range>> stretches;
  for (const Run& run : runs_of(grid_.size, box, {0, samples_in(box)})) {
    each_stretch({run.in_grid, run.in_grid + run.count},
                 [&](int64_t file, Range bytes, int64_t /*before*/) { stretches[file].push_back(bytes); });
  }
  for (const auto& [file, bytes] : stretches) so_far = checksum_of(pixel_file(file), bytes, so_far);
  return so_far;
}

std::unique_ptr<GzipCopy> ImageWriter::start_packing() const {
  return is_packed_ ? std::make_unique<GzipCopy>(pixel_file_, wrapping_of(0).header, path_) : nullptr;
}

void ImageWriter::finish(GzipCopy* started) const {
  if (is_packed_) return started != nullptr ? started->finish() : start_packing()->finish();
  parallel_for(file_count(), [&](int64_t index) {
    const auto [header, trailer] = wrapping_of(index);
    if (!is_detached_ && std::ssize(header) != pixel_offset_)
      throw std::logic_error("the headers of " + path_.filename().string() + " differ in length");
    const File file = File::open_to_write(is_detached_ ? path_ : pixel_file(index));
    file.write(0, std::as_bytes(std::span(header)));
    file.write(pixel_offset_ + pixel_bytes_, std::as_bytes(std::span(trailer)));
  });
}

}  // namespace twinvox
