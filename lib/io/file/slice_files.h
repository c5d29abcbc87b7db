#pragma once

#include <vector>

#include "io/file/file.h"

// An output of a file a slice. Its path is a pattern such as slices/s_%04d.tif, and a workspace holds it as a folder
// of that name.

namespace twinvox {

class SlicePattern {
 public:
  /// Nothing unless the name is a TIFF's or a DICOM file's, with one %d or %04d that no letter follows. So 50%dose.tif
  /// and my%20data.tif are plain names.
  static std::optional<SlicePattern> in(const Path& path);
  /// Whether the name holds such a number, in whatever format.
  static bool is_meant_by(const Path& path);

  /// Slices count from 0.
  std::string name(std::int64_t slice) const;
  std::optional<std::int64_t> slice_named(const Path& file) const;
  /// Those that a folder holds, in order.
  std::vector<Path> files_in(const Path& folder) const;

 private:
  std::string before_, after_;
  int digits_ = 1;
};

/// The files that an output consists of now, in place or staged.
std::vector<Path> files_of_output(const Path& output);

/// A plain name for the working files of an output to be called after and to lie beside. For slices it is outside
/// their folder if it can be, since that may not exist yet. Any other output is its own.
Path anchor_of(const Path& output);

/// Throws an InputError unless slices could be written, and twinvox wrote all that are there.
void check_slices_writable(const Path& pattern);

/// Waits until a staged file or folder of slices is on the disk.
void sync_output(const Path& staged);

/// As move_into_place(). Slices must be on the disk already; they replace all earlier ones of their pattern, and no
/// other file.
void move_output_into_place(const Path& staged, const Path& output);

}  // namespace twinvox
