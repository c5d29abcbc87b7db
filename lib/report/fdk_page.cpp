#include "report/fdk_page.h"

#include "ct/geometry/detector_map.h"
#include "report/pictures.h"

namespace twinvox {
namespace {

using namespace report;

/// Evenly spread indices below `count`, as far apart as it takes to have no more than `most`.
struct Sampling {
  Sampling(int64_t count, int64_t most) : step(divide_up(count, most)), size(divide_up(count, step)) {}
  Axis axis(const char* label) const { return {label, 0, static_cast<double>(step)}; }

  int64_t step, size;
};

Size3 middle_of(const Grid& grid) { return {grid.size[0] / 2, grid.size[1] / 2, grid.size[2] / 2}; }

/// For each voxel, the percentage of views in which it falls on the detector; in a helix, that of directions.
std::vector<float> shares_seen(const ct::FdkProblem& problem, const Grid& detector, const Grid& volume,
                               std::span<const int64_t> offsets) {
  const Sampling views(problem.views(), 180);
  std::vector<ct::DetectorMap> maps;
  maps.reserve(views.size);
  for (int64_t view = 0; view < views.size; ++view) maps.emplace_back(problem.geometry(), view * views.step, detector);
  const auto is_within = [&](double index, int axis) { return index >= -0.5 && index <= detector.size[axis] - 0.5; };
  std::vector<float> shares;
  for (const int64_t offset : offsets) {
    const int64_t line = offset / volume.size[0];
    const Vec3 point =
        volume.position(to_vector({offset % volume.size[0], line % volume.size[1], line / volume.size[1]}));
    const auto sees = [&](const ct::DetectorMap& map) {
      const Vec3 pixel = map.pixel(point);
      return is_within(pixel.x, 0) && is_within(pixel.y, 1);
    };
    shares.push_back(problem.helix() ? 100 * problem.helix()->helix().share_seen(point)
                                     : 100.0F * std::ranges::count_if(maps, sees) / views.size);
  }
  return shares;
}

Html central_profiles(const Grid& volume, const SampleReader& read, int axis) {
  const Sampling voxels(volume.size[axis], 600);
  std::vector<int64_t> offsets(voxels.size);
  Size3 index = middle_of(volume);
  for (int64_t at = 0; at < voxels.size; ++at) {
    index[axis] = at * voxels.step;
    offsets[at] = (index[2] * volume.size[1] + index[1]) * volume.size[0] + index[0];
  }
  const std::vector<float> values = read(offsets);
  return card(fmt::format("Along {}, through the centre", "xyz"[axis]),
              line_chart({{"", {values.begin(), values.end()}}}, voxels.axis("voxel"), "value"));
}

std::vector<Html> weight_cards(const ct::Redundancy& redundancy) {
  const Grid& detector = redundancy.detector();
  const Sampling views(detector.size[2], 360), columns(detector.size[0], 512);
  Panel map{columns.size, views.size};
  std::vector<Line> lines;
  std::vector<float> weights(detector.size[0]);
  for (int64_t view = 0; view < views.size; ++view) {
    redundancy.column_weights(view * views.step, weights);
    for (int64_t column = 0; column < columns.size; ++column) map.values.push_back(weights[column * columns.step]);
    if (view == views.size / 10 || view == views.size / 2 || view == views.size * 9 / 10)
      lines.push_back({fmt::format("view {}", view * views.step), {map.values.end() - columns.size, map.values.end()}});
  }
  return {card("Every view", heat_map(map, columns.axis("detector column"), views.axis("view"), {0, 2}, Palette::heat)),
          card("Three views", line_chart(lines, columns.axis("detector column"), "weight"),
               "Where the views have the same weights, one line hides the others.")};
}

Html row_weight_card(const std::vector<float>& weights) {
  const Sampling rows(std::ssize(weights), 600);
  Line line;
  for (int64_t row = 0; row < rows.size; ++row) line.values.push_back(weights[row * rows.step]);
  return card("Every view", line_chart({line}, rows.axis("detector row"), "weight"));
}

std::vector<Tile> scan_tiles(const Grid& volume, const Grid& detector, const ct::FdkProblem& problem,
                             const Findings& findings) {
  const bool is_displaced = std::get<std::string>(findings.details.at("displaced_weighting")) != "none";
  const bool is_short = std::get<bool>(findings.details.at("parker_weighting"));
  std::vector<Tile> tiles{
      {"Volume", to_text(volume.size),
       fmt::format("voxels of {:.3g} x {:.3g} x {:.3g}", volume.spacing.x, volume.spacing.y, volume.spacing.z)},
      {"Detector", fmt::format("{} x {}", detector.size[0], detector.size[1]),
       fmt::format("pixels of {:.3g} x {:.3g}", detector.spacing.x, detector.spacing.y)},
      {"Views", std::to_string(detector.size[2]),
       fmt::format("over {:.1f}°", std::get<double>(findings.details.at("arc_degrees")))},
      {"Weights",
       problem.helix()            ? "By row"
       : is_displaced && is_short ? "Both"
       : is_displaced             ? "Displaced"
       : is_short                 ? "Parker"
                                  : "Even",
       is_displaced ? fmt::format("overlap of {:.1f} pixels", std::get<double>(findings.details.at("overlap_pixels")))
                    : ""}};
  if (problem.helix()) {
    const ct::Helix& helix = problem.helix()->helix();
    tiles.push_back({"Pitch", rounded(helix.pitch()), fmt::format("{:.4g} in each turn", helix.feed())});
    tiles.push_back({"Field of view", rounded(2 * helix.covered_radius()), "in diameter"});
    return tiles;
  }
  if (problem.circle()->is_laminography()) {
    tiles.push_back(
        {"Tilt", fmt::format("{:.1f}°", std::get<double>(findings.details.at("tilt_degrees"))), "laminography"});
    return tiles;
  }
  const ct::Redundancy& redundancy = problem.circle()->redundancy();
  if (redundancy.geometry().parallel()) return tiles;
  if (std::get<double>(findings.details.at("arc_degrees")) < 180) return tiles;  // No circle is measured in full.
  const ct::FieldOfView circles = ct::field_of_view(redundancy.geometry(), redundancy.detector());
  const double radius =
      is_displaced && !is_short ? std::max(circles.low.radius, circles.high.radius) : circles.both.radius;
  tiles.push_back({"Field of view", rounded(2 * std::max(radius, 0.0)), "in diameter"});
  return tiles;
}

}  // namespace

std::string fdk_page(const std::string& title, const std::optional<Window>& window, const Grid& volume,
                     const SampleReader& read, const Grid& detector, const ct::FdkProblem& problem,
                     const Findings& findings) {
  Page page("CT reconstruction", title);
  page.tiles(scan_tiles(volume, detector, problem, findings));

  page.section("Slices",
               "Through the centre of the volume. Double edges point to the geometry, and rings to the detector.");
  const std::vector<View> slices = views_of(slices_through(volume, middle_of(volume), read));
  page.add(card("", views(slices, window.value_or(window_of(slices)))));
  page.columns({central_profiles(volume, read, 0), central_profiles(volume, read, 1)});

  page.section(
      "Field of view",
      problem.helix()
          ? "The share of the directions from which each voxel of the same slices is measured. Values hold where all "
            "are."
          : "The share of the views that see each voxel of the same slices. Values hold where all do, or with a "
            "displaced detector over a whole turn, about half or more.");
  const auto seen = [&](std::span<const int64_t> offsets) { return shares_seen(problem, detector, volume, offsets); };
  page.add(
      card("", views(views_of(slices_through(volume, middle_of(volume), seen, 200)), {0, 100}, Palette::heat, "%")));

  if (problem.helix()) {
    page.section("Weights",
                 "The rays that reach a voxel from one direction share it in proportion to their rows' weights.");
    page.add(row_weight_card(problem.helix()->row_weights()));
  } else {
    page.section(
        "Weights",
        "A line that is measured twice shares a weight of 2 between its two rays. Steps in the weights cause streaks.");
    page.columns(weight_cards(problem.circle()->redundancy()));
  }
  page.add(card("What was decided", bullets(findings.notes)));
  return page.text();
}

}  // namespace twinvox
