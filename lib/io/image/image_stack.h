#pragma once

#include "io/image/stored_image.h"

namespace twinvox {

/// Reads the first channel of every plane straight into memory.
void read_all_pixels(const StoredImage& image, std::span<float> values);

/// One image file, or several of one size and type, as a stack of planes that threads read in bands of rows.
class ImageStack {
 public:
  explicit ImageStack(std::vector<StoredImage> images);

  /// The first file's grid, whose third size counts the planes of all files and frames.
  const Grid& grid() const { return grid_; }
  const std::vector<StoredImage>& images() const { return images_; }
  std::vector<Path> files() const;
  const StoredImage& image_of(int64_t plane) const { return images_[index_of(plane)]; }
  bool is_rescaled() const { return std::ranges::any_of(images_, &StoredImage::is_rescaled); }

  /// Decodes compressed files, once, into a scratch file. Memory stays bounded, however often a plane is read.
  void unpack(const Path& scratch);
  int64_t unpacked_bytes() const;
  /// Reads from a scratch file that unpack() has filled, perhaps in another process.
  void use_unpacked(const Path& scratch) { unpacked_ = scratch; }

  /// Reads one channel, as float or double, or uint16 as it is. The rows may run on into later planes.
  template <typename Value>
  void read(int64_t plane, Range rows, std::span<Value> values, int component = 0) const;

  /// The memory that one call of read() takes for itself, at most.
  static constexpr int64_t scratch_bytes = 1 << 20;

 private:
  size_t index_of(int64_t plane) const;
  Path cache_of(size_t index) const;

  std::vector<StoredImage> images_;
  std::vector<int64_t> first_planes_;
  Grid grid_;
  Path unpacked_;
};

/// How two or more planes follow each other.
struct PlaneStack {
  Vec3 step;            ///< The mean, from one to the next.
  bool is_even = true;  ///< Whether each lies within a twentieth of a step of where that puts it.
  size_t oddest = 1;    ///< The plane whose gap from the one before is furthest from the mean.
  double oddest_gap = 0;
};

template <typename Position>
PlaneStack stack_of(size_t count, const Position& position) {
  PlaneStack stack{1 / static_cast<double>(count - 1) * (position(count - 1) - position(0))};
  const double mean = stack.oddest_gap = norm(stack.step);
  for (size_t plane = 1; plane < count; ++plane) {
    if (norm(position(plane) - position(0) - static_cast<double>(plane) * stack.step) > 0.05 * mean)
      stack.is_even = false;
    const double gap = norm(position(plane) - position(plane - 1));
    if (std::abs(gap - mean) > std::abs(stack.oddest_gap - mean)) stack.oddest = plane, stack.oddest_gap = gap;
  }
  return stack;
}

}  // namespace twinvox
