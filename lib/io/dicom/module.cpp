#include "io/dicom/module.h"

#include <gdcmReader.h>
#include <gdcmTrace.h>
#include <itkGDCMImageIO.h>

#include <fstream>

namespace {

itk::ImageIOBase::Pointer make_io() { return itk::GDCMImageIO::New().GetPointer(); }

bool is_truncated(const std::string& path) {
  const gdcm::Tag pixel_data(0x7FE0, 0x0010);
  gdcm::Reader reader;
  reader.SetFileName(path.c_str());
  if (!reader.ReadUpToTag(pixel_data, {pixel_data})) return true;
  const gdcm::TransferSyntax& syntax = reader.GetFile().GetHeader().GetDataSetTransferSyntax();
  if (syntax.IsEncoded()) return false;  // The whole file is deflated, and zlib notices.

  std::ifstream file(path, std::ios::binary);
  const auto start = static_cast<std::streamoff>(reader.GetStreamCurrentPosition());
  const std::streamoff size = file.seekg(0, std::ios::end).tellg();
  if (start < 4 || start >= size) return true;
  if (syntax.IsEncapsulated()) {
    std::string ending(std::min<std::streamoff>(size - start, 65536), '\0');
    file.seekg(size - std::ssize(ending)).read(ending.data(), std::ssize(ending));
    return ending.find("\xFE\xFF\xDD\xE0") == std::string::npos;  // The tag that closes the fragments.
  }
  std::uint32_t length = 0;
  file.seekg(start - 4).read(reinterpret_cast<char*>(&length), sizeof(length));
  return start + (syntax.GetSwapCode() == gdcm::SwapCode::BigEndian ? __builtin_bswap32(length) : length) > size;
}

}  // namespace

const twinvox::DicomModule* twinvox_dicom() {
  gdcm::Trace::WarningOff();
  gdcm::Trace::ErrorOff();
  static constexpr twinvox::DicomModule module{make_io, is_truncated};
  return &module;
}
