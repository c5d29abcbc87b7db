#include "dwi/cleaning/ringing.h"

#include <deque>

#include "backend/require_within.h"
#include "backend/teams.h"
#include "core/vector.h"

namespace twinvox {
namespace {

/// Chebyshev's nodes, through which a polynomial errs least.
double exact_shift(int k) { return 0.5 * std::sin(pi * (k - (exact_shifts - 1) / 2.0) / exact_shifts); }

/// The smaller come first, and win a tie.
std::vector<TriedShift> shifts_to_try() {
  std::vector<TriedShift> shifts(tried_shifts);
  for (int place = 0; place < tried_shifts; ++place) {
    const int steps = (place + 1) / 2;
    const double voxels = (place % 2 == 0 ? -1.0 : 1.0) * steps / (tried_shifts - 1);
    shifts[place].voxels = static_cast<float>(voxels);
    for (int k = 0; k < exact_shifts; ++k) {
      double weight = 1;
      for (int other = 0; other < exact_shifts; ++other) {
        if (other != k) weight *= (voxels - exact_shift(other)) / (exact_shift(k) - exact_shift(other));
      }
      shifts[place].weights[k] = static_cast<float>(weight);
    }
  }
  return shifts;
}

/// The weight of a sample at this distance, when a line that repeats is interpolated by its Fourier series.
double periodic_sinc(double distance, int count) {
  const double half_angle = pi * distance / count;
  if (std::abs(std::sin(half_angle)) < 1e-12) return 1;
  return std::sin(pi * distance) / (count * (count % 2 == 0 ? std::tan(half_angle) : std::sin(half_angle)));
}

std::vector<float> shift_matrix(const ShiftedLine& line, int length) {
  std::vector<float> matrix(int64_t{exact_shifts} * line.rows() * length), kernel(line.count);
  for (int k = 0; k < exact_shifts; ++k) {
    for (int distance = 0; distance < line.count; ++distance)
      kernel[distance] = static_cast<float>(periodic_sinc(distance + exact_shift(k), line.count));
    for (int row = 0; row < line.rows(); ++row) {
      float* weights = &matrix[(int64_t{k} * line.rows() + row) * length + line.first];
      for (int64_t at = 0; at < line.count; ++at)
        weights[at * line.stride] = kernel[(row - shift_reach - at + int64_t{2} * line.count) % line.count];
    }
  }
  return matrix;
}

std::vector<float> hartley_matrix(int count) {
  std::vector<float> matrix(int64_t{count} * padded_row(count));
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t column = 0; column < count; ++column) {
      const double angle = 2 * pi * static_cast<double>(row * column % count) / count;
      matrix[row * padded_row(count) + column] =
          static_cast<float>((std::cos(angle) + std::sin(angle)) / std::sqrt(count));
    }
  }
  return matrix;
}

/// Ringing down the slice lies at high frequencies down it, and at low ones across.
std::vector<float> share_treated_down(int width, int height) {
  std::vector<float> share(int64_t{height} * padded_row(width));
  for (int64_t y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const double across = 1 + std::cos(2 * pi * x / width),
                   down = 1 + std::cos(2 * pi * static_cast<double>(y) / height);
      share[y * padded_row(width) + x] = static_cast<float>(across + down > 1e-12 ? across / (across + down) : 0.5);
    }
  }
  return share;
}

/// Holds tables where a backend's steps can read them.
class SliceTables {
 public:
  explicit SliceTables(Loops& loops) : loops_(loops) {}

  const float* add(std::vector<float> table) {
    return mirrors_.emplace_back(Buffer<const float>::mirror(loops_, tables_.emplace_back(std::move(table)))).data();
  }

  SliceAxis axis_of(Int3 size, int axis, bool is_partial) {
    const int count = size[axis];
    SliceAxis described{count, stride_of(axis, size), add(hartley_matrix(count)), {{count}, {}, {}}};
    for (int first = 0; first < 2 && is_partial; ++first)
      described.lines[1 + first] = {(count + 1 - first) / 2, first, 2};
    for (ShiftedLine& line : described.lines) {
      if (line.count > 0) line.shifts = add(shift_matrix(line, count));
    }
    return described;
  }

  int64_t bytes() const {
    int64_t floats = 0;
    for (const std::vector<float>& table : tables_) floats += std::ssize(table);
    return 4 * floats;
  }

 private:
  Loops& loops_;
  std::deque<std::vector<float>> tables_;
  std::vector<Buffer<const float>> mirrors_;
};

std::array<int, 2> axes_within(int slice_axis) { return {slice_axis == 0 ? 1 : 0, slice_axis == 2 ? 1 : 2}; }

}  // namespace

void check_ringing(const std::string& name, const CentredGrid& grid, const RingingSettings& settings) {
  constexpr int fewest = 8, most = 1024;
  const auto [across, down] = axes_within(settings.slice_axis);
  if (std::min(grid.size[across], grid.size[down]) < fewest || std::max(grid.size[across], grid.size[down]) > most) {
    throw InputError(
        "{} has slices of {} x {} voxels across its axis {}, and ringing is removed from those of {} to {} a side; "
        "check --slice-axis",
        name, grid.size[across], grid.size[down], "ijk"[settings.slice_axis], fewest, most);
  }
  if (settings.partial_axis == settings.slice_axis)
    throw InputError("--partial-fourier names the axis across the slices of {}; name its phase-encoding axis", name);
}

void remove_ringing(std::span<float> samples, const CentredGrid& grid, const RingingSettings& settings,
                    Backend& backend, const Limits& limits, const std::function<void(double)>& progress) {
  Loops& loops = backend.loops("degibbs");
  const auto [across, down] = axes_within(settings.slice_axis);
  SliceTables tables(loops);
  const std::vector<TriedShift> shifts = shifts_to_try();
  const auto tried = Buffer<const TriedShift>::mirror(loops, shifts);
  UnringSlice step{.across = tables.axis_of(grid.size, across, settings.partial_axis == across),
                   .down = tables.axis_of(grid.size, down, settings.partial_axis == down),
                   .slices = grid.size[settings.slice_axis],
                   .slice_stride = stride_of(settings.slice_axis, grid.size),
                   .share = tables.add(share_treated_down(grid.size[across], grid.size[down])),
                   .tried = tried.data()};

  const int64_t volume_bytes = 4 * grid.voxels(), volumes = std::ssize(samples) / grid.voxels();
  const int64_t least = tables.bytes() + 4 * step.scratch_floats() + volume_bytes;
  if (!loops.is_on_host()) require_within(limits, {0, least}, "a volume and its shifted lines");
  const int64_t spare = std::max<int64_t>(buffer_bytes(loops, limits) - least, 0) / 2;
  const Teams teams(loops, step.scratch_floats(), UnringSlice::gpu_threads, spare);
  step.scratch = teams.scratch();
  constexpr int64_t slices_per_team = 4;  // Few teams then idle at the end of a batch.
  const int64_t batch =
      std::min(divide_up(slices_per_team * step.scratch.teams, step.slices), 1 + spare / volume_bytes);
  for (const Range run : split({0, volumes}, batch)) {
    const std::span<float> part = samples.subspan(run.begin * grid.voxels(), run.size() * grid.voxels());
    const auto there = Buffer<float>::mirror(loops, part);
    step.samples = there.data();
    loops.in_teams(run.size() * step.slices, step);
    there.download(part);
    progress(static_cast<double>(run.size()) / static_cast<double>(volumes));
  }
}

}  // namespace twinvox
