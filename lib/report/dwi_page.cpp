#include "report/dwi_page.h"

#include <fmt/core.h>

#include "report/eddy_page.h"
#include "report/head_views.h"

namespace twinvox {
namespace {

void add_field(const DwiResults& results, const CorrectedSummary& summary, const HeadViews& head, report::Page& page) {
  using namespace report;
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
std::vector<report::View> outlined(const HeadViews& head, const CorrectedSummary& summary, float brightest) {
  std::vector<report::View> slices = head.of(summary.unweighted);
  const std::vector<report::View> masks = head.of(std::vector<float>(summary.mask.begin(), summary.mask.end()));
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

report::Page dwi_page(const std::string& title, const DwiResults& results, const CorrectedSummary& summary) {
  using namespace report;
  Page page = eddy_page(title, results.estimation, results.estimate);
  const Level& level = results.estimation.level();
  const HeadViews head(level.grid(), level.mask_voxels());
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
