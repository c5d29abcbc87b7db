#pragma once

#include <memory>
#include <optional>

#include "dwi/acquisition/series.h"
#include "io/image/stored_image.h"

namespace twinvox {

/// Without .nii, .hdr or .img, compressed or not. Other dots belong to the name.
std::string without_image_extension(const std::string& name);

/// Whether there is a NIfTI image of this name, which lacks its extension.
bool is_image_there(const std::string& base);

inline constexpr int displacement_intent = 2006, cubic_coefficients_intent = 2016, field_intent = 2018;

/// The geometry and the other fields that outputs take over.
class FslHeader {
 public:
  /// Of a new image that is stored as it lies in memory.
  explicit FslHeader(const CentredGrid& grid);
  explicit FslHeader(const StoredImage& image);

  /// Of topup's spline coefficients, which lie `knot_voxels` apart in an image of `described`.
  static FslHeader of_coefficients(Int3 knots, Int3 knot_voxels, const CentredGrid& described);

  /// For this image on another grid, in the coordinates that `frame` has.
  FslHeader on_grid(const Grid& grid, const FslHeader& frame) const;
  /// For an image of another meaning on the same grid: with this intent, and no display range.
  FslHeader with_intent(int code, std::string_view name = "") const;
  FslHeader with_pixels(PixelType type) const;

  const CentredGrid& grid() const { return grid_; }
  /// What outputs store: float32, unless with_pixels() chose uint8, int16, int32 or float64.
  PixelType pixels() const { return pixels_; }
  /// Whether the first axis of the file runs against that of FSL's frame.
  bool is_reversed() const { return is_reversed_; }
  /// Whether the file says where in the scanner the image lies.
  bool is_placed() const;
  /// The axis across the slices, if the file says.
  std::optional<int> slice_axis() const;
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

class FslImage final : public SeriesSource {
 public:
  /// Reads the header. The name may lack its extension.
  explicit FslImage(const std::string& name);

  std::vector<Path> files() const;
  const FslHeader& header() const { return header_; }
  /// A value that is not finite is an InputError.
  void read(std::span<float> samples) const override;

 private:
  explicit FslImage(const StoredImage& stored);
  FslImage(const StoredImage& stored, const FslHeader& header);

  StoredImage stored_;
  FslHeader header_;
};

}  // namespace twinvox
