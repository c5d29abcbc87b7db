#include <fmt/format.h>

#include <numeric>

#include "report/dwi_pages.h"
#include "report/head_views.h"

namespace twinvox {
namespace {

using namespace report;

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

void add_cuts(const HeadViews& head, const Level& level, std::span<const float> volumes, Cuts& cuts) {
  for (; !volumes.empty(); volumes = volumes.subspan(level.grid().voxels())) cuts.push_back(head.cut(volumes));
}

/// Over some volumes, in each voxel of the cuts.
struct Spreads {
  std::vector<float> means, deviations;
};

Spreads spread_of(const Cuts& cuts, const Shell& shell) {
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
  /// `before`, `after` and `contrast` may be empty.
  EddyPage(const std::string& title, const EddyProblem& problem, const Level& level, const Estimate& estimate,
           Cuts before, Cuts after, std::span<const float> contrast)
      : problem_(problem),
        level_(level),
        estimate_(estimate),
        slices_(level.grid().size.z),
        head_(level),
        before_(std::move(before)),
        after_(std::move(after)),
        contrast_(contrast),
        quality_(problem, level, estimate, contrast),
        page_("Diffusion correction", title) {}

  Page draw() && {
    page_.tiles({{"Volumes", std::to_string(problem_.volumes()),
                  fmt::format("{} x {} x {} voxels", level_.grid().size.x, level_.grid().size.y, slices_)}});
    add_movement();
    add_eddy_currents();
    add_outliers();
    if (!after_.empty()) add_before_and_after();
    if (!contrast_.empty()) add_contrast();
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
    const Line absolute{"from the reference", quality_.absolute}, relative{"from the volume before", quality_.relative};
    const auto tile = [](const char* label, std::span<const double> values) {
      return Tile{label, fmt::format("{:.2f} mm", average_of(values)),
                  fmt::format("mean; at most {:.2f}", std::ranges::max(values))};
    };
    page_.tiles({tile("Absolute movement", absolute.values), tile("Relative movement", relative.values)});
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

  void add_outliers() {
    if (std::ranges::none_of(estimate_.scores, [](const SliceScore& score) { return score.noise > 0; }))
      return page_.tiles({{"Outlier slices", "Untested", "see --ol_nvox", Tone::doubtful}});
    Panel scores{problem_.volumes(), slices_};
    std::vector<int64_t> marks;
    for (int64_t at = 0; at < slices_ * problem_.volumes(); ++at) {
      const SliceScore& score = estimate_.scores[at % problem_.volumes() * slices_ + at / problem_.volumes()];
      scores.values.push_back(score.mean);
      if (score.is_outlier != 0) marks.push_back(at);
    }
    const OutlierSettings& settings = problem_.settings.outliers;
    const bool are_kept = !settings.replace && !marks.empty();
    page_.tiles({{"Outlier slices", fmt::format("{:.2f}%", quality_.outlier_percent),
                  marks.empty() ? "none found"
                                : fmt::format("{}, {}", marks.size(), are_kept ? "kept; see --repol" : "replaced"),
                  are_kept ? Tone::doubtful : Tone::plain}});
    page_.section("Outliers",
                  "How far each slice lies from its prediction. Blue is lost signal, and rings mark the outliers.");
    const Line counts{"", quality_.outliers};
    const double reach = 2 * settings.threshold;
    page_.columns({card("Outlier map", heat_map(scores, {"volume"}, {"slice"}, {-reach, reach}, Palette::diverging,
                                                "deviations", marks)),
                   plot("Outliers in each volume", {counts}, "slices")});
    if (marks.empty() || before_.empty()) return;
    const int64_t worst = std::ranges::max_element(counts.values) - counts.values.begin();
    head_.compare(page_, fmt::format("Volume {}, which has the most", worst), before_[worst], after_[worst]);
  }

  /// Of a shell's mean, or of its deviation.
  void compare(const std::string& title, const Shell& shell, std::vector<float> Spreads::* part, Palette palette) {
    const std::vector<float> after = spread_of(after_, shell).*part;
    if (!before_.empty()) return head_.compare(page_, title, spread_of(before_, shell).*part, after, palette);
    page_.columns({card(title, views(head_.of_cut(after), {0, window_of(head_.of_cut(after)).high}, palette))});
  }

  /// The first few, and the last.
  bool is_pictured(size_t shell) const {
    return shell + 1 < most_pictured_shells || shell + 1 == problem_.shells.size();
  }

  void add_before_and_after() {
    page_.section(before_.empty() ? "The corrected shells" : "Before and after",
                  "Misalignment blurs the mean of a shell, and gives its deviation a bright rim. What remains of the "
                  "deviation should be white matter.");
    for (size_t index = 0; index < problem_.shells.size(); ++index) {
      if (!is_pictured(index)) continue;
      const Shell& shell = problem_.shells[index];
      compare("Mean of " + shell_label(shell), shell, &Spreads::means, Palette::grey);
      if (shell.volumes.size() > 2)
        compare("Deviation of " + shell_label(shell), shell, &Spreads::deviations, Palette::heat);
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
      const auto [median, spread, high] = quality_.contrasts[index];
      rows.push_back(html("{}{}{}{}{}", cell(shell_label(shell)), number_cell(shell.volumes.size()),
                          shell.is_weighted() ? number_cell(quality_.percent_of_outliers(shell.volumes)) : cell(""),
                          median > 0 ? number_cell(median) : cell(""), median > 0 ? number_cell(spread) : cell("")));
      if (!is_pictured(index) || median == 0) continue;
      const std::string name = fmt::format("{} of {}", shell.is_weighted() ? "CNR" : "SNR", shell_label(shell));
      maps.push_back(card(name, views(head_.of(map), {0, high}, Palette::heat)));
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
  std::span<const float> contrast_;
  Quality quality_;
  Page page_;
};

}  // namespace

Page eddy_page(const std::string& title, Estimation& estimation, const Estimate& estimate) {
  const Level& level = estimation.level();
  const HeadViews head(level);
  Cuts before, after;
  add_cuts(head, level, level.view().samples, before);
  corrected_series(estimation, estimate, estimation.problem().settings.outliers.replace,
                   [&](std::span<float> run) { add_cuts(head, level, run, after); });
  const std::vector<float> contrast = residuals_and_contrast(estimation, estimate, [](std::span<float>) {});
  return EddyPage(title, estimation.problem(), level, estimate, std::move(before), std::move(after), contrast).draw();
}

Page stored_eddy_page(const std::string& title, const EddyProblem& problem, const Level& corrected,
                      const Estimate& estimate, std::span<const float> contrast_maps) {
  const HeadViews head(corrected);
  Cuts after;
  if (corrected.view().volumes == problem.volumes()) add_cuts(head, corrected, corrected.view().samples, after);
  Page page = EddyPage(title, problem, corrected, estimate, {}, std::move(after), contrast_maps).draw();
  if (!corrected.field_hz().empty()) {
    page.section("Susceptibility");
    page.columns({head.field_card(corrected.field_hz(),
                                  transformed<std::uint8_t>(corrected.view().mask_distance, std::logical_not()))});
  }
  page.section("About this page",
               "twinvox made it from the files that eddy wrote. It is not the report of FSL's eddy_quad.");
  return page;
}

}  // namespace twinvox
