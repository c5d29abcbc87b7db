#include "io/hdf5/hdf5_array.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/grid.h"
#include "core/text.h"

namespace twinvox {
namespace {

constexpr int deepest_virtual_set = 8;

/// The indices that a selection takes along an axis. Nothing if they do not fit in it.
std::optional<Shape> selected(const std::vector<Hdf5Blocks>& selection, const Shape& shape, size_t axis) {
  if (!selection.empty() && selection.size() != shape.size()) return std::nullopt;
  const int64_t size = shape[axis];
  Hdf5Blocks blocks = selection.empty() ? Hdf5Blocks{.block = size} : selection[axis];
  if (blocks.start < 0 || blocks.start > size || blocks.stride < 1 || blocks.stride > max_grid_samples)
    return std::nullopt;
  if (blocks.block == -1) blocks.block = size - blocks.start;
  if (blocks.count == -1) blocks.count = divide_up(size - blocks.start, blocks.stride);
  if (blocks.count < 0 || blocks.count > size || blocks.block < 0 || blocks.block > size ||
      blocks.count * blocks.block > size || blocks.start + (blocks.count - 1) * blocks.stride + blocks.block > size)
    return std::nullopt;
  Shape indices(blocks.count * blocks.block);
  for (int64_t at = 0; at < std::ssize(indices); ++at)
    indices[at] = blocks.start + at / blocks.block * blocks.stride + at % blocks.block;
  return indices;
}

struct SelectedFrames {
  Shape frames{0};
  Shape sizes;         ///< Of what is taken from each.
  double samples = 1;  ///< Their product.
  bool is_whole = true;
};

std::optional<SelectedFrames> selected_frames(const std::vector<Hdf5Blocks>& selection, const Hdf5Array::Part& part) {
  SelectedFrames found;
  for (size_t axis = 0; axis < part.set.shape.size(); ++axis) {
    const std::optional<Shape> indices = selected(selection, part.set.shape, axis);
    if (!indices) return std::nullopt;
    if (axis == 0 && !part.is_one_frame) {
      found.frames = *indices;
      continue;
    }
    found.sizes.push_back(std::ssize(*indices));
    found.samples *= static_cast<double>(indices->size());
    found.is_whole &= std::ssize(*indices) == part.set.shape[axis];
  }
  return found;
}

void check_readable(const Hdf5Place& place, const std::optional<Hdf5Dataset>& set) {
  const std::string name = to_text(place);
  if (!set || set->kind > Hdf5Dataset::Kind::other_number)
    throw InputError("{} holds no numbers; check that the file is whole, and export it again", name);
  const auto is_odd = [](int64_t size) { return size < 0 || size > max_axis_samples; };
  const auto is_odd_chunk = [](int64_t size) { return size < 1 || size > max_grid_samples; };
  if (std::ranges::any_of(set->shape, is_odd) || std::ranges::any_of(set->chunk, is_odd_chunk) ||
      (set->layout == Hdf5Dataset::Layout::chunked && set->chunk.size() != set->shape.size())) {
    throw InputError("{} claims the size {}, past the limit of {} an axis, or chunks that do not fit; it seems damaged",
                     name, fmt::join(set->shape, " x "), max_axis_samples);
  }
  if (set->layout == Hdf5Dataset::Layout::raw_files)
    throw InputError("{} keeps its values in raw files, which twinvox does not read; copy them into HDF5", name);
  for (const Hdf5Filter& filter : set->filters) {
    if (filter.is_available) continue;
    static const std::map<int, std::string> names{{307, "bzip2"}, {32000, "LZF"},        {32001, "Blosc"},
                                                  {32004, "LZ4"}, {32008, "bitshuffle"}, {32015, "Zstandard"}};
    throw InputError(
        "{} is compressed with the filter {} ({}), whose plug-in is missing. Set HDF5_PLUGIN_PATH to a folder that has "
        "it, or save the scan with gzip",
        name, names.contains(filter.id) ? names.at(filter.id) : excerpt(filter.name), filter.id);
  }
}

}  // namespace

Hdf5Array::Hdf5Array(Hdf5Files& files, const Hdf5Place& place, size_t frame_axes)
    : files_(files), frame_axes_(frame_axes) {
  add_part(place, 0);
}

int Hdf5Array::add_part(const Hdf5Place& place, int depth) {
  if (depth > deepest_virtual_set) {
    throw InputError("{} lies within more than {} virtual data sets; save the scan as a plain one", to_text(place),
                     deepest_virtual_set);
  }
  const auto [entry, is_new] = known_.emplace(std::pair(place.file, place.name), std::ssize(parts_));
  const int part = entry->second;
  if (!is_new) return part;
  const std::optional<Hdf5Dataset> set = files_.dataset(place);
  check_readable(place, set);
  files_.mark_used(place);
  parts_.push_back({place, *set, set->shape.size() <= frame_axes_});
  // Until it is traced, a virtual data set holds nothing: it may name itself.
  const bool is_mapped = set->layout == Hdf5Dataset::Layout::mapped;
  frames_.emplace_back(parts_.back().is_one_frame ? 1 : set->shape.front());
  for (int64_t at = 0; !is_mapped && at < std::ssize(frames_[part]); ++at) frames_[part][at] = {part, at};
  if (is_mapped) frames_[part] = mapped_frames(part, depth);
  return part;
}

std::vector<Hdf5Array::Frame> Hdf5Array::mapped_frames(int part, int depth) {
  const Part whole = parts_[part];
  std::vector<Frame> frames(frames_[part].size());
  std::vector<double> samples(frames.size());  // Of frames that the library must put together.
  for (const Hdf5Mapping& mapping : whole.set.mappings) {
    const Hdf5Target target = files_.follow(whole.place, mapping.source);
    if (!target.place) {
      throw InputError("the virtual data set {} needs {}; copy the whole scan, with its folders", to_text(whole.place),
                       target.break_in_link);
    }
    const int source = add_part(*target.place, depth + 1);
    const Hdf5Dataset& set = parts_[source].set;
    const auto from = selected_frames(mapping.from, parts_[source]), to = selected_frames(mapping.to, whole);
    const auto total = [](const SelectedFrames& some) {
      return some.samples * static_cast<double>(some.frames.size());
    };
    if (!from || !to || total(*from) != total(*to)) {
      throw InputError("the virtual data set {} takes other frames than {} holds; check that the scan was finished",
                       to_text(whole.place), to_text(*target.place));
    }
    if (from->is_whole && to->is_whole && from->sizes == to->sizes && set.kind == whole.set.kind &&
        set.bytes == whole.set.bytes && set.is_big_endian == whole.set.is_big_endian) {
      for (size_t at = 0; at < std::min(to->frames.size(), from->frames.size()); ++at)
        frames[to->frames[at]] = frames_[source][from->frames[at]];
    } else if (std::ranges::all_of(from->frames, [&](int64_t at) { return is_written(frames_[source][at]); })) {
      for (const int64_t at : to->frames) samples[at] += to->samples;
    }
  }
  const double needed = selected_frames({}, whole)->samples;
  for (int64_t at = 0; at < std::ssize(frames); ++at) {
    if (samples[at] >= needed || (samples[at] > 0 && frames[at].part >= 0)) frames[at] = {part, at};
  }
  return frames;
}

bool Hdf5Array::is_written(const Frame& frame) const {
  if (frame.part < 0) return false;
  const Part& part = parts_[frame.part];
  const Hdf5Dataset& set = part.set;
  if (set.layout != Hdf5Dataset::Layout::chunked)
    return set.layout != Hdf5Dataset::Layout::contiguous || set.offset >= 0;
  double chunks = 1;
  for (size_t axis = 0; axis < set.shape.size(); ++axis)
    chunks *= static_cast<double>(divide_up(set.shape[axis], set.chunk[axis]));
  if (static_cast<double>(set.written_chunks) == chunks) return true;
  const size_t first_axis = part.is_one_frame ? 0 : 1;
  Shape corner(set.shape.size());
  if (!part.is_one_frame) corner[0] = frame.index / set.chunk[0] * set.chunk[0];
  bool is_there = true;
  files_.call(part.place.file, [&](Hdf5Reader& reader) {
    for (size_t axis = first_axis; (is_there = reader.has_chunk(part.place, corner));) {
      for (axis = first_axis; axis < corner.size() && (corner[axis] += set.chunk[axis]) >= set.shape[axis]; ++axis)
        corner[axis] = 0;
      if (axis == corner.size()) return;
    }
  });
  return is_there;
}

Hdf5Array::Frame Hdf5Array::frame(int64_t index) const {
  const Frame found = frames_.front()[index];
  if (is_written(found)) return found;
  throw InputError("{} {} of {}, counted from 0, was never written; check that the scan was finished",
                   frame_axes_ == 0 ? "value" : "frame", index, to_text(parts_.front().place));
}

std::vector<double> read_numbers(Hdf5Files& files, const Hdf5Place& place) {
  const Hdf5Array array(files, place, 0);
  const Shape& shape = array.parts().front().set.shape;
  if (shape.size() > 1 && std::count(shape.begin() + 1, shape.end(), 1) < std::ssize(shape) - 1)
    throw InputError("{} is a table of {}; save it as one list", to_text(place), fmt::join(shape, " x "));
  std::vector<double> values(array.frames());
  for (int64_t at = 0; at < array.frames(); ++at) array.frame(at);
  if (values.empty()) return values;
  files.call(place.file, [&](Hdf5Reader& reader) {
    reader.read(place, Shape(shape.size()), shape, Hdf5Reader::As::float64, values.data());
  });
  return values;
}

}  // namespace twinvox
