#pragma once

#include <optional>

#include "backend/backend.h"
#include "dwi/acquisition/acquisition.h"
#include "maths/centred_grid.h"

// The fit is in maths/tensor_step.h.

namespace twinvox {

/// Above this b-value, in s/mm², the signal of a brain is no longer that of a tensor.
inline constexpr double usual_tensor_b = 1500;

/// The volumes to fit, ascending: those up to `highest_b`. Without one, they are those up to usual_tensor_b, or else
/// the lowest shells that determine a tensor. Empty if they do not determine one.
std::vector<int64_t> tensor_volumes(const std::vector<Encoding>& scans, std::optional<double> highest_b = {});
/// Throws an InputError in that case. Messages call the series `name`.
std::vector<int64_t> require_tensor_volumes(const std::vector<Encoding>& scans, std::optional<double> highest_b,
                                            const std::string& name);
std::string describe_tensor_volumes(const std::vector<Encoding>& scans, std::span<const int64_t> volumes);
/// About `most` of them, if those still determine a tensor.
std::vector<int64_t> thinned(const std::vector<int64_t>& volumes, const std::vector<Encoding>& scans, int64_t most);

/// In mm²/s, along the axes of the gradients.
struct Tensor {
  std::array<float, 6> elements{};     ///< xx xy xz yy yz zz
  std::array<float, 3> eigenvalues{};  ///< From the largest down.
  Float3 direction;                    ///< Of the largest.

  float mean_diffusivity() const { return (eigenvalues[0] + eigenvalues[1] + eigenvalues[2]) / 3; }
  float anisotropy() const;
};

/// An image that is made of tensors.
struct TensorMap {
  const char* name;
  int volumes;
  /// `to_scanner` turns the axes of the gradients into the patient's.
  float (*value)(const Tensor& tensor, int volume, const Mat3& to_scanner);
  bool shows_direction = false;  ///< Which rounding decides where two eigenvalues are equal.
};
/// tensor, FA, MD, AD, RD, V1 and colour.
std::span<const TensorMap> tensor_maps();

struct TensorField {
  CentredGrid grid;
  std::vector<int64_t> voxels;  ///< Where the tensors lie, ascending.
  std::vector<Tensor> tensors;

  /// Zero at the other voxels.
  std::vector<float> image(const TensorMap& map, const Mat3& to_scanner) const;
  /// Noise can make an eigenvalue negative, and FA may then exceed 1. These say how often.
  int64_t negative() const;
  std::string summary() const;
};

/// Gathers the masked voxels of a series as its volumes pass, and then fits them.
class TensorFit {
 public:
  /// `volumes` come from tensor_volumes().
  TensorFit(const std::vector<Encoding>& scans, std::vector<int64_t> volumes, const CentredGrid& grid,
            std::span<const std::uint8_t> mask);

  /// The next whole volumes of the series.
  void add(std::span<const float> samples);
  TensorField solve(Backend& backend, const Limits& limits) const;

 private:
  std::vector<int64_t> volumes_, voxels_;
  CentredGrid grid_;
  std::vector<double> design_;
  double unit_b_;
  std::unique_ptr<float[]> signals_;
  int64_t passed_ = 0;
};

}  // namespace twinvox
