#include "batch/figures.h"

#include "core/text.h"
#include "io/file/json.h"
#include "io/image/image_stack.h"

namespace twinvox::batch {
namespace {

using Figures = std::map<std::string, double>;

/// Commands sum up their results in JSON files of their own, such as .eddy.json.
void add_summary_figures(const Path& file, Figures& figures) {
  const auto summary = nlohmann::json::parse(File::open_to_read(file).read_start(16 * mebibyte), nullptr, false);
  if (!summary.contains("format_version")) return;
  for (const auto& field : summary.items()) {
    if (field.value().is_number() && field.key() != "format_version") figures[field.key()] = field.value();
  }
}

/// From a few planes: enough to show an empty scan, a wrong scale or a wrong geometry among its like.
void add_image_figures(const Path& file, const Workspace& workspace, Figures& figures) {
  const std::optional<StoredImage> image = inspect_image(file);
  if (!image || (image->decode && image->planes() * image->plane_bytes() > gibibyte)) return;
  ImageStack stack({*image});
  stack.unpack(workspace.scratch("figures"));
  constexpr int64_t planes = 8;
  const Size3& size = stack.grid().size;
  std::vector<double> row(size[0]);
  double sum = 0, squares = 0;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t line = 0; line < size[1]; ++line) {
      stack.read<double>((2 * plane + 1) * size[2] / (2 * planes), {line, line + 1}, row);
      for (const double value : row) sum += value, squares += value * value;
    }
  }
  const auto count = static_cast<double>(planes * size[0] * size[1]);
  figures["image_mean"] = sum / count;
  figures["image_deviation"] = std::sqrt(std::max(0.0, squares / count - (sum / count) * (sum / count)));
}

Figures figures_of(Execution& run) {
  Figures figures;
  for (const auto& [name, detail] : run.record().findings.details) {
    if (const auto* whole = std::get_if<int64_t>(&detail)) figures[name] = static_cast<double>(*whole);
    if (const auto* real = std::get_if<double>(&detail)) figures[name] = *real;
  }
  const std::vector<Output>& outputs = run.job().outputs;
  for (const Output& output : outputs) {
    if (output.path.extension() == ".json") add_summary_figures(run.workspace().staged(output.path), figures);
  }
  if (run.job().outline().share_granule > 0)
    add_image_figures(run.workspace().staged(outputs.front().path), run.workspace(), figures);
  std::erase_if(figures, [](const auto& figure) { return !std::isfinite(figure.second); });
  return figures;
}

int64_t stored_bytes(const Path& file) { return is_regular_file(file) ? static_cast<int64_t>(file_size(file)) : 0; }

int64_t decoded_bytes(const Path& file) {
  try {
    const StoredImage image = require_image(file);
    return 4 * image.grid.samples() * image.frames;
  } catch (const InputError&) {
    return stored_bytes(file);  // A table, or the pixels of another file's header.
  }
}

}  // namespace

Outcome outcome_of(Execution& run) {
  const RunRecord& record = run.record();
  Outcome outcome{.status = Status::done,
                  .backend = record.pieces.back().place.backend,
                  .device = record.pieces.back().place.device,
                  .seconds = record.seconds,
                  .warnings = record.findings.warnings,
                  .figures = figures_of(run),
                  .output = resolved(run.job().outputs.front().path)};
  for (const Fallback& fallback : record.fallbacks)
    outcome.fallbacks.push_back(
        fmt::format("{}: {}", twinvox::name_of(fallback.fault.kind), name_of(fallback.reaction)));
  int64_t resumed = 0;
  for (const Piece& piece : record.pieces) resumed += piece.place.backend == "checkpoint" ? piece.units.size() : 0;
  if (resumed > 0) outcome.message = fmt::format("resumed with {}% done", 100 * resumed / run.job().outline().units);
  return outcome;
}

int64_t likely_bytes(const Job& job) {
  // Jobs in independent pieces stream their data. The others hold it, with working copies.
  const bool streams = job.outline().share_granule > 0;
  int64_t bytes = 0;
  for (const Path& input : job.inputs) bytes += streams ? stored_bytes(input) : 3 * decoded_bytes(input);
  return streams ? std::min(bytes, gibibyte) : bytes;
}

}  // namespace twinvox::batch
