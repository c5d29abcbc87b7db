#pragma once

#include <optional>
#include <utility>

#include "io/file/gzip.h"
#include "io/fsl/fsl_image.h"
#include "io/job/job.h"

namespace twinvox {

/// One of the values of FSLOUTPUTTYPE.
struct OutputType {
  bool is_pair = false, is_compressed = true, is_version_2 = false;

  /// The header's file, and that of the pixels if they are apart.
  std::vector<Path> files(const std::string& base) const;
  DiskNeed disk_for(int64_t samples, PixelType type = PixelType::float32) const {
    return (is_compressed ? DiskNeed::up_to : DiskNeed::exactly)(samples * bytes_of(type));
  }
};

/// NIFTI_GZ if the variable is unset or empty.
OutputType output_type_from_environment();

/// Writes volumes in order, in the type of the header.
class FslWriter {
 public:
  /// `base` has no extension.
  FslWriter(const std::string& base, OutputType type, const FslHeader& header, int64_t volumes);
  FslWriter(const FslWriter&) = delete;
  FslWriter& operator=(const FslWriter&) = delete;

  /// Whole volumes, which it may reorder. A value that is not finite is an error.
  void append(std::span<float> samples);
  /// How many values so far lay beyond the range of an integer type.
  int64_t clipped() const { return clipped_; }

 private:
  template <typename Pixel>
  void write_as(std::span<const float> samples);
  void write(std::span<const std::byte> bytes);

  FslHeader header_;
  Path path_;
  std::optional<File> file_;
  std::optional<GzipWriter> gzip_;
  int64_t written_ = 0, clipped_ = 0;
};

/// How far the backends may differ in the steps around the correction. Rounding decides between two shifts of a line
/// that ring equally little, and these may give different values.
inline constexpr Tolerance rounding_tolerance{.relative_l2 = 1e-5}, denoising_tolerance{.relative_l2 = 1e-4},
    ringing_tolerance{.relative_l2 = 1e-3};

/// `verify` compares a fitted field by the displacements of some voxels, in mm.
inline constexpr const char* displacements_stand_in = "displacements.txt";
inline constexpr Tolerance displacement_tolerance{.rms = 0.01};

/// Declares an image's files. `verify` reads a pair through its header, so only that gets the tolerance.
inline void add_image_outputs(std::vector<Output>& outputs, OutputType type, const std::string& base,
                              std::optional<Tolerance> tolerance = std::nullopt, std::string stand_in = {}) {
  for (const Path& path : type.files(base)) {
    outputs.push_back({path, std::exchange(tolerance, std::nullopt), std::exchange(stand_in, {})});
  }
}

}  // namespace twinvox
