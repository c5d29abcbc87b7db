#include "io/image/image_stack.h"

#include <cstring>

#include "core/error.h"
#include "core/parallel.h"

namespace twinvox {
namespace {

template <typename Stored, typename Value>
void convert(const StoredImage& image, std::byte* bytes, int component, std::span<Value> values) {
  const size_t stride = sizeof(Stored) * image.components;
  bytes += sizeof(Stored) * component;
  for (size_t at = 0; image.byte_swapped && at < values.size(); ++at) {
    std::reverse(bytes + at * stride, bytes + at * stride + sizeof(Stored));
  }
  const auto copy = [&](auto step) {
    for (size_t at = 0; at < values.size(); ++at) {
      Stored value;
      std::memcpy(&value, bytes + at * step, sizeof(value));
      values[at] = static_cast<Value>(value);
    }
  };
  // A stride that is known here lets the usual case vectorise.
  image.components == 1 ? copy(std::integral_constant<size_t, sizeof(Stored)>()) : copy(stride);
}

template <typename Value>
constexpr std::array converters{convert<uint8_t, Value>,  convert<int8_t, Value>,   convert<uint16_t, Value>,
                                convert<int16_t, Value>,  convert<uint32_t, Value>, convert<int32_t, Value>,
                                convert<uint64_t, Value>, convert<int64_t, Value>,  convert<float, Value>,
                                convert<double, Value>};

/// Only uint16 is read as uint16.
template <typename Value>
auto converter_for(PixelType type) {
  if constexpr (std::is_integral_v<Value>) {
    return convert<uint16_t, Value>;
  } else {
    return converters<Value>[static_cast<int>(type)];
  }
}

template <typename Value>
void rescale(const Rescale& by, std::span<Value> values) {
  if (by == Rescale()) return;
  for (Value& value : values) value = static_cast<Value>(value * by.slope + by.intercept);
}

/// Hands `sink` exactly the bytes that the header announces.
void decode_whole(const StoredImage& image, const ByteSink& sink) {
  int64_t left = image.planes() * image.plane_bytes();
  image.decode([&](std::span<const std::byte> bytes) {
    if (std::ssize(bytes) > left) {
      throw InputError("{} holds more pixels than the {} of its header; export it again", image.path.string(),
                       to_text(image.grid.size));
    }
    sink(bytes);
    left -= std::ssize(bytes);
  });
  if (left > 0) {
    throw InputError("{} is truncated: it holds fewer pixels than the {} of its header. Copy or export it again",
                     image.path.string(), to_text(image.grid.size));
  }
}

/// Stands in for the file of an image that fetches its pixels. Offsets count from the start of the plane.
struct FetchedPlane {
  const StoredImage& image;
  int64_t plane;
  Path cache;

  void read(int64_t offset, std::span<std::byte> bytes) const { image.fetch(plane, offset, bytes, cache); }
};

template <typename Bytes, typename Value>
void read_rows(const StoredImage& image, const Bytes& file, int64_t offset, int component, std::span<Value> values) {
  constexpr PixelType native = sizeof(Value) == 2   ? PixelType::uint16
                               : sizeof(Value) == 4 ? PixelType::float32
                                                    : PixelType::float64;
  if (image.type == native && image.components == 1 && !image.byte_swapped) {
    file.read(offset, std::as_writable_bytes(values));
  } else {
    const int64_t pixel_bytes = int64_t{image.components} * bytes_of(image.type);
    const int64_t step = std::min(std::ssize(values), ImageStack::scratch_bytes / 16 / pixel_bytes);
    std::vector<std::byte> bytes(step * pixel_bytes);
    for (const Range part : split({0, std::ssize(values)}, step)) {
      file.read(offset + part.begin * pixel_bytes, std::span(bytes).first(part.size() * pixel_bytes));
      converter_for<Value>(image.type)(image, bytes.data(), component, values.subspan(part.begin, part.size()));
    }
  }
}

void decode_as_floats(StoredImage image, std::span<float> values) {
  if (image.decode_in_parallel) image.decode = image.decode_in_parallel;
  const int64_t pixel_bytes = int64_t{image.components} * bytes_of(image.type);
  const auto convert = [&](std::span<const std::byte> bytes) {
    const std::vector<Range> parts = split({0, std::ssize(bytes) / pixel_bytes}, 1 << 15);
    parallel_for(std::ssize(parts), [&](int64_t k) {
      // The conversion may swap their order.
      std::vector<std::byte> own(bytes.begin() + parts[k].begin * pixel_bytes,
                                 bytes.begin() + parts[k].end * pixel_bytes);
      converter_for<float>(image.type)(image, own.data(), 0, values.subspan(parts[k].begin, parts[k].size()));
    });
    values = values.subspan(bytes.size() / pixel_bytes);
    return bytes.last(bytes.size() % pixel_bytes);
  };
  std::vector<std::byte> pending;  // A piece may end within a pixel.
  decode_whole(image, [&](std::span<const std::byte> bytes) {
    for (; !pending.empty() && !bytes.empty(); bytes = bytes.subspan(1)) {
      pending.push_back(bytes.front());
      if (convert(pending).empty()) pending.clear();
    }
    std::ranges::copy(convert(bytes), std::back_inserter(pending));
  });
}

}  // namespace

void read_all_pixels(const StoredImage& image, std::span<float> values) {
  if (image.decode) decode_as_floats(image, values);
  const File file = File::open_to_read(image.data_file);
  const int64_t pixels = image.grid.size[0] * image.grid.size[1];
  parallel_for(image.planes(), [&](int64_t plane) {
    const std::span<float> part = values.subspan(plane * pixels, pixels);
    if (!image.decode) read_rows(image, file, image.plane_offset(plane), 0, part);
    rescale(image.rescale_of(plane), part);
  });
}

ImageStack::ImageStack(std::vector<StoredImage> images) : images_(std::move(images)), grid_(images_.front().grid) {
  const StoredImage& first = images_.front();
  const auto layout = [](const StoredImage& image) {
    return fmt::format("{} x {} {} pixels{}", image.grid.size[0], image.grid.size[1], name_of(image.type),
                       image.components == 1 ? "" : fmt::format(" of {} channels", image.components));
  };
  grid_.size[2] = 0;
  for (const StoredImage& image : images_) {
    if (layout(image) != layout(first)) {
      throw InputError("{} has {}, and {} has {}; all files must match. Narrow the pattern, or export it again",
                       image.path.string(), layout(image), first.path.string(), layout(first));
    }
    first_planes_.push_back(grid_.size[2]);
    grid_.size[2] += image.planes();
  }
}

size_t ImageStack::index_of(int64_t plane) const {
  return std::ranges::upper_bound(first_planes_, plane) - first_planes_.begin() - 1;
}

Path ImageStack::cache_of(size_t index) const { return fmt::format("{}-{}", unpacked_.string(), index); }

int64_t ImageStack::unpacked_bytes() const {
  int64_t bytes = 0;
  for (const StoredImage& image : images_)
    bytes += image.decode || image.fills_cache ? image.planes() * image.plane_bytes() : 0;
  return bytes;
}

std::vector<Path> ImageStack::files() const {
  std::vector<Path> all;
  for (const StoredImage& image : images_) {
    all.push_back(image.path);
    if (image.data_file != image.path) all.push_back(image.data_file);
  }
  return all;
}

void ImageStack::unpack(const Path& scratch) {
  use_unpacked(scratch);
  if (unpacked_bytes() == 0) return;
  const File file = File::open_to_write(scratch);
  parallel_for(std::ssize(images_), [&](int64_t index) {
    const StoredImage& image = images_[index];
    if (image.fills_cache) {
      remove_all(cache_of(index));  // What an earlier run left may not have reached the disk.
      create_directory(cache_of(index));
    }
    if (!image.decode) return;
    int64_t next = first_planes_[index] * image.plane_bytes();
    decode_whole(image, [&](std::span<const std::byte> bytes) {
      file.write(next, bytes);
      next += std::ssize(bytes);
    });
  });
}

template <typename Value>
void ImageStack::read(int64_t plane, Range rows, std::span<Value> values, int component) const {
  const int64_t columns = grid_.size[0], height = grid_.size[1];
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t at_plane = plane + row / height, count = std::min(rows.end - row, height - row % height);
    const size_t index = index_of(at_plane);
    const StoredImage& image = images_[index];
    const int64_t own_plane = at_plane - first_planes_[index], in_plane = row % height * image.row_bytes();
    const std::span<Value> part = values.subspan((row - rows.begin) * columns, count * columns);
    if (image.fetch) {
      read_rows(image, FetchedPlane{image, own_plane, cache_of(index)}, in_plane, component, part);
    } else {
      const int64_t offset = image.decode ? at_plane * image.plane_bytes() : image.plane_offset(own_plane);
      // A series may have more files than a process may keep open.
      read_rows(image, File::open_to_read(image.decode ? unpacked_ : image.data_file), offset + in_plane, component,
                part);
    }
    rescale(image.rescale_of(own_plane), part);
    row += count;
  }
}

template void ImageStack::read(int64_t, Range, std::span<uint16_t>, int) const;
template void ImageStack::read(int64_t, Range, std::span<float>, int) const;
template void ImageStack::read(int64_t, Range, std::span<double>, int) const;

}  // namespace twinvox
