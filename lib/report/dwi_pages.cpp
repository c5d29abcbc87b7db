#include "report/dwi_pages.h"

#include <fmt/format.h>

#include "dwi/checks/agreement.h"
#include "dwi/pipeline/methods.h"
#include "report/head_views.h"

namespace twinvox {
namespace {

using namespace report;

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
std::vector<View> outlined(const HeadViews& head, std::span<const float> image, std::span<const std::uint8_t> brain,
                           float brightest) {
  std::vector<View> slices = head.of(image);
  const std::vector<View> masks = head.of(std::vector<float>(brain.begin(), brain.end()));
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

void add_cleaning(const DwiResults& results, const HeadViews& head, Page& page) {
  const auto add = [&](const char* title, const Cleaning::Change& change) {
    std::vector<float> removed = head.cut(change.before);
    head.compare(page, title, removed, head.cut(change.after));
    std::ranges::transform(removed, head.cut(change.after), removed.begin(), std::minus());
    const Window range = window_of(head.of_cut(removed));
    const double reach = std::max(-range.low, range.high);
    return card("What was removed", views(head.of_cut(removed), {-reach, reach}));
  };
  if (results.steps.denoises) {
    page.section("Denoising", "What was removed should show no anatomy.");
    const std::vector<View> noise = head.of(results.cleaning.noise);
    page.columns({add("A weighted volume", results.cleaning.denoising),
                  card("Noise", views(noise, {0, window_of(noise).high}, Palette::heat), "Its standard deviation.")});
  }
  if (results.steps.removes_ringing) {
    page.section("Gibbs ringing", "What was removed should be fine ripples along sharp edges.");
    page.columns({add("A b=0 volume", results.cleaning.ringing)});
  }
}

void add_last_steps(const DwiResults& results, const CorrectedSummary& summary, const FinalSeries& series,
                    const HeadViews& head, Page& page) {
  if (!series.bias().empty()) {
    page.section("Bias field", "White matter should be evenly bright afterwards.");
    std::vector<float> before = head.cut(summary.unweighted);
    std::ranges::transform(before, head.cut(series.bias()), before.begin(), std::multiplies());
    head.compare(page, "Mean of b=0", before, head.cut(summary.unweighted));
    const std::vector<View> field = head.of(series.bias());
    page.columns({card("Field", views(field, window_of(field), Palette::heat))});
  }
  if (const std::vector<float> anatomy = series.anatomy_in_series(); !anatomy.empty()) {
    page.section("Alignment", "The outline of the series' brain should follow that of the anatomical image.");
    const Window window = window_of(head.of(anatomy));
    page.columns({card("Anatomical image", views(outlined(head, anatomy, summary.mask, window.high), window))});
  }
  if (!summary.tensors) return;
  page.section("Fibres",
               "FA, coloured by direction: red from left to right, green from front to back, and blue upwards. The "
               "corpus callosum should be red. Up to 32 volumes were fitted for these pictures.");
  const auto masked = [&](std::string_view name, int volume) {
    const TensorMap& map = *std::ranges::find(tensor_maps(), name, &TensorMap::name);
    const std::vector<float> image =
        summary.tensors->image(map, fsl_axes(results.session.first().stored_grid().direction));
    std::vector<float> values(summary.mask.size());
    std::ranges::transform(summary.mask, std::span(image).subspan(volume * values.size()), values.begin(),
                           std::multiplies());
    return head.of(values);
  };
  page.columns(
      {card("Colour FA", colour_views({masked("colour", 0), masked("colour", 1), masked("colour", 2)}, {0, 0.7})),
       card("FA", views(masked("FA", 0), {0, 1}))});
}

}  // namespace

Page dwi_page(const std::string& title, const DwiResults& results, const CorrectedSummary& summary,
              const FinalSeries& series) {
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
  if (results.session.field_origin() == FieldOrigin::given) {
    page.section("Susceptibility",
                 "The front of the brain and the temporal lobes should be less stretched or squeezed afterwards.");
    head.compare(page, "The first b=0 volume", head.cut(results.images.unweighted().volume(0)),
                 head.cut(summary.firsts[results.session.reference()]));
  }
  if (!level.field_hz().empty()) maps.push_back(head.field_card(level.field_hz(), summary.mask));
  const Window window = window_of(head.of(summary.unweighted));
  maps.push_back(card("Brain mask", views(outlined(head, summary.unweighted, summary.mask, window.high), window),
                      "Outlined on the mean b=0 image."));
  page.section(level.field_hz().empty() ? "Mask" : "Field and mask");
  page.columns(maps);
  add_cleaning(results, head, page);
  add_last_steps(results, summary, series, head, page);
  page.section("What was inferred");
  page.add(bullets(results.session.findings().notes));
  const Methods methods(results);
  page.section("Methods", methods.paragraph);
  Html references;
  for (const std::string& reference : methods.references) references += html("<li>{}</li>", reference);
  page.add(html("<ol>{}</ol>", references));
  return page;
}

}  // namespace twinvox
