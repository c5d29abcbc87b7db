#pragma once

#include <map>

#include "io/hdf5/hdf5_files.h"

namespace twinvox {

/// A data set of numbers, with its frames traced through any virtual data sets to where they are stored. libhdf5 would
/// hand out fill values for whatever is missing, so that is checked here.
class Hdf5Array {
 public:
  struct Part {
    Hdf5Place place;
    Hdf5Dataset set;
    bool is_one_frame = false;  ///< It has no axis of frames.
  };
  struct Frame {
    int part = -1;  ///< −1 if nothing holds it.
    std::int64_t index = 0;
  };

  /// `frame_axes` is 2 for images, and 0 for a list of numbers.
  Hdf5Array(Hdf5Files& files, const Hdf5Place& place, size_t frame_axes);

  /// The first is the data set itself.
  const std::vector<Part>& parts() const { return parts_; }
  std::int64_t frames() const { return std::ssize(frames_.front()); }
  /// Throws an InputError if it was never written.
  Frame frame(std::int64_t index) const;

 private:
  int add_part(const Hdf5Place& place, int depth);
  std::vector<Frame> mapped_frames(int part, int depth);
  bool is_written(const Frame& frame) const;

  Hdf5Files& files_;
  size_t frame_axes_;
  std::vector<Part> parts_;
  std::vector<std::vector<Frame>> frames_;  // Of each part.
  std::map<std::pair<std::string, std::string>, int> known_;
};

/// A scalar, or a list that may have further axes of size 1.
std::vector<double> read_numbers(Hdf5Files& files, const Hdf5Place& place);

}  // namespace twinvox
