#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "io/file/shared_file.h"
#include "io/file/slice_files.h"
#include "io/image/stored_image.h"

namespace twinvox {

class GzipCopy;
struct DicomOutput;

/// What a header says besides the grid and the type.
struct Meaning {
  std::optional<Rescale> rescale;  ///< If the pixels are real values that were rounded to integers.
  std::string unit;                ///< Of those values, such as "HU", if it is known.
  bool is_for_imagej = false;      ///< A TIFF then gives its scale in ImageJ's way.
  std::shared_ptr<const DicomOutput> dicom;
};

/// What a file holds before and after its pixels.
struct Wrapping {
  std::string header, trailer;
};

/// An image that any thread or process may write in parts. The extension sets the format. A path that is a
/// SlicePattern becomes a folder of that name.
class ImageWriter {
 public:
  /// Throws an InputError for an unknown extension, or an image that the format cannot hold. Touches no file.
  ImageWriter(const Path& path, const Grid& grid, const Storage& storage = {}, Meaning meaning = {});

  /// What the finished image consists of: its path, and that of its pixels if they are apart.
  std::vector<Path> files() const;

  /// Whether the components of a vector lie side by side.
  bool interleaves() const { return storage_.holds_vectors && format_ != Format::nifti; }

  /// With the plain copy from which a compressed file is made.
  DiskNeed disk() const;

  /// Whether the files for this image are made.
  bool is_reserved() const;
  /// Makes them, and claims their disk space. Keeps pixels that were written before.
  void reserve() const { create(), allocate(); }
  /// The two halves of that. create() returns whether writing may start before allocate() has ended.
  bool create() const;
  void allocate() const;

  /// Writes consecutive real samples of a box, starting `offset` samples into it. Planes run on through the frames.
  /// Returns how many an integer type had to clip.
  int64_t write(const Box& box, int64_t offset, std::span<const float> samples) const;
  /// Writes samples of any type, starting `offset` samples into the image.
  void write_stored(int64_t offset, std::span<const std::byte> samples) const;
  /// Reads real samples back.
  void read_run(int64_t offset, std::span<float> samples) const;
  std::vector<float> read(std::span<const int64_t> offsets) const;
  /// A checksum of the samples of a box. Planes run on through the frames.
  std::uint32_t checksum(const Box& box, std::uint32_t so_far = 0) const;

  /// What can compress the image while it is written; null if it is a plain one.
  std::unique_ptr<GzipCopy> start_packing() const;
  /// Completes the files once every sample is written.
  void finish(GzipCopy* started = nullptr) const;

 private:
  enum class Format { metaimage, nrrd, nifti, tiff, dicom, hdf5 };

  void choose_format();
  Wrapping wrapping_of(int64_t file) const;
  Path pixel_file(int64_t file) const { return slices_ ? path_ / slices_->name(file) : pixel_file_; }
  int64_t file_count() const { return slices_ ? grid_.size[2] : 1; }
  /// Calls visit(file, bytes in that file, bytes before them) for some consecutive samples.
  template <typename Visit>
  void each_stretch(Range samples, const Visit& visit) const;

  Path path_, pixel_file_;
  Grid grid_;
  Storage storage_;
  Meaning meaning_;
  Format format_ = Format::metaimage;
  std::optional<SlicePattern> slices_;
  bool is_detached_ = false, is_packed_ = false;
  int64_t pixel_offset_ = 0, pixel_bytes_ = 0, file_bytes_ = 0;  // Of each file.
  std::deque<SharedFile> shared_;
};

}  // namespace twinvox
