#include "jobs/resampled_series.h"

#include <bit>
#include <cstring>

#include "core/error.h"
#include "core/finite.h"
#include "core/parallel.h"
#include "core/text.h"
#include "registration/resample/resampling.h"

namespace twinvox {
namespace {

using registration::Samples;

constexpr int64_t max_plane_samples = int64_t{1} << 30;

bool is_signed(PixelType type) { return name_of(type).starts_with("int"); }

bool holds_label(PixelType type, double value) {
  const double count = std::exp2(8 * std::min(4, bytes_of(type))), lowest = is_signed(type) ? -count / 2 : 0;
  return value >= lowest && value < lowest + count && value == std::floor(value);
}

float label_bits(double value) { return std::bit_cast<float>(static_cast<uint32_t>(static_cast<int64_t>(value))); }

std::vector<std::byte> stored_labels(std::span<const float> labels, PixelType type) {
  const size_t width = bytes_of(type);
  const bool keeps_sign = is_signed(type);
  std::vector<std::byte> bytes(width * labels.size() + sizeof(int64_t));
  for (size_t at = 0; at < labels.size(); ++at) {
    const int64_t value =
        keeps_sign ? int64_t{std::bit_cast<int32_t>(labels[at])} : std::bit_cast<uint32_t>(labels[at]);
    std::memcpy(&bytes[at * width], &value, sizeof value);  // The next one overwrites the high bytes that are too many.
  }
  bytes.resize(width * labels.size());
  return bytes;
}

Storage storage_for(const ResampledOutput& output, const VolumeSeries& series) {
  const StoredImage& input = series.header();
  const bool keeps_type = output.interpolation == registration::Interpolation::nearest &&
                          input.type != PixelType::float64 && !series.is_rescaled() &&
                          !lower_case(output.path.extension().string()).starts_with(".tif");
  return {keeps_type ? input.type : PixelType::float32, input.frames, input.frame_seconds};
}

}  // namespace

ResampledSeries::ResampledSeries(ResampledOutput output, const VolumeSeries& series, const Grid& grid,
                                 double relative_l2, JobOutline& outline)
    : output_(std::move(output)), series_(series), grid_(grid), storage_(storage_for(output_, series)) {
  if (grid.size[0] * grid.size[1] > max_plane_samples || series.volumes() > max_grid_samples / grid.samples()) {
    throw InputError(
        "{} would have {} volumes of {}; the limits are 2^30 voxels in a plane and 2^40 in all. Crop the grid",
        output_.path.string(), series.volumes(), to_text(grid.size));
  }
  if (has_labels() && !holds_label(storage_.type, output_.fill)) {
    throw InputError("--fill {} is no value of {}, the type that nearest neighbours keep from {}; choose another",
                     output_.fill, name_of(storage_.type), series.name());
  }
  const ImageWriter image(output_.path, grid, storage_);
  outline.disk += image.disk();
  outline.disk += DiskNeed::exactly(series.unpacked_bytes());
  for (const Path& file : image.files())
    outline.outputs.push_back({file, file == output_.path ? std::optional(Tolerance{relative_l2}) : std::nullopt});
}

registration::ResampleSource ResampledSeries::source_of(std::span<const float> samples) const {
  return {registration::as_int3(series_.grid().size), samples, output_.interpolation,
          has_labels() ? label_bits(output_.fill) : static_cast<float>(output_.fill)};
}

int64_t ResampledSeries::host_bytes() const {
  return 4 * series_.grid().samples() + registration::resampling_memory(source_of({}), grid_.size, false).host;
}

Samples ResampledSeries::load_labels(int64_t volume, std::optional<float> padding) const {
  const Size3& size = series_.grid().size;
  Samples labels(series_.grid().samples());
  parallel_for(size[2], [&](int64_t plane) {
    std::vector<double> values(size[0] * size[1]);
    series_.read_plane(volume, plane, values);
    if (padding) std::ranges::replace(values, double{*padding}, double{output_.fill});
    const auto [lowest, highest] = std::ranges::minmax(values);
    if (!holds_label(storage_.type, lowest) || !holds_label(storage_.type, highest))
      throw InputError("{} has labels that need more than 32 bits; renumber them", series_.name());
    std::ranges::transform(values, labels.data() + plane * std::ssize(values), label_bits);
  });
  return labels;
}

Samples ResampledSeries::load(int64_t volume, Samples values, std::optional<float> padding, Monitor& monitor) const {
  const HostStage stage(monitor, "read");
  if (has_labels()) {
    values = {};
    return load_labels(volume, padding);
  }
  if (values.empty()) series_.read(volume, (values = Samples(series_.grid().samples())).all());
  const std::vector<Range> blocks = split({0, series_.grid().samples()}, mebibyte / 4);
  std::atomic<bool> has_gaps = false;
  parallel_for(std::ssize(blocks), [&](int64_t n) {
    const std::span<float> block = values.all().subspan(blocks[n].begin, blocks[n].size());
    if (padding) std::ranges::replace(block, *padding, static_cast<float>(output_.fill));
    if (all_finite(block)) return;
    has_gaps = true;
    std::ranges::replace_if(block, [](float value) { return !std::isfinite(value); }, static_cast<float>(output_.fill));
  });
  if (has_gaps) {
    monitor.warn(fmt::format("{} has NaN or infinite voxels, which are resampled as {:g}; --fill sets that value",
                             series_.name(), output_.fill));
  }
  return values;
}

void ResampledSeries::write(int64_t volume, const Samples& loaded, const Affine& transform, Range planes,
                            Backend& backend, const Workspace& workspace, Limits limits, Monitor& monitor,
                            const std::function<void(Range)>& written) const {
  const ImageWriter image = writer(workspace);
  const auto store = [&](Range slab, std::span<float> samples) {
    const HostStage stage(monitor, "write");
    const int64_t first = volume * grid_.size[2] + slab.begin;
    const Box box = planes_of(grid_.size, {first, first + slab.size()});
    const std::vector<Range> blocks = split({0, std::ssize(samples)}, mebibyte / 4);
    parallel_for(std::ssize(blocks), [&](int64_t n) {
      const std::span<const float> block = samples.subspan(blocks[n].begin, blocks[n].size());
      if (!has_labels()) return image.write(box, blocks[n].begin, block);
      image.write_stored(first * grid_.size[0] * grid_.size[1] + blocks[n].begin, stored_labels(block, storage_.type));
    });
    written(slab);
  };
  limits.memory.host = std::max<int64_t>(0, limits.memory.host - loaded.all().size_bytes());
  registration::resample_planes(source_of(loaded.all()), registration::grid_map(grid_, transform, series_.grid()),
                                grid_.size, planes, backend, limits, monitor, store);
}

}  // namespace twinvox
