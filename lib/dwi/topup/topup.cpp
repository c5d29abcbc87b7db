#include "dwi/topup/topup.h"

#include "core/text.h"
#include "dwi/checks/image_checks.h"

namespace twinvox {

void check_topup_volumes(const SeriesSource& series) {
  // The equations of the movements grow as the square of the number of volumes.
  constexpr int64_t max_topup_volumes = 128;
  if (series.volumes() < 2 || series.volumes() > max_topup_volumes) {
    throw InputError("{} has {}; join 2 to {} b=0 volumes of different phase encodings into one image", series.name(),
                     counted(series.volumes(), "volume"), max_topup_volumes);
  }
}

Topup::Topup(const SeriesSource& series, std::vector<Encoding> scans, std::string table, const TopupSettings& settings,
             ResultSink sink, Findings& findings)
    : series_(series),
      table_(std::move(table)),
      sink_(std::move(sink)),
      volumes_{.grid = series.grid(), .scans = std::move(scans)} {
  check_topup_volumes(series);
  if (std::ssize(volumes_.scans) != series.volumes()) {
    throw InputError("{} has {}, but {} has {} volumes; give one row for each volume", table_,
                     counted(std::ssize(volumes_.scans), "row"), series.name(), series.volumes());
  }
  if (first_contrasting(volumes_.scans) == std::ssize(volumes_.scans)) {
    throw InputError(
        "{} gives every volume the same phase encoding, so they say nothing of the field; reversed volumes need the "
        "opposite sign, as in 0 -1 0 0.05",
        table_);
  }
  settings_ = scaled_to_image(settings, series.grid(), findings);
  outline_ = {.units = levels() + 1,
              .least_host_bytes = 4 * series.grid().voxels() * (4 * series.volumes() + 8),
              .held_in_memory = "the volumes"};
  findings.details.insert({{"volumes", series.volumes()}, {"voxels", series.grid().voxels()}, {"levels", levels()}});
}

void Topup::preload() {
  if (!volumes_.samples.empty()) return;
  samples_ = series_.read_like(series_);
  for (int64_t n = 0; n < series_.volumes(); ++n) {
    require_signal(EncodedVolumes{volumes_.grid, samples_}.volume(n),
                   fmt::format("volume {} of {}", n, series_.name()));
  }
  wild_warning_ =
      mend_wild_values(series_, samples_, std::vector<int>(series_.volumes()), [&] { return std::span(samples_); });
  volumes_.samples = samples_;
  // Distortion across the slices changes their sums too.
  if (std::ranges::max(volumes_.scans, {}, &Encoding::axis).axis == 2) return;
  spoiled_ = indices_where(series_.volumes(), [&](int64_t n) {
    const std::span<const float> before = volumes_.volume((n + series_.volumes() - 1) % series_.volumes());
    return !dark_slices(volumes_.volume(n), volumes_.grid.size, before).empty();
  });
}

void Topup::compute(Range units, const Context& context) {
  Monitor& monitor = context.monitor;
  read_input(monitor);
  if (units.begin == 0 && wild_warning_) monitor.warn(*wild_warning_);
  if (units.begin == 0 && !spoiled_.empty()) {
    monitor.warn(fmt::format("some slices of {} of {} lost signal, which bends the field; choose other b=0 volumes",
                             numbered_list("volume", spoiled_), series_.name()));
  }
  fit_field_levels(volumes_, settings_, intersection(units, {0, levels()}), context);
  if (units.end <= levels()) return;
  const FieldEstimate estimate = field_of(volumes_, levels(), context.store);
  const FieldResult result(volumes_, estimate, context);
  {
    const HostStage stage(monitor, "write");
    sink_(estimate, result);
  }
  report(result, monitor);
  monitor.advance(1);
  monitor.finished({levels(), levels() + 1});
}

void Topup::report(const FieldResult& result, Monitor& monitor) const {
  monitor.note(result.summary());
  result.check_size(monitor);
  if (!spoiled_.empty()) return;  // That is why they differ.
  for (size_t n = 1; n < result.agreements.size(); ++n) {
    const auto warning = warning_of(result.agreements[n], fmt::format("volumes 0 and {}", n));
    if (!warning) continue;
    monitor.warn(
        fmt::format("{}. Check their entries in {}, and that both are b=0 images of one head{}", *warning, table_,
                    levels() == 1 ? ". One level fits only small distortions, so try --config=b02b0.cnf" : ""));
    return;
  }
}

bool Topup::resume(const RangeSet& finished, const Store& store) {
  return finished.count() > levels() || field_after(finished.count(), store);
}

}  // namespace twinvox
