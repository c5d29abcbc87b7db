#include <dlfcn.h>
#include <itkMetaImageIO.h>
#include <itkNrrdImageIO.h>
#include <itkPNGImageIO.h>

#include <map>
#include <mutex>

#include "core/error.h"
#include "core/text.h"
#include "io/abort_guard.h"
#include "io/dicom/module.h"
#include "io/formats.h"

// ITK interprets the headers. It reads pixels on one thread and all at once, so where they lie plainly in the file,
// or as one compressed stream, they are located here and streamed instead.

namespace twinvox {
namespace {

using ImageIo = itk::ImageIOBase::Pointer;
using MakeIo = ImageIo (*)();

constexpr int64_t longest_header = 4 * mebibyte;

template <typename Io>
ImageIo make_io() {
  return Io::New().GetPointer();
}

const DicomModule& dicom() {
  static const DicomModule* const loaded = [] {
    void* module = dlopen((module_folder() / "libtwinvox-dicom.so").c_str(), RTLD_NOW);
    if (module == nullptr)
      throw std::runtime_error(fmt::format("cannot load the DICOM reader: {}. Reinstall twinvox", dlerror()));
    return reinterpret_cast<decltype(&twinvox_dicom)>(dlsym(module, "twinvox_dicom"))();
  }();
  return *loaded;
}

template <typename Action>
void reading(const Path& path, const Action& action) {
  try {
    if (!runs_without_abort(action))
      throw InputError("{} is damaged or truncated; copy or export it again", path.string());
  } catch (const itk::ExceptionObject& error) {
    // ITK starts with a class name and an address, and ends with the cause, unless that is a stale errno.
    std::vector<std::string_view> lines = words(error.GetDescription(), "\n");
    std::erase_if(lines, [](std::string_view line) { return line.starts_with("Reason:"); });
    std::string_view cause = lines.empty() ? "" : lines.back();
    if (const size_t address = cause.find("): "); address != std::string_view::npos) cause.remove_prefix(address + 3);
    throw InputError("{} is damaged or truncated ({}); copy or export it again", path.string(), trimmed(cause));
  }
}

ImageIo open_with_itk(const Path& path, MakeIo make) {
  static std::mutex mutex;  // NrrdIO and MetaIO keep state in globals.
  const std::scoped_lock lock(mutex);
  itk::Object::GlobalWarningDisplayOff();
  ImageIo io = make();
  io->SetFileName(path.string());
  reading(path, [&] { io->ReadImageInformation(); });
  return io;
}

PixelType pixel_type(const Path& path, const itk::ImageIOBase& io) {
  using Component = itk::IOComponentEnum;
  static const std::map<Component, PixelType> types{
      {Component::UCHAR, PixelType::uint8},      {Component::CHAR, PixelType::int8},
      {Component::USHORT, PixelType::uint16},    {Component::SHORT, PixelType::int16},
      {Component::UINT, PixelType::uint32},      {Component::INT, PixelType::int32},
      {Component::ULONG, PixelType::uint64},     {Component::LONG, PixelType::int64},
      {Component::ULONGLONG, PixelType::uint64}, {Component::LONGLONG, PixelType::int64},
      {Component::FLOAT, PixelType::float32},    {Component::DOUBLE, PixelType::float64}};
  const auto found = types.find(io.GetComponentType());
  if (found == types.end() || io.GetNumberOfDimensions() == 0) {
    throw InputError("{} has a damaged header, or pixels of an unknown type; copy or export it again", path.string());
  }
  return found->second;
}

void decode_whole(const Path& path, MakeIo make, const ByteSink& sink) {
  const ImageIo io = open_with_itk(path, make);
  itk::ImageIORegion whole(io->GetNumberOfDimensions());
  for (unsigned axis = 0; axis < io->GetNumberOfDimensions(); ++axis) whole.SetSize(axis, io->GetDimensions(axis));
  io->SetIORegion(whole);
  // Left untouched, the buffer costs nothing if a damaged header claims too much.
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(io->GetImageSizeInBytes());
  reading(path, [&] { io->Read(buffer.get()); });
  sink({buffer.get(), static_cast<size_t>(io->GetImageSizeInBytes())});
}

StoredImage inspect_with(const Path& path, MakeIo make) {
  const ImageIo io = open_with_itk(path, make);
  StoredImage image{.type = pixel_type(path, *io), .components = static_cast<int>(io->GetNumberOfComponents())};
  const auto axes = static_cast<int>(io->GetNumberOfDimensions());
  for (int axis = 0; axis < std::min(axes, 3); ++axis) {
    const double sign = io->GetSpacing(axis) < 0 ? -1 : 1;
    image.grid.size[axis] = static_cast<int64_t>(io->GetDimensions(axis));
    image.grid.spacing[axis] = sign * io->GetSpacing(axis);
    image.grid.origin[axis] = io->GetOrigin(axis);
    for (int row = 0; row < std::min(axes, 3); ++row)
      image.grid.direction.rows[row][axis] = sign * io->GetDirection(axis)[row];
  }
  for (int axis = 3; axis < axes; ++axis) {
    const auto size = static_cast<int64_t>(std::min<uint64_t>(io->GetDimensions(axis), max_axis_samples));
    image.frames = std::min(image.frames * size, max_grid_samples + 1);
  }
  check_grid(image.grid, path.string());
  image.decode = [=](const ByteSink& sink) { decode_whole(path, make, sink); };
  return image;
}

/// The fields of a text header, by their lower-case names.
struct TextHeader {
  /// It ends with the field `last_name` or, if that is empty, with an empty line.
  TextHeader(const Path& path, char separator, std::string_view last_name) {
    const File file = File::open_to_read(path);
    for (const int64_t most : {int64_t{8192}, longest_header}) {
      if (parse(file.read_start(most), separator, last_name)) return;
    }
    end = file.size();
  }

  bool parse(std::string_view text, char separator, std::string_view last_name) {
    for (size_t at = 0; at < text.size(); at = end) {
      const size_t line_end = std::min(text.find('\n', at), text.size());
      const std::string_view line = text.substr(at, line_end - at);
      end = static_cast<int64_t>(line_end + 1);
      const size_t split = std::min(line.find(separator), line.size());
      const std::string name = lower_case(trimmed(line.substr(0, split)));
      if (split < line.size()) fields[name] = trimmed(line.substr(split + 1));
      if (name == last_name && line_end < text.size()) return true;
    }
    return false;
  }

  std::string operator[](const std::string& name) const { return fields.contains(name) ? fields.at(name) : ""; }
  int64_t count(const std::string& name) const {
    const double value = parse_number((*this)[name]).value_or(0);
    return std::abs(value) < 0x1p53 ? static_cast<int64_t>(value) : 0;
  }

  std::map<std::string, std::string> fields;
  int64_t end = 0;
};

bool names_several_files(const std::string& name) {
  return name.starts_with("LIST") || name.find('%') != std::string::npos;
}

/// An offset of −1 means that the pixels are the last bytes of the file.
void locate_plain(StoredImage& image, int64_t start, int64_t skip) {
  image.decode = nullptr;
  const int64_t from_end = File::open_to_read(image.data_file).size() - image.planes() * image.plane_bytes();
  image.offsets = {skip >= 0 ? start + skip : std::max(start, from_end)};
}

}  // namespace

StoredImage inspect_metaimage(const Path& path) {
  const TextHeader header(path, '=', "elementdatafile");
  const std::string data_name = header["elementdatafile"];
  if (data_name.empty() || header["dimsize"].empty() || header["elementtype"].empty()) {
    throw InputError(
        "{} has no whole MetaImage header (DimSize, ElementType, ElementDataFile); copy or export it again",
        path.string());
  }
  StoredImage image = inspect_with(path, make_io<itk::MetaImageIO>);
  const auto is_set = [&](const char* name) { return header[name].find_first_of("Tt1") == 0; };
  if (names_several_files(data_name) || (header.fields.contains("binarydata") && !is_set("binarydata"))) return image;

  const bool is_attached = lower_case(data_name) == "local";
  image.data_file = is_attached ? path : path.parent_path() / data_name;
  image.byte_swapped = is_set("binarydatabyteordermsb") || is_set("elementbyteordermsb");
  if (header["elementtype"].ends_with("_LONG") && !header["elementtype"].ends_with("LONG_LONG"))
    image.type = PixelType::int32;
  if (header["elementtype"].ends_with("_ULONG")) image.type = PixelType::uint32;
  const int64_t skip = header.count("headersize"), start = is_attached && skip <= 0 ? header.end : 0;
  if (is_set("compresseddata")) {
    image.decode = inflater(image.data_file, start + std::max<int64_t>(0, skip));
  } else {
    locate_plain(image, start, skip);
  }
  return image;
}

StoredImage inspect_nrrd(const Path& path) {
  StoredImage image = inspect_with(path, make_io<itk::NrrdImageIO>);
  const TextHeader header(path, ':', "");
  const std::string data_name = header["data file"] + header["datafile"], encoding = lower_case(header["encoding"]);
  // ITK moves a channel axis to the front from wherever it is.
  if (image.components > 1 || names_several_files(data_name) ||
      header.count("line skip") + header.count("lineskip") != 0)
    return image;
  if (encoding != "raw" && !encoding.starts_with("gz")) return image;

  image.data_file = data_name.empty() ? path : path.parent_path() / data_name;
  image.byte_swapped = lower_case(header["endian"]) == "big";
  const int64_t start = data_name.empty() ? header.end : 0, skip = header.count("byte skip") + header.count("byteskip");
  if (encoding == "raw") {
    locate_plain(image, start, skip);
  } else {
    image.decode = inflater(image.data_file, start, std::max<int64_t>(0, skip));
  }
  return image;
}

StoredImage inspect_png(const Path& path) {
  // ITK takes a file without PNG's last chunk for an empty image, or lets libpng print.
  const File file = File::open_to_read(path);
  std::string ending(std::min<int64_t>(file.size(), 4096), '\0');
  file.read(file.size() - std::ssize(ending), std::as_writable_bytes(std::span(ending)));
  if (!file.read_start(4).ends_with("PNG") || ending.find("IEND") == std::string::npos) {
    throw InputError("{} is truncated, or no PNG file; copy or export it again", path.string());
  }
  return inspect_with(path, make_io<itk::PNGImageIO>);
}

StoredImage inspect_dicom(const Path& path) {
  bool is_truncated = false;
  reading(path, [&] { is_truncated = dicom().is_truncated(path.string()); });
  if (is_truncated) throw InputError("{} is truncated, or no DICOM image; copy or export it again", path.string());
  return inspect_with(path, dicom().make_io);
}

}  // namespace twinvox
