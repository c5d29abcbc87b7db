#pragma once

#include <twinvox/run.h>

#include <array>
#include <span>

// What goes into a computation, and where its result goes.

namespace twinvox::v1 {

/// Where the samples of an array sit. The first axis is the fastest in memory.
struct Grid {
  std::array<std::int64_t, 3> size{1, 1, 1};
  std::array<double, 3> spacing{1, 1, 1};
  std::array<double, 3> origin{};                              ///< The centre of the first sample.
  std::array<double, 9> direction{1, 0, 0, 0, 1, 0, 0, 0, 1};  ///< Row by row; each column is an axis.
};

/// A grid whose middle lies at zero.
TWINVOX_EXPORT Grid centred_grid(const std::array<std::int64_t, 3>& size, const std::array<double, 3>& spacing);

enum class SampleType { float32, float64, uint8, int8, uint16, int16, uint32, int32, uint64, int64 };

/// One or more volumes on a grid. Unless it is a result, it refers to your memory, which must last as long as it is
/// used.
class TWINVOX_EXPORT Image {
 public:
  /// Fills whole rows of a plane, from `first_row` on. Planes run on through the volumes. Several threads call it at
  /// once.
  using Reader = std::function<void(std::int64_t plane, std::int64_t first_row, std::span<float> rows)>;

  /// No image: it has no volumes.
  Image() = default;
  /// The volumes follow each other.
  Image(const Grid& grid, std::span<const float> samples);
  /// Any array on the host. The strides count elements, along the grid's three axes and then from volume to volume.
  Image(const Grid& grid, std::int64_t volumes, const void* first, SampleType type,
        const std::array<std::int64_t, 4>& strides);
  /// Samples that are not in memory. `stored` is the type that they had before they became floats.
  Image(const Grid& grid, std::int64_t volumes, Reader read, SampleType stored = SampleType::float32);
  /// In the memory of a card. A call that gets one runs on that card, and does not fall back to the CPU.
  static Image on_gpu(const Grid& grid, std::span<const float> samples, int device);

  /// A copy that messages call by this name.
  [[nodiscard]] Image named(const std::string& name) const;

  Grid grid() const;
  std::int64_t volumes() const;
  /// Empty unless they are consecutive floats on the host, as those of a result are.
  std::span<const float> samples() const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// Room for a result. It may not overlap an input, and after an exception it may be partly written.
class TWINVOX_EXPORT Output {
 public:
  /// Takes a box of samples: its first index along the three axes and its volume, and its size. One thread calls it at
  /// a time, with the boxes in any order.
  using Writer = std::function<void(const std::array<std::int64_t, 4>& first, const std::array<std::int64_t, 3>& size,
                                    std::span<const float> samples)>;

  /// For a result that is not wanted.
  Output() = default;
  explicit Output(std::span<float> samples);
  /// For the nearest neighbours of an image of integers, which floats could not all hold. Those of uint32 keep their
  /// bits.
  explicit Output(std::span<std::int32_t> labels);
  explicit Output(Writer write);
  static Output on_gpu(std::span<float> samples, int device);

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// The program's options, under their long names without the dashes, as in Options().with("hann",
/// 0.8).with("fov-mask"). A call refuses those that it does not take. Each function returns a changed copy.
class TWINVOX_EXPORT Options {
 public:
  /// A switch.
  [[nodiscard]] Options with(const std::string& name) const;
  [[nodiscard]] Options with(const std::string& name, double number) const;
  /// As on the command line, so a list is "2,2,1".
  [[nodiscard]] Options with(const std::string& name, const std::string& text) const;
  /// In place of a file.
  [[nodiscard]] Options with(const std::string& name, const Image& image) const;

  /// The name, the form of the value (empty for a switch) and the meaning of each option of "orbit", "reading",
  /// "corrections", "fdk", "sart", "cg", "mbir", "topup", "applytopup", "eddy", "dwi", "denoise", "degibbs",
  /// "biasfield", "tensor", "fieldmap", "register" or "resample".
  static std::vector<std::array<std::string, 3>> help(const std::string& kind);

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

}  // namespace twinvox::v1
