#include "run/verification.h"

#include <utility>

#include "core/text.h"
#include "io/image/image_stack.h"
#include "report/page.h"
#include "report/pictures.h"

namespace twinvox {
namespace {

RunOptions bound_to(BackendChoice::Kind kind, RunOptions options) {
  options.backend.kind = kind;
  options.resume = false;
  return options;
}

using namespace report;

/// Through the voxel, and of the frame, in which the backends differ most.
std::vector<View> views_at_largest(Execution& run, const Comparison& comparison) {
  const StoredImage image = require_image(run.workspace().staged(comparison.name));
  ImageStack stack({image});
  stack.unpack(run.workspace().scratch("page"));
  const Size3& size = image.grid.size;
  const std::vector<int64_t>& at = comparison.largest_at;
  const int64_t frame = at.size() > 3 ? at[3] : 0;  // Or the component of a vector.
  const auto read = [&](std::span<const int64_t> offsets) {
    std::vector<float> values, row(size[0]);
    int64_t loaded = -1;
    for (const int64_t offset : offsets) {
      const int64_t line = offset / size[0];
      if (std::exchange(loaded, line) != line)
        stack.read<float>(frame % image.frames * size[2], {line, line + 1}, row,
                          static_cast<int>(frame / image.frames));
      values.push_back(row[offset % size[0]]);
    }
    return values;
  };
  const Size3 through =
      comparison.difference->largest > 0 ? Size3{at[0], at[1], at[2]} : Size3{size[0] / 2, size[1] / 2, size[2] / 2};
  return views_of(slices_through(image.grid, through, read, 400));
}

void show_images(Page& page, BothBackends& runs, const Comparison& comparison) {
  const std::vector<View> cpu = views_at_largest(runs.cpu, comparison), gpu = views_at_largest(runs.gpu, comparison);
  std::vector<View> difference = gpu;
  for (size_t view = 0; view < cpu.size(); ++view) {
    std::vector<float>& values = difference[view].panel.values;
    std::ranges::transform(values, cpu[view].panel.values, values.begin(), std::minus());
  }
  const double largest = comparison.difference->largest, limit = largest > 0 ? largest : 1;
  page.section(comparison.name, largest > 0 ? "Slices through the largest difference. Rounding looks like noise, "
                                              "strongest at edges; a fault tends to fill a slab or a tile."
                                            : "The two results are the same in every voxel.");
  const Window window = window_of(cpu);
  page.columns({card("CPU", views(cpu, window)), card("GPU", views(gpu, window))});
  if (largest > 0) page.add(card("GPU less CPU", views(difference, {-limit, limit}, Palette::diverging)));
}

Html comparison_row(const Comparison& comparison) {
  Html row = cell(comparison.name);
  row += cell(comparison.passed() ? badge("agree", Tone::good) : badge("disagree", Tone::bad));
  if (!comparison.difference) return row;
  const auto add = [&](double value, const std::optional<double>& limit) {
    row += number_cell(value, limit && !(value <= *limit) ? Tone::bad : Tone::plain);
    row += limit ? number_cell(*limit) : cell("");
  };
  add(comparison.difference->relative_l2(), comparison.tolerance.relative_l2);
  add(comparison.difference->largest, comparison.tolerance.max_absolute);
  return row += number_cell(comparison.difference->psnr());
}

}  // namespace

BothBackends::BothBackends(const RunOptions& options)
    : gpu(bound_to(BackendChoice::Kind::cuda, options)),
      cpu(bound_to(BackendChoice::Kind::cpu, options), "partial-cpu") {}

Verification BothBackends::compare() {
  Verification verification{gpu.record().pieces.back().place.device, cpu.record().seconds, gpu.record().seconds};
  for (const Output& output : gpu.job().outputs) {
    if (!output.tolerance) continue;
    const auto compared_file = [&](Execution& run) {
      return output.stand_in.empty() ? run.workspace().staged(output.path) : run.workspace().scratch(output.stand_in);
    };
    verification.outputs.push_back(twinvox::compare({.reference = compared_file(cpu),
                                                     .candidate = compared_file(gpu),
                                                     .tolerance = *output.tolerance,
                                                     .scratch_folder = cpu.workspace().scratch("")}));
    verification.outputs.back().name = output.path.string();
  }
  return verification;
}

std::string verification_page(BothBackends& runs, const Verification& verification,
                              const std::vector<std::string>& command_line) {
  const bool passed = verification.passed();
  Page page("CPU against GPU", runs.gpu.job().outputs.front().path.string());
  page.tiles({{"The backends", passed ? "Agree" : "Disagree",
               passed ? "the outputs were written" : "no output was written", passed ? Tone::good : Tone::bad},
              {"CPU", fmt::format("{:.2f} s", verification.cpu_seconds), runs.cpu.record().pieces.back().place.device},
              {"GPU", fmt::format("{:.2f} s", verification.gpu_seconds), verification.device},
              {"Speed-up", rounded(verification.cpu_seconds / verification.gpu_seconds), "from file to file"}});
  std::vector<Html> rows;
  for (const Comparison& comparison : verification.outputs) {
    for (const std::string& failure : comparison.failures)
      page.add(notice(comparison.name + ": " + failure, Tone::bad));
    rows.push_back(comparison_row(comparison));
  }
  for (const std::string& warning : runs.gpu.record().findings.warnings)
    page.add(notice("Warning: " + warning, Tone::doubtful));
  page.section("Differences");
  page.add(table({"Output", "Verdict", "Relative L2", "Limit", "Largest", "Limit", "PSNR (dB)"}, rows, 2));
  int pictured = 0;
  for (const Comparison& comparison : verification.outputs) {
    const bool is_image = comparison.difference && comparison.largest_at.size() >= 3;
    if (is_image && pictured++ < 3 && inspect_image(runs.cpu.workspace().staged(comparison.name)))
      show_images(page, runs, comparison);
  }
  page.section("The command");
  page.add(card("", html("<code>twinvox {}</code>", shell_words(command_line))));
  return page.text();
}

}  // namespace twinvox
