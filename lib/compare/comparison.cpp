#include "compare/comparison.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"
#include "io/file/table.h"
#include "io/image/image_stack.h"
#include "report/preview.h"

namespace twinvox {
namespace {

std::string text_of(const Vec3& values) {
  return fmt::format("({:.7g}, {:.7g}, {:.7g})", values.x + 0.0, values.y + 0.0, values.z + 0.0);
}

/// Its components are compared as frames.
bool holds_vectors(const StoredImage& image) {
  return image.components == 3 && image.frames == 1 && image.vectors == Vectors::lps;
}
int64_t frames_of(const StoredImage& image) { return holds_vectors(image) ? 3 : image.frames; }

void read_plane(const ImageStack& stack, int64_t plane, Range rows, std::span<double> values) {
  const int64_t planes = stack.grid().size[2];
  stack.read<double>(plane % planes, rows, values, static_cast<int>(plane / planes));
}

std::string size_of(const StoredImage& image) {
  return to_text(image.grid.size) + (frames_of(image) > 1 ? fmt::format(" x {}", frames_of(image)) : "");
}

/// Formats keep positions in float32 or a few decimals, so a thousandth of a voxel counts as the same place.
std::vector<std::string> grid_differences(const Grid& a, const Grid& b) {
  std::vector<std::string> differences;
  const auto check = [&](const std::string& what, const Vec3& first, const Vec3& second, double slack) {
    if (norm(first - second) > slack)
      differences.push_back(fmt::format("{} differs: {} and {}", what, text_of(first), text_of(second)));
  };
  check("the spacing", a.spacing, b.spacing, 1e-5 * norm(a.spacing));
  check("the origin", a.origin, b.origin, 1e-3 * norm(a.spacing) + 1e-6 * norm(a.origin));
  for (int axis = 0; axis < 3; ++axis)
    check(fmt::format("the direction of axis {}", axis), a.direction.column(axis), b.direction.column(axis), 1e-5);
  return differences;
}

ImageStack unpacked(const StoredImage& image, const Path& scratch) {
  if (image.components > 1 && !holds_vectors(image))
    throw InputError("{} has {} channels; compare one at a time", image.path.string(), image.components);
  ImageStack stack({image});
  stack.unpack(scratch);
  return stack;
}

std::optional<ImageStack> open_mask(const CompareRequest& request, const Grid& grid) {
  if (request.mask.empty()) return std::nullopt;
  const StoredImage mask = require_image(request.mask);
  if (mask.grid.size != grid.size || mask.frames > 1) {
    throw InputError("the mask {} measures {}, and the images {}; resample it to their grid", request.mask.string(),
                     size_of(mask), to_text(grid.size));
  }
  if (const auto differences = grid_differences(grid, mask.grid); !differences.empty() && !request.ignore_grid) {
    throw InputError("the mask {} is not on the images' grid: {}. Resample it, or pass --ignore-grid",
                     request.mask.string(), differences.front());
  }
  return unpacked(mask, request.scratch_folder / "mask");
}

Difference difference_of(const ImageStack& reference, const ImageStack& candidate,
                         const std::optional<ImageStack>& mask) {
  Size3 size = reference.grid().size;
  size[2] *= reference.images().front().components;
  std::vector<Difference> planes(size[2]);
  parallel_for(size[2], [&](int64_t plane) {
    Difference sum;
    for (const Range rows : split({0, size[1]}, divide_up(32768, size[0]))) {
      std::vector<double> a(rows.size() * size[0]), b(a.size()), inside(a.size(), 1);
      read_plane(reference, plane, rows, a);
      read_plane(candidate, plane, rows, b);
      if (mask) mask->read<double>(plane % mask->grid().size[2], rows, inside);
      for (int64_t at = 0; at < std::ssize(a); ++at) {
        if (std::abs(inside[at]) > 0) sum.add(a[at], b[at], (plane * size[1] + rows.begin) * size[0] + at);
      }
    }
    planes[plane] = sum;
  });
  Difference whole;
  for (const Difference& plane : planes) whole.merge(plane);
  return whole;
}

void draw_difference(const Path& path, const ImageStack& reference, const ImageStack& candidate,
                     const std::optional<ImageStack>& mask, const Size3& through, int64_t frame, double largest) {
  const Grid& grid = reference.images().front().grid;
  const auto read = [&](std::span<const int64_t> offsets) {
    std::vector<float> values;
    std::vector<double> a(grid.size[0]), b(a.size()), inside(a.size(), 1);
    int64_t loaded = -1;
    for (const int64_t offset : offsets) {
      const int64_t line = offset / grid.size[0], column = offset % grid.size[0];
      if (std::exchange(loaded, line) != line) {
        read_plane(reference, frame * grid.size[2], {line, line + 1}, a);
        read_plane(candidate, frame * grid.size[2], {line, line + 1}, b);
        if (mask) mask->read<double>(0, {line, line + 1}, inside);
      }
      values.push_back(std::abs(inside[column]) > 0 ? static_cast<float>(b[column] - a[column]) : 0);
    }
    return values;
  };
  const double limit = largest > 0 ? largest : 1;
  write_preview({path, Window{-limit, limit}}, grid, through, read);
}

void compare_images(const CompareRequest& request, const StoredImage& a, const StoredImage& b, Comparison& result) {
  result.shape =
      fmt::format("{} voxels, spacing {}, origin {}", size_of(a), text_of(a.grid.spacing), text_of(a.grid.origin));
  if (size_of(a) != size_of(b))
    return result.failures.push_back(fmt::format("the sizes differ: {} and {}", size_of(a), size_of(b)));
  if (!request.ignore_grid) result.failures = grid_differences(a.grid, b.grid);
  const std::optional<ImageStack> mask = open_mask(request, a.grid);
  const ImageStack reference = unpacked(a, request.scratch_folder / "reference");
  const ImageStack candidate = unpacked(b, request.scratch_folder / "candidate");
  const Difference& difference = result.difference.emplace(difference_of(reference, candidate, mask));
  if (difference.finite_pairs + difference.non_finite_references + difference.non_finite_values == 0) {
    throw InputError("the mask {} is empty, so nothing would be compared; give one with non-zero voxels",
                     request.mask.string());
  }
  const Size3& size = a.grid.size;
  const int64_t at = difference.largest_at, frame = at / a.grid.samples();
  const Size3 index{at % size[0], at / size[0] % size[1], at / size[0] / size[1] % size[2]};
  result.largest_at.assign(index.begin(), index.end());
  if (frames_of(a) > 1) result.largest_at.push_back(frame);
  if (!request.picture.empty())
    draw_difference(request.picture, reference, candidate, mask, index, frame, difference.largest);
}

std::vector<double> numbers_in_headings(const Table& table) {
  std::vector<double> numbers;
  for (const std::string& heading : table.headings) {
    for (const std::string_view word : words(heading, " \t,;\"=:")) {
      if (const std::optional<double> number = parse_number(word)) numbers.push_back(*number);
    }
  }
  return numbers;
}

void compare_tables(const CompareRequest& request, Comparison& result) {
  if (!request.mask.empty() || !request.picture.empty()) {
    throw InputError("{} is a table; --mask and --picture are for images", request.reference.string());
  }
  const Table a = read_table(request.reference, INT64_MAX), b = read_table(request.candidate, INT64_MAX);
  if (a.rows.empty())
    throw InputError("{} is no image, and holds no row of numbers; check the name", request.reference.string());
  const auto columns = static_cast<int64_t>(std::ranges::max(a.rows, {}, &std::vector<double>::size).size());
  result.shape = fmt::format("{} rows of {} numbers", a.rows.size(), columns);
  if (a.rows.size() != b.rows.size())
    return result.failures.push_back(fmt::format("the tables have {} and {} rows", a.rows.size(), b.rows.size()));
  if (!a.headings.empty() && !b.headings.empty() && numbers_in_headings(a) != numbers_in_headings(b)) {
    result.failures.emplace_back(
        "the lines of text above the tables hold different numbers; start them with # to leave them out");
  }
  Difference difference;
  for (int64_t row = 0; row < std::ssize(a.rows); ++row) {
    if (a.rows[row].size() != b.rows[row].size()) {
      return result.failures.push_back(
          fmt::format("row {} has {} and {} numbers", row, a.rows[row].size(), b.rows[row].size()));
    }
    for (int64_t column = 0; column < std::ssize(a.rows[row]); ++column)
      difference.add(a.rows[row][column], b.rows[row][column], row * columns + column);
  }
  result.difference = difference;
  result.largest_at = {difference.largest_at / columns, difference.largest_at % columns};
}

void judge(const CompareRequest& request, const Tolerance& limit, const Difference& difference,
           std::vector<std::string>& failures) {
  if (request.allow_nan ? difference.non_finite_mismatches > 0
                        : difference.non_finite_references + difference.non_finite_values > 0) {
    failures.push_back(fmt::format("{} and {} values are NaN or infinite", difference.non_finite_references,
                                   difference.non_finite_values));
  }
  const auto check = [&](const char* kind, double value, const std::optional<double>& most) {
    if (most && !(value <= *most))
      failures.push_back(fmt::format("the {} difference {:.3g} is over {:g}", kind, value, *most));
  };
  check("relative L2", difference.relative_l2(), limit.relative_l2);
  check("largest", difference.largest, limit.max_absolute);
  check("RMS", difference.rms(), limit.rms);
  if (limit.min_psnr && !(difference.psnr() >= *limit.min_psnr)) {
    failures.push_back(fmt::format("the PSNR {:.2f} dB is under {:g}", difference.psnr(), *limit.min_psnr));
  }
}

}  // namespace

void Difference::add(double reference, double value, std::int64_t where) {
  if (!std::isfinite(reference) || !std::isfinite(value)) {
    non_finite_references += std::isfinite(reference) ? 0 : 1;
    non_finite_values += std::isfinite(value) ? 0 : 1;
    non_finite_mismatches += reference == value || (std::isnan(reference) && std::isnan(value)) ? 0 : 1;
    return;
  }
  const double error = std::abs(value - reference);
  if (error > largest || finite_pairs == 0)
    largest = error, largest_at = where, largest_reference = reference, largest_value = value;
  ++finite_pairs;
  squared_error += error * error;
  squared_reference += reference * reference;
  lowest = std::min(lowest, reference);
  highest = std::max(highest, reference);
}

void Difference::merge(const Difference& later) {
  if (later.largest > largest || finite_pairs == 0) {
    largest = later.largest, largest_at = later.largest_at;
    largest_reference = later.largest_reference, largest_value = later.largest_value;
  }
  finite_pairs += later.finite_pairs;
  squared_error += later.squared_error;
  squared_reference += later.squared_reference;
  lowest = std::min(lowest, later.lowest);
  highest = std::max(highest, later.highest);
  non_finite_references += later.non_finite_references;
  non_finite_values += later.non_finite_values;
  non_finite_mismatches += later.non_finite_mismatches;
}

Comparison compare(const CompareRequest& request) {
  Comparison result{.name = request.candidate.string(), .tolerance = request.tolerance};
  const std::optional<StoredImage> a = inspect_image(request.reference), b = inspect_image(request.candidate);
  if (a.has_value() != b.has_value()) {
    throw InputError("{} is an image and {} is not; compare two images or two tables",
                     (a ? request.reference : request.candidate).string(),
                     (a ? request.candidate : request.reference).string());
  }
  a ? compare_images(request, *a, *b, result) : compare_tables(request, result);
  if (!result.difference) return result;
  if (Tolerance& limit = result.tolerance; limit.rounding > 0 && limit.relative_l2 && result.difference->rms() > 0)
    *limit.relative_l2 += limit.rounding * result.difference->relative_l2() / result.difference->rms();
  judge(request, result.tolerance, *result.difference, result.failures);
  return result;
}

}  // namespace twinvox
