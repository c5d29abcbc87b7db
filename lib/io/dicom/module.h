#pragma once

#include <itkImageIOBase.h>

namespace twinvox {

struct DicomModule {
  itk::ImageIOBase::Pointer (*make_io)();
  /// GDCM itself fills missing pixels with zeros.
  bool (*is_truncated)(const std::string& path);
};

}  // namespace twinvox

extern "C" __attribute__((visibility("default"))) const twinvox::DicomModule* twinvox_dicom();
