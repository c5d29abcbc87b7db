#include "io/hdf5/hdf5_images.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "io/file/block_cache.h"
#include "io/file/gzip.h"

namespace twinvox {
namespace {

using Bytes = std::vector<std::byte>;
using Hdf5Part = Hdf5Array::Part;

constexpr int deflate_filter = 1, shuffle_filter = 2;
constexpr int64_t least_block_bytes = 256 << 10, most_block_bytes = 4 * gibibyte;

/// libhdf5 1.10 finds a chunk's place by going through all of them, each in the time that copying 64 bytes takes.
bool is_worth_locating(int64_t chunks, int64_t chunk_bytes) {
  return chunks <= std::max<int64_t>(4000, chunk_bytes / 64);
}

/// More than the slowest filter needs.
int seconds_for(int64_t bytes) { return 5 + static_cast<int>(bytes / mebibyte); }

/// The shuffle filter stores all first bytes of the values, then all second ones, and so on.
template <size_t width>
void unshuffle(const Bytes& from, Bytes& to) {
  const size_t count = from.size() / width;
  const std::byte* __restrict in = from.data();
  std::byte* __restrict out = to.data();
  for (size_t at = 0; at < count; ++at) {
    for (size_t byte = 0; byte < width; ++byte) out[at * width + byte] = in[byte * count + at];
  }
}

/// Frames, rows and columns.
Size3 chunk_of(const Hdf5Part& part, const Size3& image) {
  const Shape& chunk = part.set.chunk;
  if (chunk.empty()) return {1, image[1], image[0]};
  return {part.is_one_frame ? 1 : chunk.front(), chunk[chunk.size() - 2], chunk.back()};
}

/// The planes of an image whose frames are not all plain in one file. A layer is the frames that share their chunks,
/// and a block is a band of its rows.
class Hdf5Planes {
 public:
  Hdf5Planes(std::shared_ptr<Hdf5Files> files, const Hdf5Array& array, const StoredImage& layout,
             const std::vector<int64_t>& frames)
      : files_(std::move(files)), parts_(array.parts()), size_(layout.grid.size), pixel_bytes_(bytes_of(layout.type)) {
    std::map<std::pair<int, int64_t>, size_t> known;
    for (const int64_t index : frames) {
      const Hdf5Array::Frame frame = array.frame(index);
      const int64_t depth = chunk_of(parts_[frame.part], size_)[0], first = frame.index / depth * depth;
      const auto [entry, is_new] = known.emplace(std::pair(frame.part, first), layers_.size());
      if (is_new) layers_.push_back(layer_at(frame.part, first));
      Layer& layer = layers_[entry->second];
      planes_.push_back({entry->second, frame.index - first, std::ssize(layer.frames)});
      layer.frames.push_back(frame.index - first);
      if (layer.offset >= 0) check_within_file(layer, planes_.back());
    }
    int64_t bands = 0;
    for (const Layer& layer : layers_) bands = std::max(bands, layer.offset < 0 ? divide_up(size_[1], layer.rows) : 0);
    // Threads read the same rows of neighbouring views, so those blocks follow each other.
    if (bands > 0) cache_.emplace(bands * std::ssize(layers_), std::bind_front(&Hdf5Planes::decode, this));
  }

  bool fills_cache() const { return cache_.has_value(); }

  /// Fills in the file and the offsets, if they are all that is needed.
  bool locate(StoredImage& image) const {
    const auto is_elsewhere = [&](const Layer& layer) { return file_of(layer) != file_of(layers_.front()); };
    if (cache_ || std::ranges::any_of(layers_, is_elsewhere)) return false;
    image.data_file = file_of(layers_.front());
    for (const Plane& plane : planes_) image.offsets.push_back(offset_of(layers_[plane.layer], plane));
    return true;
  }

  void fetch(int64_t index, int64_t offset, std::span<std::byte> bytes, const Path& folder) {
    const Plane& plane = planes_[index];
    const Layer& layer = layers_[plane.layer];
    if (layer.offset >= 0) return File::open_to_read(file_of(layer)).read(offset_of(layer, plane) + offset, bytes);
    while (!bytes.empty()) {
      const int64_t band = offset / row_bytes() / layer.rows;
      const Range rows = rows_of(layer, band);
      const int64_t count = std::min(std::ssize(bytes), rows.end * row_bytes() - offset);
      cache_->read(folder, band * std::ssize(layers_) + static_cast<int64_t>(plane.layer),
                   (plane.in_block * rows.size() - rows.begin) * row_bytes() + offset, bytes.first(count));
      bytes = bytes.subspan(count);
      offset += count;
    }
  }

 private:
  struct Layer {
    int part = 0;
    int64_t first = 0;    ///< Its first frame in the part.
    int64_t offset = -1;  ///< Of that frame, if it is plain.
    int64_t rows = 0;     ///< Of a block.
    Shape frames;         ///< Those that are used, counted from the first.
  };
  struct Plane {
    size_t layer;
    int64_t in_layer, in_block;
  };

  int64_t row_bytes() const { return size_[0] * pixel_bytes_; }
  int64_t plane_bytes() const { return size_[1] * row_bytes(); }
  const std::string& file_of(const Layer& layer) const { return parts_[layer.part].place.file; }
  int64_t offset_of(const Layer& layer, const Plane& plane) const {
    return layer.offset + plane.in_layer * plane_bytes();
  }
  Range rows_of(const Layer& layer, int64_t band) const {
    return intersection({band * layer.rows, (band + 1) * layer.rows}, {0, size_[1]});
  }
  static Shape index_in(const Hdf5Part& part, int64_t frame, int64_t row, int64_t column) {
    return part.is_one_frame ? Shape{row, column} : Shape{frame, row, column};
  }

  Layer layer_at(int number, int64_t first) const {
    const Hdf5Part& part = parts_[number];
    const Hdf5Dataset& set = part.set;
    const auto [depth, rows, columns] = chunk_of(part, size_);
    if (static_cast<double>(depth) * static_cast<double>(rows) * static_cast<double>(std::max(columns, size_[0])) *
            static_cast<double>(pixel_bytes_) >
        most_block_bytes) {
      throw InputError("a row of the chunks of {} is past the limit of {}; save it with a frame to a chunk",
                       to_text(part.place), format_bytes(most_block_bytes));
    }
    Layer layer{number, first, -1, round_up(divide_up(least_block_bytes, depth * row_bytes()), rows)};
    if (set.kind == Hdf5Dataset::Kind::other_number) return layer;
    if (set.layout == Hdf5Dataset::Layout::contiguous)
      layer.offset = std::min(set.offset, int64_t{1} << 60) + first * plane_bytes();
    if (set.layout == Hdf5Dataset::Layout::chunked && set.filters.empty() && rows == size_[1] && columns == size_[0] &&
        is_worth_locating(set.written_chunks, depth * plane_bytes())) {
      files_->call(part.place.file, [&](Hdf5Reader& reader) {
        layer.offset = std::min(reader.chunk_offset(part.place, index_in(part, first, 0, 0)), int64_t{1} << 60);
      });
    }
    return layer;
  }

  void check_within_file(const Layer& layer, const Plane& plane) const {
    if (offset_of(layer, plane) + plane_bytes() <= static_cast<int64_t>(file_size(Path(file_of(layer))))) return;
    throw InputError("{} is truncated: it ends before frame {} of {}. Copy or export it again", file_of(layer),
                     layer.first + plane.in_layer, printable(parts_[layer.part].place.name));
  }

  Bytes decode_chunk(const Hdf5Part& part, const Shape& corner, int64_t bytes) const {
    Hdf5Chunk chunk;
    files_->call(
        part.place.file, [&](Hdf5Reader& reader) { chunk = reader.read_chunk(part.place, corner, 2 * bytes + 4096); },
        seconds_for(bytes));
    bool is_sound = true;
    for (int64_t at = std::ssize(part.set.filters) - 1; at >= 0 && is_sound; --at) {
      const int filter = part.set.filters[at].id;
      if ((chunk.skipped_filters >> at & 1) != 0 || (filter == shuffle_filter && pixel_bytes_ == 1)) continue;
      Bytes plain(bytes);
      is_sound = filter == deflate_filter ? inflate_whole(chunk.bytes, plain) : std::ssize(chunk.bytes) == bytes;
      if (filter == shuffle_filter && is_sound)
        (pixel_bytes_ == 2 ? unshuffle<2> : pixel_bytes_ == 4 ? unshuffle<4> : unshuffle<8>)(chunk.bytes, plain);
      chunk.bytes = std::move(plain);
    }
    if (is_sound && std::ssize(chunk.bytes) == bytes) return std::move(chunk.bytes);
    throw InputError("{} is damaged: the chunk at ({}) does not decode. Copy or export it again", to_text(part.place),
                     fmt::join(corner, ", "));
  }

  /// Whether decode_chunk() can. Other filters are the library's, which works on one thread.
  static bool has_own_filters(const Hdf5Dataset& set) {
    Shape ids;
    for (const Hdf5Filter& filter : set.filters) ids.push_back(filter.id);
    return set.layout == Hdf5Dataset::Layout::chunked && set.kind != Hdf5Dataset::Kind::other_number &&
           (ids.empty() || ids == Shape{deflate_filter} || ids == Shape{shuffle_filter} ||
            ids == Shape{shuffle_filter, deflate_filter});
  }

  Bytes decode(int64_t number) const {
    const Layer& layer = layers_[number % std::ssize(layers_)];
    const Range rows = rows_of(layer, number / std::ssize(layers_));
    if (layer.offset >= 0 || rows.empty()) return {};
    const Hdf5Part& part = parts_[layer.part];
    const bool is_own = has_own_filters(part.set);
    const int64_t used = std::ranges::max(layer.frames) + 1;
    const auto [depth, height, width] = is_own ? chunk_of(part, size_) : Size3{used, rows.size(), size_[0]};
    Bytes block;
    for (const Range down : split(rows, height)) {
      for (const Range across : split({0, size_[0]}, width)) {
        const Shape corner = index_in(part, layer.first, down.begin, across.begin);
        const int64_t bytes = depth * height * width * pixel_bytes_;
        Bytes chunk = is_own ? decode_chunk(part, corner, bytes) : Bytes(bytes);
        if (!is_own) read_by_library(part, corner, index_in(part, depth, height, width), chunk);
        if (depth == 1 && layer.frames.size() == 1 && height == rows.size() && width == size_[0]) return chunk;
        block.resize(layer.frames.size() * rows.size() * row_bytes());
        for (int64_t line = 0; line < std::ssize(layer.frames) * down.size(); ++line) {
          const int64_t frame = line / down.size(), row = line % down.size();
          std::memcpy(
              &block[(frame * rows.size() + down.begin - rows.begin + row) * row_bytes() + across.begin * pixel_bytes_],
              &chunk[(layer.frames[frame] * height + row) * width * pixel_bytes_], across.size() * pixel_bytes_);
        }
      }
    }
    return block;
  }

  void read_by_library(const Hdf5Part& part, const Shape& corner, const Shape& sizes, Bytes& bytes) const {
    using enum Hdf5Reader::As;
    const auto as = part.set.kind == Hdf5Dataset::Kind::other_number ? float32 : stored;
    files_->call(
        part.place.file, [&](Hdf5Reader& reader) { reader.read(part.place, corner, sizes, as, bytes.data()); },
        seconds_for(std::ssize(bytes)));
  }

  std::shared_ptr<Hdf5Files> files_;
  std::vector<Hdf5Part> parts_;
  Size3 size_;
  int64_t pixel_bytes_;
  std::vector<Layer> layers_;
  std::vector<Plane> planes_;
  std::optional<BlockCache> cache_;
};

PixelType pixel_type_of(const Hdf5Dataset& set) {
  using enum Hdf5Dataset::Kind;
  if (set.kind == real && set.bytes == 8) return PixelType::float64;
  if (set.kind == real || set.kind == other_number) return PixelType::float32;
  return static_cast<PixelType>(2 * std::countr_zero<unsigned>(set.bytes) + (set.kind == signed_integer ? 1 : 0));
}

}  // namespace

Hdf5Images::Hdf5Images(const std::shared_ptr<Hdf5Files>& files, const Hdf5Place& place)
    : files_(files), array_(*files, place, 2) {
  const Hdf5Dataset& set = array_.parts().front().set;
  if (set.shape.size() != 2 && set.shape.size() != 3) {
    throw InputError("{} has {} axes; save the images as (frame, row, column)", to_text(place), set.shape.size());
  }
  layout_.path = layout_.data_file = files->root().file;
  layout_.grid.size = {set.shape.back(), set.shape[set.shape.size() - 2], std::max<int64_t>(frames(), 1)};
  check_grid(layout_.grid, to_text(place));
  layout_.type = pixel_type_of(set);
  layout_.byte_swapped = set.is_big_endian;
  layout_.sized_axes = 0;
}

StoredImage Hdf5Images::image_of(const std::vector<int64_t>& frames) const {
  StoredImage image = layout_;
  image.grid.size[2] = std::ssize(frames);
  const auto planes = std::make_shared<Hdf5Planes>(files_, array_, layout_, frames);
  if (planes->locate(image)) return image;
  image.fetch = std::bind_front(&Hdf5Planes::fetch, planes);
  image.fills_cache = planes->fills_cache();
  return image;
}

StoredImage Hdf5Images::all() const {
  if (frames() == 0)
    throw InputError("{} holds no frames; check that the scan was finished", to_text(array_.parts().front().place));
  std::vector<int64_t> every(frames());
  std::iota(every.begin(), every.end(), 0);
  return image_of(every);
}

}  // namespace twinvox
