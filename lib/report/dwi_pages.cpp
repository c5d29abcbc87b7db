#include "report/dwi_pages.h"

#include <fmt/format.h>

#include <numeric>

#include "dwi/checks/agreement.h"
#include "report/pictures.h"

namespace twinvox {
namespace {

using namespace report;

struct ViewAxes {
  const char* label;
  int across, up;
};
constexpr ViewAxes view_axes[] = {{"x-y", 0, 1}, {"x-z", 0, 2}, {"y-z", 1, 2}};

Int3 mean_voxel(const CentredGrid& grid, std::span<const int64_t> offsets) {
  Size3 sum{};
  for (const int64_t offset : offsets) {
    for (int axis = 0; axis < 3; ++axis) sum[axis] += voxel_at(offset, grid.size)[axis];
  }
  const auto mean = [&](int axis) { return static_cast<int>(sum[axis] / std::max<int64_t>(std::ssize(offsets), 1)); };
  return {mean(0), mean(1), mean(2)};
}

/// The three slices through the middle of the mask, for pictures of volumes on a level's grid. Each axis rises
/// upwards or to the right.
class HeadViews {
 public:
  explicit HeadViews(const Level& level) : grid_(level.grid()), through_(mean_voxel(grid_, level.mask_voxels())) {}

  /// The volume's values in the slices, one after another.
  std::vector<float> cut(std::span<const float> volume) const {
    std::vector<float> values;
    for (const auto& [label, across, up] : view_axes) {
      for (int row = grid_.size[up] - 1; row >= 0; --row) {
        for (int column = 0; column < grid_.size[across]; ++column)
          values.push_back(volume[offset_of(through_.with(up, row).with(across, column), grid_.size)]);
      }
    }
    return values;
  }

  std::vector<View> of_cut(std::span<const float> values) const {
    std::vector<View> row;
    for (const auto& [label, across, up] : view_axes) {
      const int64_t width = grid_.size[across], height = grid_.size[up];
      row.push_back({label,
                     {width, height, {values.begin(), values.begin() + width * height}},
                     width * double{grid_.step(across)},
                     height * double{grid_.step(up)}});
      values = values.subspan(width * height);
    }
    return row;
  }

  std::vector<View> of(std::span<const float> volume) const { return of_cut(cut(volume)); }

 private:
  CentredGrid grid_;
  Int3 through_;
};

constexpr size_t most_pictured_shells = 4;

double average_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / std::max<double>(values.size(), 1);
}

double deviation_of(std::span<const double> values) {
  const double mean = average_of(values);
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  return std::sqrt(std::max(squares / std::max<double>(values.size(), 1) - mean * mean, 0.0));
}

std::string shell_label(const Shell& shell) { return fmt::format("b={:.0f}", shell.is_weighted() ? shell.b : 0); }

/// What the pictures need of a series: the cut of each volume.
using Cuts = std::vector<std::vector<float>>;

/// The mean and the deviation over some volumes, in each voxel of the cuts.
std::pair<std::vector<float>, std::vector<float>> spread_of(const Cuts& cuts, const Shell& shell) {
  std::vector<float> means(cuts.front().size()), deviations(means.size());
  std::vector<double> values(shell.volumes.size());
  for (size_t at = 0; at < means.size(); ++at) {
    std::ranges::transform(shell.volumes, values.begin(), [&](int64_t n) { return cuts[n][at]; });
    means[at] = average_of(values);
    deviations[at] = deviation_of(values);
  }
  return {means, deviations};
}

class EddyPage {
 public:
  EddyPage(const std::string& title, Estimation& estimation, const Estimate& estimate)
      : problem_(estimation.problem()),
        level_(estimation.level()),
        estimate_(estimate),
        slices_(level_.grid().size.z),
        head_(level_),
        page_("Diffusion correction", title) {
    for (int64_t n = 0; n < problem_.volumes(); ++n) before_.push_back(head_.cut(level_.view().volume(n)));
    const size_t voxels = level_.grid().voxels();
    corrected_series(estimation, estimate, problem_.settings.outliers.replace, [&](std::span<float> run) {
      for (size_t at = 0; at < run.size(); at += voxels) after_.push_back(head_.cut(run.subspan(at, voxels)));
    });
    contrast_ = residuals_and_contrast(estimation, estimate, [](std::span<float>) {});
  }

  Page draw() && {
    page_.tiles({{"Volumes", std::to_string(problem_.volumes()),
                  fmt::format("{} x {} x {} voxels", level_.grid().size.x, level_.grid().size.y, slices_)}});
    add_movement();
    add_eddy_currents();
    add_outliers();
    add_before_and_after();
    add_contrast();
    return std::move(page_);
  }

 private:
  Line over_volumes(const char* name, const std::function<double(int64_t)>& value) const {
    Line line{name, std::vector<double>(problem_.volumes())};
    for (int64_t n = 0; n < problem_.volumes(); ++n) line.values[n] = value(n);
    return line;
  }

  std::vector<Line> by_axis(const std::function<double(const VolumeParameters&, int axis)>& value) const {
    const auto along = [&](const char* name, int axis) {
      return over_volumes(name, [&](int64_t n) { return value(estimate_.parameters[n], axis); });
    };
    return {along("x", 0), along("y", 1), along("z", 2)};
  }

  static Html plot(const std::string& title, const std::vector<Line>& lines, const char* unit,
                   const std::string& caption = "") {
    return card(title, line_chart(lines, {"volume"}, unit), caption);
  }

  void add_movement() {
    const Moments mask = moments_of(level_);
    const auto between = [&](int64_t a, int64_t b) {
      return rms_movement(mask, estimate_.parameters[a].pose, estimate_.parameters[b].pose);
    };
    const Line absolute =
        over_volumes("from the reference", [&](int64_t n) { return between(n, problem_.settings.reference); });
    const Line relative =
        over_volumes("from the volume before", [&](int64_t n) { return between(n, std::max<int64_t>(n - 1, 0)); });
    const auto tile = [](const char* label, const Line& line) {
      return Tile{label, fmt::format("{:.2f} mm", average_of(line.values)),
                  fmt::format("mean; at most {:.2f}", std::ranges::max(line.values))};
    };
    page_.tiles({tile("Absolute movement", absolute), tile("Relative movement", relative)});
    page_.section("Movement", "Of each volume, as in .eddy_parameters and .eddy_movement_rms.");
    page_.columns(
        {plot("Translation", by_axis([](const VolumeParameters& place, int axis) { return to_eddy(place.pose)[axis]; }),
              "mm"),
         plot("Rotation",
              by_axis([](const VolumeParameters& place, int axis) { return degrees(to_eddy(place.pose)[3 + axis]); }),
              "degrees"),
         plot("RMS displacement of the mask", {absolute, relative}, "mm"),
         plot("b-value", {over_volumes("", [&](int64_t n) { return problem_.scans[n].b; })}, "s/mm²",
              "Movement that follows this pattern may be an offset between shells.")});
  }

  void add_eddy_currents() {
    if (problem_.terms() == 0) return;
    const std::vector<Line> slopes =
        by_axis([](const VolumeParameters& place, int axis) { return place.eddy_hz[1 + axis]; });
    page_.section("Eddy currents",
                  "The first terms of each volume's field. They should follow the gradient, not time.");
    page_.columns(
        {plot("Linear terms", slopes, "Hz/mm",
              fmt::format("Standard deviations: {:.3f}, {:.3f} and {:.3f} Hz/mm.", deviation_of(slopes[0].values),
                          deviation_of(slopes[1].values), deviation_of(slopes[2].values))),
         plot("Constant term", {over_volumes("", [&](int64_t n) { return estimate_.parameters[n].eddy_hz[0]; })},
              "Hz")});
  }

  int64_t outliers_in(int64_t n) const {
    if (estimate_.scores.empty()) return 0;
    return std::ranges::count(std::span(estimate_.scores).subspan(n * slices_, slices_), 1, &SliceScore::is_outlier);
  }

  double percent_of_outliers(std::span<const int64_t> volumes) const {
    double count = 0;
    for (const int64_t n : volumes) count += static_cast<double>(outliers_in(n));
    return 100 * count / std::max<double>(volumes.size() * slices_, 1);
  }

  void add_outliers() {
    if (std::ranges::none_of(estimate_.scores, [](const SliceScore& score) { return score.noise > 0; }))
      return page_.tiles({{"Outlier slices", "Untested", "see --ol_nvox", Tone::doubtful}});
    Panel scores{problem_.volumes(), slices_};
    std::vector<int64_t> marks, weighted;
    for (int64_t at = 0; at < slices_ * problem_.volumes(); ++at) {
      const SliceScore& score = estimate_.scores[at % problem_.volumes() * slices_ + at / problem_.volumes()];
      scores.values.push_back(score.mean);
      if (score.is_outlier != 0) marks.push_back(at);
    }
    for (int64_t n = 0; n < problem_.volumes(); ++n) {
      if (problem_.scans[n].is_weighted()) weighted.push_back(n);
    }
    const OutlierSettings& settings = problem_.settings.outliers;
    const bool are_kept = !settings.replace && !marks.empty();
    page_.tiles({{"Outlier slices", fmt::format("{:.2f}%", percent_of_outliers(weighted)),
                  marks.empty() ? "none found"
                                : fmt::format("{}, {}", marks.size(), are_kept ? "kept; see --repol" : "replaced"),
                  are_kept ? Tone::doubtful : Tone::plain}});
    page_.section("Outliers",
                  "How far each slice lies from its prediction. Blue is lost signal, and rings mark the outliers.");
    const Line counts = over_volumes("", [&](int64_t n) { return outliers_in(n); });
    const double reach = 2 * settings.threshold;
    page_.columns({card("Outlier map", heat_map(scores, {"volume"}, {"slice"}, {-reach, reach}, Palette::diverging,
                                                "deviations", marks)),
                   plot("Outliers in each volume", {counts}, "slices")});
    if (marks.empty()) return;
    const int64_t worst = std::ranges::max_element(counts.values) - counts.values.begin();
    compare(fmt::format("Volume {}, which has the most", worst), before_[worst], after_[worst]);
  }

  void compare(const std::string& title, std::span<const float> before, std::span<const float> after,
               Palette palette = Palette::grey) {
    const Window window{0, window_of(head_.of_cut(before)).high};
    page_.columns({card(title + ": before", views(head_.of_cut(before), window, palette)),
                   card(title + ": after", views(head_.of_cut(after), window, palette))});
  }

  /// The first few, and the last.
  bool is_pictured(size_t shell) const {
    return shell + 1 < most_pictured_shells || shell + 1 == problem_.shells.size();
  }

  void add_before_and_after() {
    page_.section("Before and after",
                  "Misalignment blurs the mean of a shell, and gives its deviation a bright rim. What remains of the "
                  "deviation should be white matter.");
    for (size_t index = 0; index < problem_.shells.size(); ++index) {
      if (!is_pictured(index)) continue;
      const Shell& shell = problem_.shells[index];
      const auto before = spread_of(before_, shell), after = spread_of(after_, shell);
      compare("Mean of " + shell_label(shell), before.first, after.first);
      if (shell.volumes.size() > 2)
        compare("Deviation of " + shell_label(shell), before.second, after.second, Palette::heat);
    }
  }

  void add_contrast() {
    page_.section("Contrast to noise",
                  "As in .eddy_cnr_maps: for b=0 the signal over the noise, and for a shell the deviation of the "
                  "prediction over that of the residual.");
    const size_t voxels = level_.grid().voxels(), first = contrast_.size() / voxels - problem_.shells.size();
    std::vector<Html> rows, maps;
    for (size_t index = 0; index < problem_.shells.size(); ++index) {
      const Shell& shell = problem_.shells[index];
      const auto map = std::span(contrast_).subspan((first + index) * voxels, voxels);
      std::vector<double> inside(level_.mask_voxels().size());
      std::ranges::transform(level_.mask_voxels(), inside.begin(), [&](int64_t voxel) { return map[voxel]; });
      // With few volumes some voxels have almost no noise, and would rule a mean.
      std::ranges::sort(inside);
      const double median = inside[inside.size() / 2],
                   spread = inside[3 * inside.size() / 4] - inside[inside.size() / 4];
      rows.push_back(html("{}{}{}{}{}", cell(shell_label(shell)), number_cell(shell.volumes.size()),
                          shell.is_weighted() ? number_cell(percent_of_outliers(shell.volumes)) : cell(""),
                          median > 0 ? number_cell(median) : cell(""), median > 0 ? number_cell(spread) : cell("")));
      if (!is_pictured(index) || median == 0) continue;
      const std::string name = fmt::format("{} of {}", shell.is_weighted() ? "CNR" : "SNR", shell_label(shell));
      maps.push_back(card(name, views(head_.of(map), {0, inside[19 * inside.size() / 20]}, Palette::heat)));
      if (index == 0 || index + 1 == problem_.shells.size())
        page_.tiles({{name, rounded(median), "median in the mask"}});
    }
    page_.add(table({"Shell", "Volumes", "Outliers (%)", "Median SNR or CNR", "Interquartile range"}, rows, 1));
    page_.columns(maps);
  }

  const EddyProblem& problem_;
  const Level& level_;
  const Estimate& estimate_;
  int64_t slices_;
  HeadViews head_;
  Cuts before_, after_;
  std::vector<float> contrast_;
  Page page_;
};

void add_field(const DwiResults& results, const CorrectedSummary& summary, const HeadViews& head, Page& page) {
  const DwiSession& session = results.session;
  page.tiles(
      {{"Susceptibility", fmt::format("{:.1f} mm", results.field->displacement_mm), "RMS displacement in the head"}});
  page.section("Susceptibility",
               "The first b=0 volume of each series. Reversed phase encodings stretch and squeeze the head in opposite "
               "ways, and should look alike after correction.");
  const Window window = window_of(head.of(summary.firsts[session.reference()]));
  for (size_t series = 0; series < session.series().size(); ++series) {
    const auto& choice = results.images.choice_of(series);
    if (!choice) continue;
    const AcquiredSeries& acquired = session.series()[series];
    const std::string name =
        fmt::format("{} ({})", Path(acquired.image->name()).filename().string(), acquired.direction);
    page.columns({card(name + ": before", views(head.of(results.images.unweighted().volume(choice->place)), window)),
                  card(name + ": after", views(head.of(summary.firsts[series]), window))});
  }
}

/// The brightest grey along the mask's edge within each slice.
std::vector<View> outlined(const HeadViews& head, const CorrectedSummary& summary, float brightest) {
  std::vector<View> slices = head.of(summary.unweighted);
  const std::vector<View> masks = head.of(std::vector<float>(summary.mask.begin(), summary.mask.end()));
  for (size_t k = 0; k < slices.size(); ++k) {
    const Panel& mask = masks[k].panel;
    const auto inside = [&](int64_t x, int64_t y) {
      return x >= 0 && x < mask.width && y >= 0 && y < mask.height && mask.values[y * mask.width + x] > 0;
    };
    for (int64_t at = 0; at < std::ssize(mask.values); ++at) {
      const int64_t x = at % mask.width, y = at / mask.width;
      const bool touches = inside(x - 1, y) || inside(x + 1, y) || inside(x, y - 1) || inside(x, y + 1);
      if (!inside(x, y) && touches) slices[k].panel.values[at] = brightest;
    }
  }
  return slices;
}

}  // namespace

Page eddy_page(const std::string& title, Estimation& estimation, const Estimate& estimate) {
  return EddyPage(title, estimation, estimate).draw();
}

Page dwi_page(const std::string& title, const DwiResults& results, const CorrectedSummary& summary) {
  Page page = eddy_page(title, results.estimation, results.estimate);
  const Level& level = results.estimation.level();
  const HeadViews head(level);
  if (const std::optional<Agreement>& agreement = summary.agreement) {
    page.tiles({{"Series agree", fmt::format("{:.3f}", agreement->after),
                 fmt::format("correlation at b=0; {:.3f} before", agreement->before),
                 warning_of(*agreement, "") ? Tone::doubtful : Tone::plain}});
  }
  std::vector<Html> maps;
  if (results.field != nullptr) add_field(results, summary, head, page);
  if (!level.field_hz().empty()) {
    std::vector<float> hz(level.field_hz().begin(), level.field_hz().end());
    for (size_t at = 0; at < hz.size(); ++at) hz[at] *= summary.mask[at];
    const Window range = window_of(head.of(hz));
    const auto reach = std::max(-range.low, range.high);
    maps.push_back(card("Field", views(head.of(hz), {-reach, reach}, Palette::diverging, "Hz")));
  }
  const Window window = window_of(head.of(summary.unweighted));
  maps.push_back(
      card("Brain mask", views(outlined(head, summary, window.high), window), "Outlined on the mean b=0 image."));
  page.section(level.field_hz().empty() ? "Mask" : "Field and mask");
  page.columns(maps);
  page.section("What was inferred");
  page.add(bullets(results.session.findings().notes));
  return page;
}

}  // namespace twinvox
