#include "io/itk/dicom_module.h"

#include <gdcmDicts.h>
#include <gdcmGlobal.h>
#include <gdcmImageChangePlanarConfiguration.h>
#include <gdcmPixmapReader.h>
#include <gdcmSequenceOfItems.h>
#include <gdcmTrace.h>
#include <gdcmWriter.h>

#include <array>
#include <fstream>
#include <sstream>

namespace twinvox {
namespace {

using Tags = std::span<const std::uint32_t>;

template <typename Visit>
void for_each_item(const gdcm::DataSet& set, std::uint32_t sequence, const Visit& visit) {
  if (!set.FindDataElement(gdcm::Tag(sequence))) return;
  const gdcm::SmartPointer<gdcm::SequenceOfItems> items = set.GetDataElement(gdcm::Tag(sequence)).GetValueAsSQ();
  for (size_t number = 1; items != nullptr && number <= items->GetNumberOfItems(); ++number)
    visit(items->GetItem(number).GetNestedDataSet());
}

void collect(const gdcm::DataSet& set, Tags tags, DicomElements& elements) {
  for (const std::uint32_t tag : tags) {
    if (!set.FindDataElement(gdcm::Tag(tag))) continue;
    const gdcm::DataElement& element = set.GetDataElement(gdcm::Tag(tag));
    const gdcm::ByteValue* bytes = element.GetByteValue();
    if (element.IsEmpty()) continue;
    elements[tag] = bytes == nullptr ? "" : std::string(bytes->GetPointer(), bytes->GetLength());
  }
}

void collect_groups(const gdcm::DataSet& groups, Tags tags, DicomElements& elements) {
  constexpr std::uint32_t position = 0x00209113, orientation = 0x00209116, measures = 0x00289110,
                          transformation = 0x00289145, pixel_properties = 0x00289443;
  for (const std::uint32_t group : {position, orientation, measures, transformation, pixel_properties})
    for_each_item(groups, group, [&](const gdcm::DataSet& item) { collect(item, tags, elements); });
}

/// False if the file ends before its pixels do.
bool locate_pixels(const std::string& path, const gdcm::Reader& reader, DicomHeader& header) {
  const gdcm::TransferSyntax& syntax = reader.GetFile().GetHeader().GetDataSetTransferSyntax();
  if (syntax.IsEncoded()) return true;  // The whole file is deflated, and zlib notices.

  std::ifstream file(path, std::ios::binary);
  const auto start = static_cast<std::streamoff>(reader.GetStreamCurrentPosition());
  const std::streamoff size = file.seekg(0, std::ios::end).tellg();
  if (start < 4 || start >= size) return false;
  if (syntax.IsEncapsulated()) {
    std::string ending(std::min<std::streamoff>(size - start, 65536), '\0');
    file.seekg(size - std::ssize(ending)).read(ending.data(), std::ssize(ending));
    return ending.find("\xFE\xFF\xDD\xE0") != std::string::npos;  // The tag that closes the fragments.
  }
  std::uint32_t length = 0;
  file.seekg(start - 4).read(reinterpret_cast<char*>(&length), sizeof(length));
  header.is_big_endian = syntax.GetSwapCode() == gdcm::SwapCode::BigEndian;
  if (header.is_big_endian) return start + __builtin_bswap32(length) <= size;
  if (syntax == gdcm::TransferSyntax::ImplicitVRLittleEndian || syntax == gdcm::TransferSyntax::ExplicitVRLittleEndian)
    header.plain_offset = start, header.plain_bytes = length;
  return start + length <= size;
}

std::optional<DicomHeader> read_header(const std::string& path, Tags tags) {
  constexpr std::uint32_t detectors = 0x00540022, shared_groups = 0x52009229, frame_groups = 0x52009230;
  const gdcm::Tag pixel_data(0x7FE0, 0x0010);
  gdcm::Reader reader;
  reader.SetFileName(path.c_str());
  DicomHeader header;
  if (!reader.ReadUpToTag(pixel_data, {pixel_data}) || !locate_pixels(path, reader, header)) return std::nullopt;
  const gdcm::DataSet& set = reader.GetFile().GetDataSet();
  // Nuclear medicine keeps its position with the detector.
  for_each_item(set, detectors, [&](const gdcm::DataSet& item) { collect(item, tags, header.common); });
  collect(set, tags, header.common);
  for_each_item(set, shared_groups, [&](const gdcm::DataSet& item) { collect_groups(item, tags, header.common); });
  for_each_item(set, frame_groups,
                [&](const gdcm::DataSet& item) { collect_groups(item, tags, header.frames.emplace_back()); });
  return header;
}

std::vector<char> read_pixels(const std::string& path) {
  gdcm::PixmapReader reader;
  reader.SetFileName(path.c_str());
  if (!reader.Read()) return {};
  const gdcm::Pixmap& image = reader.GetPixmap();
  std::vector<char> pixels(image.GetBufferLength());
  if (!image.GetBuffer(pixels.data())) return {};
  if (image.GetPlanarConfiguration() == 0) return pixels;
  gdcm::ImageChangePlanarConfiguration interleaver;
  interleaver.SetInput(image);
  interleaver.SetPlanarConfiguration(0);
  return interleaver.Change() && interleaver.GetOutputAsPixmap().GetBuffer(pixels.data()) ? pixels
                                                                                          : std::vector<char>();
}

std::string encode_header(const DicomElements& elements, std::uint32_t pixel_bytes) {
  gdcm::Writer writer;
  for (const auto& [number, value] : elements) {
    const gdcm::Tag tag(number);
    const gdcm::VR kind = gdcm::Global::GetInstance().GetDicts().GetDictEntry(tag).GetVR();
    const std::string even = value + std::string(value.size() % 2, kind == gdcm::VR::UI ? '\0' : ' ');
    gdcm::DataElement element(tag, 0, kind);
    element.SetByteValue(even.data(), even.size());
    writer.GetFile().GetDataSet().Insert(element);
  }
  writer.GetFile().GetHeader().SetDataSetTransferSyntax(gdcm::TransferSyntax::ExplicitVRLittleEndian);
  std::ostringstream stream;
  writer.SetStream(stream);
  if (!writer.Write()) return {};
  // GDCM would want the pixels themselves, so their element is begun here.
  stream.write("\xE0\x7F\x10\0OW\0", 8).write(reinterpret_cast<const char*>(&pixel_bytes), sizeof(pixel_bytes));
  return stream.str();
}

std::optional<DicomStructures> read_structures(const std::string& path, bool with_items) {
  constexpr std::uint32_t modality = 0x00080060, regions = 0x30060020, drawings = 0x30060039, contours = 0x30060040,
                          character_set = 0x00080005;
  constexpr std::array<std::uint32_t, 8> tags{modality,   0x30060022, 0x30060024, 0x30060026,
                                              0x30060042, 0x30060046, 0x30060050, 0x30060084};
  gdcm::Reader start, whole;
  start.SetFileName(path.c_str());
  DicomElements kind;
  if (start.ReadUpToTag(gdcm::Tag(modality))) collect(start.GetFile().GetDataSet(), tags, kind);
  if (!kind[modality].starts_with("RTSTRUCT")) return std::nullopt;
  DicomStructures found;
  whole.SetFileName(path.c_str());
  if (!with_items || !whole.Read()) return found;
  const gdcm::DataSet& set = whole.GetFile().GetDataSet();
  for_each_item(set, regions, [&](const gdcm::DataSet& item) {
    collect(set, std::array{character_set}, found.regions.emplace_back());
    collect(item, tags, found.regions.back());
  });
  for_each_item(set, drawings, [&](const gdcm::DataSet& drawing) {
    for_each_item(drawing, contours, [&](const gdcm::DataSet& item) {
      collect(drawing, tags, found.contours.emplace_back());
      collect(item, tags, found.contours.back());
    });
  });
  return found;
}

}  // namespace
}  // namespace twinvox

const twinvox::DicomModule* twinvox_dicom() {
  gdcm::Trace::WarningOff();
  gdcm::Trace::ErrorOff();
  static constexpr twinvox::DicomModule module{twinvox::read_header, twinvox::read_pixels, twinvox::encode_header,
                                               twinvox::read_structures};
  return &module;
}
