#include "ct/fdk/resampled_views.h"

#include <memory>
#include <numeric>

#include "ct/fdk/row_shear.h"
#include "maths/centred_grid.h"

namespace twinvox::ct {
namespace {

/// Rays are traced in every so many rows. Between them their homogeneous pixels are interpolated, which is exact for a
/// flat detector, and for a cylinder whose axis runs along the columns.
constexpr int64_t traced_row_step = 16;
/// In pixels. A smaller shift is rounding.
constexpr double same_place = 1e-3;

/// The rows of a view that have been read, with one copy of the first column before them and two of the last after.
class Band {
 public:
  Band(const Source& source, int64_t view, Range rows)
      : rows_(rows),
        columns_(source.grid().size[0]),
        pixels_(std::make_unique_for_overwrite<float[]>(rows.size() * (columns_ + 3))) {
    source.read(view, rows, {pixels_.get(), static_cast<size_t>(rows.size() * columns_)});
    for (int64_t row = rows.size() - 1; row >= 0; --row) {
      float* line = &pixels_[row * (columns_ + 3)];
      std::copy_backward(&pixels_[row * columns_], &pixels_[(row + 1) * columns_], line + 1 + columns_);
      line[0] = line[1], line[columns_ + 1] = line[columns_ + 2] = line[columns_];
    }
  }

  /// From column −1 on.
  const float* line(int64_t row) const {
    return &pixels_[(std::clamp(row, rows_.begin, rows_.end - 1) - rows_.begin) * (columns_ + 3)];
  }

 private:
  Range rows_;
  int64_t columns_;
  std::unique_ptr<float[]> pixels_;
};

/// Interpolation along one axis of the detector.
struct CubicSample {
  CubicSample(double place, int64_t count) {
    place = clamped(place, 0.0, static_cast<double>(count - 1));
    whole = static_cast<int64_t>(place);
    taps = cubic_taps(static_cast<float>(place - static_cast<double>(whole)));
  }
  float of(const float* line) const {
    return taps[0] * line[whole] + taps[1] * line[whole + 1] + taps[2] * line[whole + 2] + taps[3] * line[whole + 3];
  }

  int64_t whole;
  std::array<float, 4> taps;
};

/// Whether the pixels between two traced rows lie on the detector's own rows, and straight along its columns.
bool keeps_rows(std::span<const Vec3> from, std::span<const Vec3> to) {
  const double row = std::round(from[0].y / from[0].z), way = std::copysign(traced_row_step, to[0].y / to[0].z - row);
  for (size_t column = 0; column < from.size(); ++column) {
    const Vec3 first = 1 / from[column].z * from[column], last = 1 / to[column].z * to[column];
    if (!(std::abs(first.y - row) + std::abs(last.y - row - way) + std::abs(last.x - first.x) < same_place))
      return false;
  }
  return true;
}

/// `rows` count from the first traced one.
void resample_strip(const Band& band, const Size3& size, std::span<const Vec3> from, std::span<const Vec3> to,
                    Range rows, float* pixels) {
  const int64_t columns = std::ssize(from);
  if (keeps_rows(from, to)) {
    std::vector<CubicSample> samples;
    samples.reserve(columns);
    for (const Vec3& pixel : from) samples.emplace_back(pixel.x / pixel.z, size[0]);
    const int64_t first = std::llround(from[0].y / from[0].z), way = to[0].y / to[0].z > first ? 1 : -1;
    for (int64_t row = rows.begin; row < rows.end; ++row, pixels += columns) {
      const float* line = band.line(first + way * row);
      for (int64_t column = 0; column < columns; ++column) pixels[column] = samples[column].of(line);
    }
    return;
  }
  for (int64_t row = rows.begin; row < rows.end; ++row, pixels += columns) {
    const double share = static_cast<double>(row) / traced_row_step;
    for (int64_t column = 0; column < columns; ++column) {
      const Vec3 pixel = from[column] + share * (to[column] - from[column]);
      const CubicSample across(pixel.x / pixel.z, size[0]), down(pixel.y / pixel.z, size[1]);
      std::array<float, 4> blended{};
      for (int k = 0; k < 4; ++k) {
        const float* line = band.line(down.whole + k - 1) + across.whole;
        for (int tap = 0; tap < 4; ++tap) blended[tap] += down.taps[k] * line[tap];
      }
      pixels[column] = std::inner_product(blended.begin(), blended.end(), across.taps.begin(), 0.0F);
    }
  }
}

}  // namespace

void resample_view(const Source& source, int64_t view, const DetectorMap& map, std::span<const PixelColumn> columns,
                   Range rows, std::span<float> pixels) {
  if (columns.empty() || rows.empty()) return;
  const Size3& size = source.grid().size;
  const int64_t count = std::ssize(columns);
  // The same rows are traced whichever are wanted, so that slabs agree.
  const Range strips{rows.begin / traced_row_step, divide_up(rows.end, traced_row_step)};
  std::vector<Vec3> traced;
  traced.reserve((strips.size() + 1) * count);
  Interval met;
  for (int64_t strip = strips.begin; strip <= strips.end; ++strip) {
    for (const auto& [start, step] : columns) {
      const Vec3& pixel =
          traced.emplace_back(map.homogeneous(start + static_cast<double>(strip * traced_row_step) * step));
      met.add(clamped(pixel.y / pixel.z, 0.0, static_cast<double>(size[1] - 1)));
    }
  }
  const Band band(source, view,
                  intersection({static_cast<int64_t>(met.low) - 1, static_cast<int64_t>(met.high) + 3}, {0, size[1]}));
  for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
    const int64_t first = strip * traced_row_step;
    const Range own = intersection(rows, {first, first + traced_row_step});
    const auto from = std::span(traced).subspan((strip - strips.begin) * count);
    resample_strip(band, size, from.first(count), from.subspan(count, count), {own.begin - first, own.end - first},
                   &pixels[(own.begin - rows.begin) * count]);
  }
}

int64_t resampling_bytes(const Source& source, int64_t columns, int64_t rows) {
  const Size3& size = source.grid().size;
  const int64_t per_column =
      (rows / traced_row_step + 3) * int64_t{sizeof(Vec3)} + int64_t{sizeof(PixelColumn) + sizeof(CubicSample)};
  return 4 * (size[0] + 3) * size[1] + source.scratch_bytes(size[1]) + columns * per_column;
}

void FlatViews::read(int64_t view, Range rows, std::span<float> pixels) const {
  const ViewRays rays = flat_.views[view].rays(detector_);
  std::vector<PixelColumn> columns(detector_.size[0]);
  for (size_t column = 0; column < columns.size(); ++column)
    columns[column] = {rays.pixel(static_cast<double>(column), 0), rays.row_step};
  resample_view(source_, view, DetectorMap(measured_, view, source_.grid()), columns, rows, pixels);
}

}  // namespace twinvox::ct
