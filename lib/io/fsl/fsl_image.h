#pragma once

#include <memory>

#include "dwi/acquisition/pose.h"
#include "io/image/stored_image.h"
#include "maths/centred_grid.h"

// NIfTI images as FSL names and orients them. In memory the first axis is reversed if the file's transform has a
// positive determinant: gradients, phase encoding and movements are all given in that frame.

namespace twinvox {

/// Without .nii, .hdr or .img, compressed or not. Other dots belong to the name.
std::string without_image_extension(const std::string& name);

inline constexpr int displacement_intent = 2006, cubic_coefficients_intent = 2016, field_intent = 2018;

/// The geometry and the other fields that outputs take over.
class FslHeader {
 public:
  /// Of a new image that is stored as it lies in memory.
  explicit FslHeader(const CentredGrid& grid);
  explicit FslHeader(const StoredImage& image);

  /// Of topup's spline coefficients, which lie `knot_voxels` apart in an image of `described`.
  static FslHeader of_coefficients(Int3 knots, Int3 knot_voxels, const CentredGrid& described);

  /// For an image of another meaning on the same grid: with this intent, and no display range.
  FslHeader with_intent(int code, std::string_view name = "") const;
  FslHeader with_pixels(PixelType type) const;

  const CentredGrid& grid() const { return grid_; }
  /// What outputs store: float32, unless with_pixels() chose uint8, int16, int32 or float64.
  PixelType pixels() const { return pixels_; }
  /// Turns whole volumes from the order of the file to that of memory, or back.
  void reorient(std::span<float> samples) const;
  bool is_reversed() const { return is_reversed_; }
  /// Whether the file says where in the scanner the image lies.
  bool is_placed() const;
  int intent() const;
  std::string intent_name() const;
  /// What topup keeps in the header of its coefficients: the size and the voxels of the image that they describe.
  CentredGrid described_grid() const;
  /// The header's own voxel size, which for those coefficients is the spacing of the knots.
  Float3 stated_spacing() const;
  /// The same in millimetres. A registration that changes only the header scales the sform, and not this.
  Vec3 stated_millimetres() const;

  /// All that precedes the volumes.
  std::string encoded(int64_t volumes, bool is_pair, bool is_version_2) const;

 private:
  struct Fields;
  std::shared_ptr<Fields> fields_;
  CentredGrid grid_;
  bool is_reversed_ = false;
  PixelType pixels_ = PixelType::float32;
};

class FslImage {
 public:
  /// Reads the header. The name may lack its extension.
  explicit FslImage(const std::string& name);

  std::string name() const { return stored_.path.string(); }
  std::vector<Path> files() const;
  const FslHeader& header() const { return header_; }
  const CentredGrid& grid() const { return header_.grid(); }
  int64_t volumes() const { return stored_.frames; }

  bool has_grid_of(const FslImage& other) const;
  /// Throws an InputError that shows both grids unless they are the same.
  void require_grid_of(const FslImage& other, const std::string& remedy = "Resample it to that grid") const;
  /// By the headers, from each position of this image's lattice to the same place in the other's. Throws an InputError
  /// if the grids differ and a header does not say where its image lies.
  Pose pose_to(const FslImage& other) const;

  /// Every volume, in the order of the file. A value that is not finite is an InputError.
  void read(std::span<float> samples) const;
  /// As read(), for an image of one volume.
  std::vector<float> read_volume() const;

 private:
  StoredImage stored_;
  FslHeader header_;
};

}  // namespace twinvox
