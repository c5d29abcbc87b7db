#include <itkMetaImageIO.h>
#include <itkPNGImageIO.h>

#include <map>
#include <mutex>

#include "core/error.h"
#include "core/text.h"
#include "io/file/gzip.h"
#include "io/image/formats.h"
#include "io/image/header_fields.h"

namespace twinvox {
namespace {

using ImageIo = itk::ImageIOBase::Pointer;
using MakeIo = ImageIo (*)();

template <typename Io>
ImageIo make_io() {
  return Io::New().GetPointer();
}

template <typename Action>
void reading(const Path& path, const Action& action) {
  try {
    read_guarded(path, action);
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
  static std::mutex mutex;  // MetaIO keeps state in globals.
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

/// ITK passes over these fields.
void apply_units(const HeaderFields& header, StoredImage& image) {
  const double millimetres = millimetres_in(header["distanceunits"], 0, image).value_or(1);
  image.grid.spacing = millimetres * image.grid.spacing;
  image.grid.origin = millimetres * image.grid.origin;
  image.rescales = {{parse_number(header["elementtointensityfunctionslope"]).value_or(1),
                     parse_number(header["elementtointensityfunctionoffset"]).value_or(0)}};
  if (image.components > 1) image.vectors = millimetres == 1 ? Vectors::lps : Vectors::foreign;
  image.corrects_first_release = millimetres != 1 || image.is_rescaled();
  if (!header.has("elementspacing") && !header.has("elementsize")) image.sized_axes = 0;
}

}  // namespace

StoredImage inspect_metaimage(const Path& path) {
  const HeaderFields header(path, '=', "elementdatafile");
  const std::string data_name = header["elementdatafile"];
  if (data_name.empty() || header["dimsize"].empty() || header["elementtype"].empty()) {
    throw InputError(
        "{} has no whole MetaImage header (DimSize, ElementType, ElementDataFile); copy or export it again",
        path.string());
  }
  StoredImage image = inspect_with(path, make_io<itk::MetaImageIO>);
  apply_units(header, image);
  const auto is_set = [&](const char* name) { return header[name].find_first_of("Tt1") == 0; };
  if (names_several_files(data_name) || (header.has("binarydata") && !is_set("binarydata"))) return image;

  const bool is_attached = lower_case(data_name) == "local";
  image.data_file = is_attached ? path : path.parent_path() / data_name;
  image.byte_swapped = is_set("binarydatabyteordermsb") || is_set("elementbyteordermsb");
  if (header["elementtype"].ends_with("_LONG") && !header["elementtype"].ends_with("LONG_LONG"))
    image.type = PixelType::int32;
  if (header["elementtype"].ends_with("_ULONG")) image.type = PixelType::uint32;
  const int64_t skip = header.count("headersize"), start = is_attached && skip <= 0 ? header.end() : 0;
  if (is_set("compresseddata")) {
    image.decode = inflater(image.data_file, start + std::max<int64_t>(0, skip));
  } else {
    locate_plain(image, start, skip);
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
  StoredImage image = inspect_with(path, make_io<itk::PNGImageIO>);
  image.sized_axes = image.grid.spacing.x == 1 && image.grid.spacing.y == 1 ? 0 : 2;
  return image;
}

}  // namespace twinvox
