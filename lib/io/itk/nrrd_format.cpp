#include <NrrdIO.h>

#include <memory>
#include <mutex>

#include "core/error.h"
#include "core/text.h"
#include "io/file/gzip.h"
#include "io/image/formats.h"
#include "io/image/header_fields.h"

// This goes to NrrdIO itself, since ITK's reader drops a file's units and cannot take a series.

namespace twinvox {
namespace {

using NrrdImage = std::unique_ptr<Nrrd, Nrrd* (*)(Nrrd*)>;

std::mutex nrrd_mutex;  // NrrdIO keeps its errors in a global.

[[noreturn]] void reject_nrrd(const Path& path) {
  const std::unique_ptr<char, void (*)(void*)> error(biffGetDone(NRRD), std::free);
  // The last line has the cause, after the names of the library and of a function.
  std::string_view cause = error ? words(error.get(), "\n").back() : "";
  if (const size_t colon = cause.find(": "); colon != std::string_view::npos) cause.remove_prefix(colon + 2);
  throw InputError("{} is damaged or truncated ({}); copy or export it again", path.string(), trimmed(cause));
}

NrrdImage load_nrrd(const Path& path, bool with_pixels) {
  const std::scoped_lock lock(nrrd_mutex);
  NrrdImage nrrd(nrrdNew(), nrrdNuke);
  const std::unique_ptr<NrrdIoState, NrrdIoState* (*)(NrrdIoState*)> state(nrrdIoStateNew(), nrrdIoStateNix);
  state->skipData = with_pixels ? 0 : 1;
  if (nrrdLoad(nrrd.get(), path.c_str(), state.get()) != 0) reject_nrrd(path);
  return nrrd;
}

PixelType pixel_type(const Path& path, const Nrrd& nrrd) {
  // In the order of PixelType.
  constexpr std::array types{nrrdTypeUChar, nrrdTypeChar,   nrrdTypeUShort, nrrdTypeShort, nrrdTypeUInt,
                             nrrdTypeInt,   nrrdTypeULLong, nrrdTypeLLong,  nrrdTypeFloat, nrrdTypeDouble};
  const auto* found = std::ranges::find(types, nrrd.type);
  if (found == types.end()) throw InputError("{} holds no numbers; save it with integer or real pixels", path.string());
  return static_cast<PixelType>(found - types.begin());
}

/// What each of the file's axes counts.
struct AxisRoles {
  explicit AxisRoles(const Nrrd& nrrd) {
    const std::span axes(nrrd.axis, nrrd.dim);
    const auto has_direction = [](const NrrdAxisInfo& axis) { return std::isfinite(axis.spaceDirection[0]); };
    const bool is_directed = std::ranges::any_of(axes, has_direction);
    for (unsigned index = 0; index < nrrd.dim; ++index) {
      const int kind = axes[index].kind;
      const bool is_domain = kind == nrrdKindUnknown || nrrdKindIsDomain(kind) != 0;
      if ((is_directed ? has_direction(axes[index]) : is_domain) && space.size() < 3) {
        space.push_back(index);
      } else {
        const bool is_series = is_domain || kind == nrrdKindList || (kind == nrrdKindVector && index == 3);
        (is_series ? frames : channels).push_back(index);
      }
    }
  }

  /// As a StoredImage has them in memory.
  std::vector<unsigned> order() const {
    std::vector<unsigned> all = channels;
    for (const auto* axes : {&space, &frames}) all.insert(all.end(), axes->begin(), axes->end());
    return all;
  }

  std::vector<unsigned> channels, space, frames;
};

/// From the file's own space and units.
Vec3 in_lps(const Nrrd& nrrd, const double* coordinates, StoredImage& image) {
  const bool is_ras = nrrd.space == nrrdSpaceRightAnteriorSuperior || nrrd.space == nrrdSpaceRightAnteriorSuperiorTime;
  const bool is_las = nrrd.space == nrrdSpaceLeftAnteriorSuperior || nrrd.space == nrrdSpaceLeftAnteriorSuperiorTime;
  Vec3 point{is_ras ? -1.0 : 1.0, is_ras || is_las ? -1.0 : 1.0, 1};
  for (int axis = 0; axis < 3; ++axis) {
    const char* unit = nrrd.spaceUnits[axis];
    const bool is_given = axis < static_cast<int>(nrrd.spaceDim) && std::isfinite(coordinates[axis]);
    point[axis] *=
        is_given ? coordinates[axis] * millimetres_in(unit == nullptr ? "" : unit, axis, image).value_or(1) : 0;
  }
  return point;
}

void place_nrrd(const Nrrd& nrrd, const AxisRoles& roles, StoredImage& image) {
  Grid& grid = image.grid;
  grid.origin = in_lps(nrrd, nrrd.spaceOrigin, image);
  for (int axis = 0; axis < std::ssize(roles.space); ++axis) {
    const NrrdAxisInfo& info = nrrd.axis[roles.space[axis]];
    grid.size[axis] = static_cast<int64_t>(std::min<size_t>(info.size, max_grid_samples));
    Vec3 step = in_lps(nrrd, info.spaceDirection, image);
    if (!std::isfinite(info.spaceDirection[0])) {
      const double millimetres = millimetres_in(info.units == nullptr ? "" : info.units, axis, image).value_or(1);
      const bool is_cell = info.center != nrrdCenterNode;
      const double spacing = std::isfinite(info.spacing)
                                 ? info.spacing
                                 : (info.max - info.min) / static_cast<double>(info.size - (is_cell ? 0 : 1));
      step[axis] = std::isfinite(spacing) ? millimetres * spacing : 1;
      if (!std::isfinite(spacing)) image.sized_axes = std::min(image.sized_axes, axis);
      if (std::isfinite(info.min)) grid.origin[axis] = millimetres * info.min + (is_cell ? step[axis] / 2 : 0);
    }
    grid.spacing[axis] = norm(step);
    for (int row = 0; row < 3; ++row) grid.direction.rows[row][axis] = step[row] / norm(step) + 0.0;
  }
  if (roles.space.size() != 2 || std::abs(determinant(grid.direction)) > 0.999) return;
  const Vec3 normal = cross(grid.direction.column(0), grid.direction.column(1));
  for (int row = 0; row < 3; ++row) grid.direction.rows[row].z = normal[row];
}

int64_t samples_along(const Nrrd& nrrd, const std::vector<unsigned>& axes) {
  double count = 1;
  for (const unsigned axis : axes) count *= static_cast<double>(nrrd.axis[axis].size);
  return static_cast<int64_t>(std::min(count, double{INT32_MAX}));
}

/// Programs disagree on the components of vectors in any space but LPS, or with a frame of their own.
Vectors vectors_of(const Nrrd& nrrd, const AxisRoles& roles) {
  if (nrrd.dim != 4 || roles.space.size() != 3) return Vectors::unmarked;
  const int kind = nrrd.axis[roles.channels.empty() ? roles.frames.front() : roles.channels.front()].kind;
  if (kind != nrrdKindVector && kind != nrrdKind3Vector && kind != nrrdKindCovariantVector) return Vectors::unmarked;
  StoredImage ignored;
  const double ones[] = {1, 1, 1};
  bool is_plain = norm(in_lps(nrrd, ones, ignored) - Vec3{1, 1, 1}) == 0;
  for (int at = 0; at < 9; ++at) {
    if (std::abs(nrrd.measurementFrame[at / 3][at % 3] - (at % 4 == 0 ? 1 : 0)) > 1e-6) is_plain = false;
  }
  return is_plain ? Vectors::lps : Vectors::foreign;
}

double seconds_along(const NrrdAxisInfo& axis) {
  const std::string unit = axis.units == nullptr ? "" : lower_case(axis.units);
  return axis.spacing > 0 ? axis.spacing * (unit.starts_with("ms") ? 1e-3 : unit.starts_with('s') ? 1 : 0) : 0;
}

void decode_nrrd(const Path& path, const ByteSink& sink) {
  NrrdImage nrrd = load_nrrd(path, true);
  if (const std::vector<unsigned> order = AxisRoles(*nrrd).order(); !std::ranges::is_sorted(order)) {
    const std::scoped_lock lock(nrrd_mutex);
    NrrdImage ordered(nrrdNew(), nrrdNuke);
    if (nrrdAxesPermute(ordered.get(), nrrd.get(), order.data()) != 0) reject_nrrd(path);
    nrrd = std::move(ordered);
  }
  sink({static_cast<const std::byte*>(nrrd->data), nrrdElementNumber(nrrd.get()) * nrrdElementSize(nrrd.get())});
}

}  // namespace

StoredImage inspect_nrrd(const Path& path) {
  const NrrdImage nrrd = load_nrrd(path, false);
  const AxisRoles roles(*nrrd);
  StoredImage image;
  image.type = pixel_type(path, *nrrd);
  image.frames = samples_along(*nrrd, roles.frames);
  image.components = static_cast<int>(samples_along(*nrrd, roles.channels));
  if (roles.frames.size() == 1) image.frame_seconds = seconds_along(nrrd->axis[roles.frames.front()]);
  place_nrrd(*nrrd, roles, image);
  image.vectors = vectors_of(*nrrd, roles);
  check_grid(image.grid, path.string());
  image.decode = [path](const ByteSink& sink) { decode_nrrd(path, sink); };

  const HeaderFields header(path, ':', "");
  image.corrects_first_release = header.has("space units") || header.has("units") || nrrd->dim > 3;
  // The standard has no rescale, so twinvox writes one as pairs of the form key:=value.
  const auto paired = [&](const char* key) {
    const std::string value = header[key];
    return value.starts_with('=') ? parse_number(value.substr(1)) : std::nullopt;
  };
  image.rescales = {{paired("rescale_slope").value_or(1), paired("rescale_intercept").value_or(0)}};
  const std::string data_name = header["data file"] + header["datafile"], encoding = lower_case(header["encoding"]);
  if (!std::ranges::is_sorted(roles.order()) || image.components > 1 || names_several_files(data_name) ||
      header.count("line skip") + header.count("lineskip") != 0 ||
      image.frames > max_grid_samples / image.grid.samples())
    return image;
  if (encoding != "raw" && !encoding.starts_with("gz")) return image;

  image.data_file = data_name.empty() ? path : path.parent_path() / data_name;
  image.byte_swapped = lower_case(header["endian"]) == "big";
  const int64_t start = data_name.empty() ? header.end() : 0;
  const int64_t skip = header.count("byte skip") + header.count("byteskip");
  if (encoding == "raw") {
    locate_plain(image, start, skip);
  } else {
    image.decode = inflater(image.data_file, start, std::max<int64_t>(0, skip));
  }
  return image;
}

}  // namespace twinvox
