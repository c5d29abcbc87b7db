#pragma once

#include "io/image/image_writer.h"
#include "io/itk/dicom_module.h"

namespace twinvox {

/// What the slices of a new CT series share.
struct DicomOutput {
  /// For a patient who lies as `position` says, such as "HFS"; it may be empty. The study is new.
  explicit DicomOutput(const std::string& position);
  /// Takes the patient and the study from a DICOM image, or from those in a folder. Returns the files that it read.
  std::vector<Path> join_study(const Path& like);

  /// All that precedes the pixels of a slice, as explicit little-endian CT Image Storage.
  std::string header(const Grid& slice, int64_t number, PixelType type, const Meaning& meaning) const;

  DicomElements shared;
  std::array<std::uint64_t, 2> first_instance;  ///< The slices' UIDs count on from this number.
};

}  // namespace twinvox
