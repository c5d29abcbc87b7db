#include "io/fsl/scan_tables.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "io/file/table.h"

namespace twinvox {
namespace {

/// Empty unless the rows are equally long.
Rows columns_of(const Rows& rows) {
  if (rows.empty() || !has_width(rows, rows[0].size())) return {};
  Rows columns(rows[0].size());
  for (const auto& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) columns[k].push_back(row[k]);
  }
  return columns;
}

std::string shape_of(const Rows& rows) {
  if (rows.empty()) return "no numbers";
  const auto [shortest, longest] = std::ranges::minmax_element(rows, {}, &std::vector<double>::size);
  return fmt::format("{} of {}{} numbers", counted(std::ssize(rows), "row"), shortest->size(),
                     shortest->size() == longest->size() ? "" : fmt::format(" to {}", longest->size()));
}

std::vector<double> read_list(const Path& path) {
  std::vector<double> values;
  for (const auto& row : read_table(path).rows) values.insert(values.end(), row.begin(), row.end());
  return values;
}

std::vector<double> read_one_each(const Path& path, const char* what, int64_t volumes, const std::string& series) {
  std::vector<double> values = read_list(path);
  if (std::ssize(values) != volumes) {
    throw InputError("{} has {} {}, but {} has {} volumes; give one for each volume", path.string(), values.size(),
                     what, series, volumes);
  }
  return values;
}

bool is_index(double value, int64_t count) { return value >= 0 && value < count && value == std::floor(value); }

Rows read_vectors(const Path& path, int64_t volumes, const std::string& series) {
  Rows rows = read_table(path).rows;
  if (rows.size() == 3 && has_width(rows, volumes)) return columns_of(rows);
  if (std::ssize(rows) == volumes && has_width(rows, 3)) return rows;
  throw InputError("{} has {}, but {} has {} volumes; give 3 rows of {} numbers, or {} rows of 3", path.string(),
                   shape_of(rows), series, volumes, volumes, volumes);
}

bool is_signed_axis(const std::vector<double>& row) {
  const double largest = std::max({std::abs(row[0]), std::abs(row[1]), std::abs(row[2])});
  return std::abs(largest - 1) < 1e-3 && std::abs(row[0]) + std::abs(row[1]) + std::abs(row[2]) < 1.002;
}

/// Whether the slices of each group lie as far apart as there are groups, as multiband excitations do.
bool is_interleaved(const Rows& groups) {
  return !groups.empty() && std::ranges::all_of(groups, [&](std::vector<double> group) {
    std::ranges::sort(group);
    return std::ranges::adjacent_find(group, [&](double a, double b) { return b - a != groups.size(); }) == group.end();
  });
}

}  // namespace

std::vector<Encoding> read_phase_encodings(const Path& path) {
  Rows rows = read_table(path).rows;
  const auto is_table = [](const Rows& table) {
    return has_width(table, 4) && std::ranges::all_of(table, is_signed_axis);
  };
  if (!is_table(rows) && (is_table(columns_of(rows)) || (!has_width(rows, 4) && has_width(columns_of(rows), 4)))) {
    rows = columns_of(rows);
  }
  if (!has_width(rows, 4)) {
    throw InputError("{} has {}; give rows of a direction and a readout time, such as 0 1 0 0.05", path.string(),
                     shape_of(rows));
  }
  std::vector<Encoding> encodings;
  for (const auto& row : rows) {
    if (!is_signed_axis(row)) {
      throw InputError("{}, row {}: the direction {:g} {:g} {:g} is not along one axis; write it like 0 -1 0",
                       path.string(), encodings.size() + 1, row[0], row[1], row[2]);
    }
    if (!(row[3] >= 0 && row[3] <= 1)) {
      throw InputError("{}, row {}: the readout time is {:g}; give it in seconds, from 0 to 1, such as 0.05",
                       path.string(), encodings.size() + 1, row[3]);
    }
    const int axis = std::ranges::max({0, 1, 2}, {}, [&](int k) { return std::abs(row[k]); });
    encodings.push_back({.axis = axis, .readout = std::copysign(row[3], row[axis])});
  }
  return encodings;
}

std::vector<Encoding> read_b_values(const Path& path, int64_t volumes, const std::string& series) {
  return scans_at(read_one_each(path, "b-values", volumes, series), path);
}

void read_directions(const Path& path, const std::string& series, std::vector<Encoding>& scans, Findings& findings) {
  std::vector<Vec3> vectors;
  for (const auto& row : read_vectors(path, std::ssize(scans), series)) vectors.push_back({row[0], row[1], row[2]});
  set_gradients(vectors, path, scans, findings);
}

ScanTable read_scans(const ScanFiles& files, int64_t volumes, const std::string& series, Findings& findings) {
  ScanTable table{.scans = read_b_values(files.bvals, volumes, series)};
  read_directions(files.bvecs, series, table.scans, findings);
  const std::vector<double> index = read_one_each(files.index, "entries", volumes, series);
  const std::vector<Encoding> encodings = read_phase_encodings(files.acqp);
  for (int64_t n = 0; n < volumes; ++n) {
    if (!is_index(index[n] - 1, std::ssize(encodings))) {
      throw InputError("{} gives volume {} row {:g}, but {} has {}; count its rows from 1", files.index.string(), n,
                       index[n], files.acqp.string(), encodings.size());
    }
    const Encoding& row = encodings[table.rows.emplace_back(static_cast<int64_t>(index[n]) - 1)];
    if (std::abs(row.readout) < 1e-6) {
      throw InputError("{}, row {:g}: the readout time is {:g}; give it in seconds, above 0 and up to 1, such as 0.05",
                       files.acqp.string(), index[n], std::abs(row.readout));
    }
    table.scans[n].axis = row.axis;
    table.scans[n].readout = row.readout;
  }
  return table;
}

SliceGroups read_slspec(const Path& path, int64_t slices) {
  Rows rows = read_table(path).rows;
  if (!is_interleaved(rows) && is_interleaved(columns_of(rows))) rows = columns_of(rows);
  if (rows.size() == 1) rows = columns_of(rows);
  SliceGroups groups;
  std::vector<int> uses(slices);
  for (const auto& row : rows) {
    groups.emplace_back();
    for (const double slice : row) {
      if (slice != std::floor(slice)) {
        throw InputError("{} holds {:g}, which looks like a time; list slice numbers, or give the sidecar with --json",
                         path.string(), slice);
      }
      if (!is_index(slice, slices)) {
        throw InputError("{} lists slice {:g}, but the series has slices 0 to {}; count them from 0", path.string(),
                         slice, slices - 1);
      }
      groups.back().push_back(static_cast<int64_t>(slice));
      ++uses[groups.back().back()];
    }
  }
  if (const auto odd = std::ranges::find_if(uses, [](int count) { return count != 1; }); odd != uses.end()) {
    throw InputError("{} has {} entries for slice {}; list each of the {} slices once", path.string(), *odd,
                     odd - uses.begin(), slices);
  }
  return groups;
}

SliceGroups read_sidecar_timing(const Path& path, int64_t slices) {
  std::vector<double> times;
  std::string direction;
  try {
    const nlohmann::json sidecar = nlohmann::json::parse(read_text(path, 64 * mebibyte));
    times = sidecar.at("SliceTiming").get<std::vector<double>>();
    direction = sidecar.value("SliceEncodingDirection", "k");
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{} has no readable SliceTiming ({}); give a BIDS sidecar, or use --slspec", path.string(),
                     error.what());
  }
  if (!direction.starts_with('k')) {
    throw InputError("{} has slices along '{}'; store the series with its slices along the third axis", path.string(),
                     excerpt(direction));
  }
  if (std::ssize(times) != slices) {
    throw InputError("{} has {} slice times, but the series has {} slices; give its own sidecar", path.string(),
                     times.size(), slices);
  }
  if (direction.ends_with('-')) std::ranges::reverse(times);
  return groups_by_time(times);
}

SliceGroups in_listed_order(const SliceGroups& groups, const Path& path) {
  const std::vector<double> order = read_list(path);
  std::vector<double> numbers(groups.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  if (!std::ranges::is_permutation(order, numbers)) {
    throw InputError("{} must list each of the {} slice groups once, counted from 0", path.string(), groups.size());
  }
  SliceGroups ordered;
  for (const double group : order) ordered.push_back(groups[static_cast<size_t>(group)]);
  return ordered;
}

}  // namespace twinvox
