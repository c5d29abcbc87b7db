#include "api/arrays.h"

#include "api/samples.h"
#include "core/text.h"

namespace twinvox::v1 {

void ImageSource::read(int64_t plane, Range rows, std::span<float> samples) const {
  const Size3& size = grid().size;
  const int64_t first = plane * size[1] + rows.begin;
  if (card_ != nullptr)
    return card_->memory().copy(image_.floats() + first * size[0], samples.data(), 4 * std::ssize(samples));
  if (!image_.read) return read_rows(image_, first, as_labels_, samples);
  for (int64_t row = first, count = 0; row < first + rows.size(); row += count) {
    count = std::min(size[1] - row % size[1], first + rows.size() - row);
    image_.read(row / size[1], row % size[1], samples.subspan((row - first) * size[0], count * size[0]));
  }
}

void BandCollector::add(const Size3& size, const Box& box, int64_t offset, std::span<const float> samples) {
  constexpr int64_t band_bytes = 64 * mebibyte;
  const int64_t plane_samples = box[0].size() * box[1].size(), step = divide_up(band_bytes, 4 * plane_samples);
  const std::scoped_lock lock(mutex_);
  while (!samples.empty()) {
    const int64_t plane = box[2].begin + offset / plane_samples, volume_start = plane - plane % size[2];
    const int64_t first = plane - plane % size[2] % step;
    const Range planes = intersection(box[2], {first, std::min(first + step, volume_start + size[2])});
    const std::array key{box[0].begin, box[0].end, box[1].begin, box[1].end, planes.begin, planes.end};
    Band& band = bands_[key];
    band.samples.resize(planes.size() * plane_samples);
    const int64_t at = offset - (planes.begin - box[2].begin) * plane_samples;
    const int64_t count = std::min(std::ssize(samples), std::ssize(band.samples) - at);
    std::ranges::copy(samples.first(count), band.samples.begin() + at);
    band.written.add({at, at + count});
    if (band.written.count() == std::ssize(band.samples))
      use_({box[0], box[1], planes}, bands_.extract(key).mapped().samples);
    samples = samples.subspan(count), offset += count;
  }
}

OutputSink::OutputSink(Hidden::ValuesOf<Output> output, SharedCard* card)
    : output_(std::move(output)),
      card_(card),
      takes_any_values_(output_.holds_labels),
      bands_([this](const Box& band, std::span<const float> samples) {
        const int64_t planes = grid().size[2];
        output_.write({band[0].begin, band[1].begin, band[2].begin % planes, band[2].begin / planes},
                      {band[0].size(), band[1].size(), band[2].size()}, samples);
      }) {}

void OutputSink::set_layout(const twinvox::Grid& grid, int64_t volumes) {
  Sink::set_layout(grid, volumes);
  if (!output_.write) check_length("the output", output_.samples.size(), volumes * grid.samples());
}

void OutputSink::write(const Box& box, int64_t offset, std::span<const float> samples) const {
  if (!takes_any_values_) require_no_overflow(samples, "the result");
  if (copy_ != nullptr) copy_->add(grid().size, box, offset, samples);
  if (output_.write) return bands_.add(grid().size, box, offset, samples);
  if (card_ == nullptr) return copy_into_box(samples, box, offset, grid().size, output_.samples);
  for (const Run& run : runs_of(grid().size, box, {offset, offset + std::ssize(samples)}))
    card_->memory().copy(&samples[run.in_box - offset], output_.samples.data() + run.in_grid, 4 * run.count);
}

void OutputSink::finish() const {
  if (card_ != nullptr && !takes_any_values_ && !card_->all_finite(output_.samples))
    require_no_overflow(std::array{HUGE_VALF}, "the result");
}

}  // namespace twinvox::v1
