#include "cuda/ct/view_corrector.h"
#include "cuda/fft.cuh"

namespace twinvox::cuda {
namespace {

constexpr const char* retrieving = "phase retrieval";

/// The filter is real, so two neighbouring tiles pass through it as the real and imaginary parts of one.
struct TilePairs {
  PhaseFilter filter;
  Complex<float>* points;
  int64_t first_tile_row, tile_rows, pairs, height;

  struct Line {
    int64_t view, tile_row, pair;
    int y;
    Complex<float>* points;
  };
  __device__ Line line(int64_t index) const {
    const int64_t tile = index / filter.y.transform;
    return {tile / pairs / tile_rows, first_tile_row + tile / pairs % tile_rows, tile % pairs,
            static_cast<int>(index % filter.y.transform), points + index * filter.x.transform};
  }
};

struct TransformTileRows {
  TilePairs tiles;
  ViewBand from;

  __device__ void operator()(int64_t index, const BlockFft& block) const {
    const TilePairs::Line line = tiles.line(index);
    const float* row = from.row(line.view, tiles.filter.y.source(line.tile_row, line.y, tiles.height));
    const auto at = [&](int64_t tile, int x) { return expf(-row[tiles.filter.x.source(tile, x, from.columns)]); };
    for_each_point(block.length, [&](int x) { block.points[x] = {at(2 * line.pair, x), at(2 * line.pair + 1, x)}; });
    block.forward();
    for_each_point(block.length, [&](int x) { line.points[x] = block.points[x]; });
  }
};

struct FilterTileColumns {
  TilePairs tiles;

  __device__ void operator()(int64_t index, const BlockFft& block) const {
    const PhaseFilter& filter = tiles.filter;
    const int64_t width = filter.x.transform;
    Complex<float>* column = tiles.points + index / width * width * block.length + index % width;
    const float term = filter.x.term(static_cast<int>(index % width));
    for_each_point(block.length, [&](int y) { block.points[y] = column[y * width]; });
    block.forward();
    for_each_point(block.length, [&](int y) {
      const float gain = filter.gain(term, filter.y.term(y));
      block.points[y] = {gain * block.points[y].re, gain * block.points[y].im};
    });
    block.inverse();
    for_each_point(block.length, [&](int y) { column[y * width] = block.points[y]; });
  }
};

struct RestoreTileRows {
  TilePairs tiles;
  ViewBand to;
  const double* polynomial;
  int terms;

  __device__ void operator()(int64_t index, const BlockFft& block) const {
    const TilePairs::Line line = tiles.line(index);
    const PhaseFilter::Axis &across = tiles.filter.x, &along = tiles.filter.y;
    const int64_t row = along.start(line.tile_row) + line.y;
    if (line.y < along.margin || line.y >= along.margin + along.kept() || row < to.rows.begin || row >= to.rows.end)
      return;
    for_each_point(block.length, [&](int x) { block.points[x] = line.points[x]; });
    block.inverse();
    for_each_point(2 * across.kept(), [&](int k) {
      const int64_t column = 2 * line.pair * across.kept() + k;
      const float transmission =
          k < across.kept() ? block.points[across.margin + k].re : block.points[across.margin + k - across.kept()].im;
      if (column < to.columns)
        to.row(line.view, row)[column] =
            polynomial_of(-logf(Logarithm().transmission(transmission)), polynomial, terms);
    });
  }
};

int64_t tile_points(const ViewCorrection& correction, int64_t rows, int64_t views) {
  const PhaseFilter& filter = *correction.phase;
  const int64_t tile_rows =
      std::min(divide_up(rows, filter.y.kept()) + 1, filter.y.tiles_of({0, correction.size[1]}).size());
  return views * tile_rows * filter.pairs(correction.size[0]) * filter.x.transform * filter.y.transform;
}

}  // namespace

int64_t PhaseKernel::device_bytes(const Device& device, const ViewCorrection& correction, int64_t rows, int64_t views) {
  return LineFft::device_bytes(device, correction.phase->x.transform) +
         LineFft::device_bytes(device, correction.phase->y.transform) + 8 * tile_points(correction, rows, views);
}

PhaseKernel::PhaseKernel(Device& device, const ViewCorrection& correction, int64_t rows, int64_t views)
    : correction_(correction),
      across_(device, correction.phase->x.transform, retrieving),
      along_(device, correction.phase->y.transform, retrieving),
      tiles_(device, tile_points(correction, rows, views), retrieving) {}

void PhaseKernel::launch(const ViewBand& from, const ViewBand& to, int64_t views, const double* polynomial) const {
  const PhaseFilter& filter = *correction_.phase;
  const Range tile_rows = filter.y.tiles_of(to.rows);
  const TilePairs tiles{
      filter, tiles_.data(), tile_rows.begin, tile_rows.size(), filter.pairs(to.columns), correction_.size[1]};
  const int64_t count = views * tiles.tile_rows * tiles.pairs;
  across_.for_each_line(count * filter.y.transform, TransformTileRows{tiles, from});
  along_.for_each_line(count * filter.x.transform, FilterTileColumns{tiles});
  across_.for_each_line(count * filter.y.transform,
                        RestoreTileRows{tiles, to, polynomial, static_cast<int>(correction_.polynomial.size())});
}

}  // namespace twinvox::cuda
