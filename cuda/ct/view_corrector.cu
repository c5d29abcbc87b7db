#include "cuda/ct/view_corrector.h"

#include "cuda/fft.cuh"

namespace twinvox::cuda {
namespace {

constexpr const char* correcting = "correct";
constexpr int row_threads = 256;

/// Calls `work(view, row)` on all threads of a block.
template <typename Work>
__global__ void __launch_bounds__(row_threads) correct_rows(Work work, int64_t first, Range rows) {
  const int64_t line = first + blockIdx.x, height = rows.end - rows.begin;
  work(line / height, rows.begin + line % height);
}

template <typename Work>
void for_each_row(Device& device, int64_t views, const ViewBand& band, const Work& work) {
  for (const Range lines : split({0, views * band.rows.size()}, device.blocks_per_launch(16 * int64_t{band.columns}))) {
    correct_rows<<<lines.size(), row_threads, 0, device.stream()>>>(work, lines.begin, band.rows);
    device.launched(correcting);
  }
}

/// The thread at the start of a gap fills all of it.
template <typename Read>
__device__ void write_bridged(int width, float if_none, const Read& at, float* row) {
  for_each_point(width, [&](int x) {
    const float value = at(x);
    if (!isnan(value)) {
      row[x] = value;
    } else if (x == 0 || !isnan(at(x - 1))) {
      bridge_gap(x, width, if_none, at, row);
    }
  });
}

template <typename Stored>
struct DivideByFlats {
  const float* stored;
  int64_t stored_stride;
  ViewBand flats;  // The dark image, and then each beam.
  const Exposure* exposures;
  ViewBand out;

  __device__ void operator()(int64_t view, int64_t row) const {
    const Stored* counts =
        reinterpret_cast<const Stored*>(stored + view * stored_stride) + (row - out.rows.begin) * out.columns;
    float* target = out.row(view, row);
    if (exposures == nullptr) return for_each_point(out.columns, [&](int x) { target[x] = counts[x]; });
    const Exposure exposure = exposures[view];
    const float *dark = flats.row(0, row), *one = flats.row(1 + exposure.flats[0], row),
                *other = flats.row(1 + exposure.flats[1], row);
    write_bridged(
        out.columns, 1, [&](int x) { return exposure.transmission(counts[x], dark[x], one[x], other[x]); }, target);
  }
};

struct RemoveZingers {
  ViewBand in, out;
  float excess;

  __device__ void operator()(int64_t view, int64_t row) const {
    const float *above = in.row(view, row > in.rows.begin ? row - 1 : row),
                *below = in.row(view, row + 1 < in.rows.end ? row + 1 : row);
    for_each_point(out.columns, [&](int x) {
      out.row(view, row)[x] =
          without_zinger(above, in.row(view, row), below, max(x - 1, 0), x, min(x + 1, out.columns - 1), excess);
    });
  }
};

struct Integrate {
  ViewBand in, out, faults;
  int first_column, first_row, bin_x, bin_y;
  bool rounds, takes_logarithm;
  Logarithm logarithm;
  const float* drift;
  const double* polynomial;
  int terms;
  int64_t first_view, views, fault_sectors;

  __device__ float binned(const float* pixels) const {
    if (bin_x * bin_y == 1) return *pixels;
    double sum = 0;
    for (int y = 0; y < bin_y; ++y)
      for (int x = 0; x < bin_x; ++x) sum += pixels[int64_t{y} * in.columns + x];
    return bin_mean(sum, bin_x * bin_y, rounds);
  }

  __device__ void operator()(int64_t view, int64_t row) const {
    const float* pixels = in.row(view, first_row + row * bin_y) + first_column;
    const float* fault =
        fault_sectors > 0 ? faults.row(sector_of(first_view + view, views, fault_sectors), row) : nullptr;
    const float air = drift != nullptr ? drift[first_view + view] : 0;
    const auto at = [&](int x) {
      const float value = binned(pixels + int64_t{x} * bin_x);
      const float integral = takes_logarithm ? -logf(logarithm.transmission(value)) : value;
      return polynomial_of(integral - air, polynomial, terms) - (fault != nullptr ? fault[x] : 0);
    };
    write_bridged(out.columns, 0, at, out.row(view, row));
  }
};

int64_t stored_floats(const FdkCapacity& capacity) { return capacity.stored_rows * capacity.correction->stored[0]; }

/// Few enough to pass from one kernel to the next through the card's cache.
int64_t views_at_once(const FdkCapacity& capacity) {
  constexpr int64_t cached_floats = 1 << 22;
  return std::clamp<int64_t>(cached_floats / std::max<int64_t>(1, stored_floats(capacity)), 1, capacity.batch_views);
}

int64_t work_floats(const FdkCapacity& capacity) { return 2 * views_at_once(capacity) * stored_floats(capacity); }

int64_t flat_floats(const FdkCapacity& capacity) {
  const FlatField* field = capacity.correction->flat_field;
  return field == nullptr ? 0 : (1 + std::ssize(field->beams)) * stored_floats(capacity);
}

int64_t fault_floats(const FdkCapacity& capacity) {
  const ViewCorrection& correction = *capacity.correction;
  return correction.fault_sectors * (capacity.stored_rows / correction.bin[1]) * correction.size[0];
}

std::span<const Exposure> exposures_of(const ViewCorrection& correction) {
  return correction.flat_field == nullptr ? std::span<const Exposure>() : correction.flat_field->exposures;
}

}  // namespace

int64_t ViewCorrector::device_bytes(const Device& device, const FdkCapacity& capacity) {
  const ViewCorrection& correction = *capacity.correction;
  const size_t tables =
      correction.drift.size_bytes() + exposures_of(correction).size_bytes() + correction.polynomial.size_bytes();
  return 4 * (work_floats(capacity) + flat_floats(capacity) + fault_floats(capacity)) + static_cast<int64_t>(tables) +
         (correction.phase
              ? PhaseKernel::device_bytes(device, correction, capacity.measured_rows, views_at_once(capacity))
              : 0);
}

ViewCorrector::ViewCorrector(Device& device, const FdkCapacity& capacity)
    : device_(device),
      correction_(*capacity.correction),
      views_at_once_(views_at_once(capacity)),
      stored_floats_(stored_floats(capacity)),
      work_(device, work_floats(capacity), correcting),
      flats_(device, flat_floats(capacity), correcting),
      faults_(device, fault_floats(capacity), correcting),
      drift_(device, correction_.drift, correcting),
      exposures_(device, exposures_of(correction_), correcting),
      polynomial_(device, correction_.polynomial, correcting) {
  if (correction_.phase) phase_.emplace(device, correction_, capacity.measured_rows, views_at_once_);
}

void ViewCorrector::begin_rows(Range rows) {
  const auto copy = [&](const float* image, Range some, int64_t columns, float* bands, int64_t index) {
    const int64_t floats = some.size() * columns;
    device_.check(cudaMemcpyAsync(bands + index * floats, image + some.begin * columns, 4 * floats,
                                  cudaMemcpyHostToDevice, device_.stream()),
                  "upload");
  };
  const FlatField* field = correction_.flat_field;
  for (int64_t index = 0; field != nullptr && index <= std::ssize(field->beams); ++index) {
    copy((index == 0 ? field->dark : field->beams[index - 1]).data(), correction_.stored_rows(rows),
         correction_.stored[0], flats_.data(), index);
  }
  const Size3& size = correction_.size;
  for (int64_t sector = 0; sector < correction_.fault_sectors; ++sector)
    copy(correction_.faults + sector * size[0] * size[1], correction_.mended_rows(rows), size[0], faults_.data(),
         sector);
}

void ViewCorrector::launch(Range views, const float* stored, int64_t stored_stride, const ViewBand& result) const {
  for (const Range few : split(views, views_at_once_)) {
    ViewBand part = result;
    part.pixels += (few.begin - views.begin) * result.view_stride;
    launch_few(few, stored + (few.begin - views.begin) * stored_stride, stored_stride, part);
  }
}

void ViewCorrector::launch_few(Range views, const float* stored, int64_t stored_stride, const ViewBand& result) const {
  const ViewCorrection& correction = correction_;
  const auto band = [](float* pixels, Range rows, int64_t columns) {
    return ViewBand{pixels, rows.size() * columns, rows, static_cast<int>(columns)};
  };
  const Range stored_rows = correction.stored_rows(result.rows), mended_rows = correction.mended_rows(result.rows);
  ViewBand counts = band(work_.data(), stored_rows, correction.stored[0]);
  ViewBand spare = band(work_.data() + views_at_once_ * stored_floats_, stored_rows, correction.stored[0]);
  const ViewBand flats = band(flats_.data(), stored_rows, correction.stored[0]);
  const Exposure* exposures = flats_.size() > 0 ? exposures_.data() + correction.first[2] + views.begin : nullptr;
  if (correction.holds_counts) {
    for_each_row(device_, views.size(), counts,
                 DivideByFlats<uint16_t>{stored, stored_stride, flats, exposures, counts});
  } else {
    for_each_row(device_, views.size(), counts, DivideByFlats<float>{stored, stored_stride, flats, exposures, counts});
  }
  if (correction.zinger_excess > 0) {
    for_each_row(device_, views.size(), spare, RemoveZingers{counts, spare, correction.zinger_excess});
    std::swap(counts, spare);
  }
  const ViewBand mended = phase_ ? band(spare.pixels, mended_rows, result.columns) : result;
  for_each_row(device_, views.size(), mended,
               Integrate{.in = counts,
                         .out = mended,
                         .faults = band(faults_.data(), mended_rows, result.columns),
                         .first_column = static_cast<int>(correction.first[0]),
                         .first_row = static_cast<int>(correction.first[1]),
                         .bin_x = static_cast<int>(correction.bin[0]),
                         .bin_y = static_cast<int>(correction.bin[1]),
                         .rounds = correction.rounds,
                         .takes_logarithm = correction.logarithm.has_value(),
                         .logarithm = correction.logarithm.value_or(Logarithm()),
                         .drift = drift_.size() > 0 ? drift_.data() : nullptr,
                         .polynomial = polynomial_.data(),
                         .terms = phase_ ? 0 : static_cast<int>(polynomial_.size()),
                         .first_view = views.begin,
                         .views = correction.size[2],
                         .fault_sectors = correction.fault_sectors});
  if (phase_) phase_->launch(mended, result, views.size(), polynomial_.data());
}

}  // namespace twinvox::cuda
