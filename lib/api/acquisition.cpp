#include "api/acquisition.h"

#include "core/text.h"

namespace twinvox::v1 {
namespace {

std::vector<JoinedVolumes::Volume> volumes_of(const Source& image) {
  std::vector<JoinedVolumes::Volume> volumes(image.volumes());
  for (int64_t n = 0; n < image.volumes(); ++n) volumes[n] = {&image, n};
  return volumes;
}

const twinvox::Grid& series_grid(const Source& image) {
  check_volume_size(image.grid(), image.name());
  return image.grid();
}

}  // namespace

JoinedVolumes::JoinedVolumes(const std::string& name, std::vector<Volume> volumes)
    : SeriesSource(name, series_grid(*volumes.front().image), std::ssize(volumes), true), parts_(std::move(volumes)) {}

JoinedVolumes::JoinedVolumes(const Source& image) : JoinedVolumes(image.name(), volumes_of(image)) {}

void JoinedVolumes::read(std::span<float> samples) const {
  for (int64_t n = 0; n < volumes(); ++n)
    parts_[n].image->read_volume(parts_[n].number, samples.subspan(n * grid().voxels(), grid().voxels()));
  check_values(samples);
}

Acquisition::Acquisition(const Image& image, const std::string& phase_encoding, double readout_seconds) {
  const std::optional<PhaseDirection> direction = parse_phase_direction(phase_encoding);
  if (!direction)
    refuse(
        "the phase encoding '{}' is no image axis; give i, j or k, with - if reversed. In axial scans AP is usually j-",
        excerpt(phase_encoding));
  check_between("the readout time in seconds", readout_seconds, 1e-6, 1);
  values_ = std::make_shared<const Values>(Values{image, *direction, readout_seconds});
}

Acquisition Acquisition::with_gradients(std::span<const double> b_values,
                                        std::span<const std::array<double, 3>> vectors) const {
  return Hidden::changed(*this, [&](Values& values) {
    if (const int64_t volumes = values.image.volumes();
        std::ssize(b_values) != volumes || std::ssize(vectors) != volumes)
      refuse("there are {} b-values and {} vectors for {} volumes; give one of each for each volume", b_values.size(),
             vectors.size(), volumes);
    values.b_values.assign(b_values.begin(), b_values.end());
    values.vectors.clear();
    for (const auto& [x, y, z] : vectors) values.vectors.push_back({x, y, z});
  });
}

Acquisition Acquisition::with_slice_axis(const std::string& axis) const {
  const std::optional<PhaseDirection> direction = parse_phase_direction(axis);
  if (!direction) refuse("the slice axis '{}' is no image axis; give i, j or k", excerpt(axis));
  return Hidden::changed(*this, [&](Values& values) { values.slice_axis = direction->axis; });
}

Acquisition Acquisition::with_slice_times(std::span<const double> times) const {
  return Hidden::changed(*this, [&](Values& values) {
    if (const int64_t slices = values.image.grid().size[2]; std::ssize(times) != slices)
      refuse("there are {} slice times for {} slices; give one for each along the third axis", times.size(), slices);
    for (const double time : times) check_between("a slice time", time, -1e9, 1e9);
    values.slice_times.assign(times.begin(), times.end());
  });
}

std::shared_ptr<const SeriesSource> one_volume(Call& call, const Path& option) {
  const Source* image = call.image(option);
  if (image == nullptr) return nullptr;
  if (image->volumes() != 1) refuse("{} has {} volumes; give one", image->name(), image->volumes());
  return call.keep<std::shared_ptr<JoinedVolumes>>(std::make_shared<JoinedVolumes>(*image));
}

FieldMap field_map_of(Call& call, FieldMap::Image image, const cli::FieldMapOptions& options) {
  const auto opened = [&](const std::string& option) -> FieldMap::Image {
    return option.empty() ? nullptr : std::make_shared<JoinedVolumes>(*call.image(option));
  };
  return {std::move(image), opened(options.second), opened(options.magnitude), opened(options.mask), options.settings};
}

std::vector<twinvox::Encoding> scans_of(const SeriesSource& image, std::span<const double> b_values,
                                        std::span<const Vec3> vectors, Findings& findings) {
  if (b_values.empty()) return {};
  if (std::ssize(b_values) != image.volumes())
    refuse("there are {} b-values for the {} volumes of {}; give one for each", b_values.size(), image.volumes(),
           image.name());
  std::vector<twinvox::Encoding> scans = scans_at(b_values, "the table of " + image.name());
  if (!vectors.empty()) set_gradients(vectors, "the table of " + image.name(), scans, findings);
  for (twinvox::Encoding& scan : scans) scan.stated_length = 1;  // The result has b-values of its own.
  return scans;
}

std::vector<AcquiredSeries> open_series(Call& call, std::span<const Acquisition> series, Findings& findings) {
  constexpr double most_series = 128;
  check_between("the number of series", static_cast<double>(series.size()), 1, most_series);
  std::vector<AcquiredSeries> opened;
  for (const Acquisition& one : series) {
    const auto& given = Hidden::values_of(one);
    const auto image =
        std::make_shared<JoinedVolumes>(call.source(given.image, fmt::format("series {}", opened.size())));
    std::vector<twinvox::Encoding> scans = scans_of(*image, given.b_values, given.vectors, findings);
    scans.resize(image->volumes());
    set_phase_encoding(given.direction, given.readout, image->is_reversed(), scans);
    note_dependence(call, scans);
    if (!given.slice_times.empty() && given.slice_axis != 2)
      refuse("{} has slice times, but no slices across its third axis; leave them out, or store it so", image->name());
    call.depends_on(given.slice_times);
    call.depends_on(std::to_string(given.slice_axis));
    opened.push_back({.image = image,
                      .stem = image->name(),
                      .direction = to_text(given.direction),
                      .scans = scans,
                      .slice_groups = given.slice_times.empty() ? SliceGroups() : groups_by_time(given.slice_times),
                      .protocol = {.slice_axis = given.slice_axis},
                      .has_b_values = !given.b_values.empty()});
  }
  return opened;
}

const JoinedVolumes& join_series(Call& call, const std::vector<AcquiredSeries>& series,
                                 const std::function<bool(const twinvox::Encoding&)>& is_wanted,
                                 std::vector<twinvox::Encoding>& scans) {
  std::vector<JoinedVolumes::Volume> volumes;
  for (const AcquiredSeries& one : series) {
    one.image->require_grid_of(*series.front().image);
    if (std::ranges::none_of(one.scans, is_wanted)) refuse("{} has no b=0 volume; leave it out", one.image->name());
    for (size_t n = 0; n < one.scans.size(); ++n) {
      if (!is_wanted(one.scans[n])) continue;
      volumes.push_back(dynamic_cast<const JoinedVolumes&>(*one.image).parts()[n]);
      scans.push_back(one.scans[n]);
    }
  }
  return call.keep<JoinedVolumes>(series.size() == 1 ? series.front().image->name() : "the joined series", volumes);
}

}  // namespace twinvox::v1
