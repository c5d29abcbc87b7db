#pragma once

#include "api/cards.h"
#include "api/values.h"

// The caller's images and outputs, as the Sources and Sinks of operations.

namespace twinvox::v1 {

class ImageSource final : public Source {
 public:
  /// `card` is null unless the image lies on one.
  ImageSource(Hidden::ValuesOf<Image> image, bool as_labels, SharedCard* card)
      : image_(std::move(image)), as_labels_(as_labels), card_(card) {}

  const twinvox::Grid& grid() const override { return image_.grid; }
  int64_t volumes() const override { return image_.volumes; }
  std::string name() const override { return image_.name; }
  void read(int64_t plane, Range rows, std::span<float> samples) const override;
  const float* on_device() const override { return card_ != nullptr ? image_.floats() : nullptr; }

  const Hidden::ValuesOf<Image>& image() const { return image_; }

 private:
  Hidden::ValuesOf<Image> image_;
  bool as_labels_;
  SharedCard* card_;
};

/// Collects what threads write of a box into bands of its planes, and passes each on once it is whole. So a store that
/// works in chunks sees few writes, and the memory stays bounded.
class BandCollector {
 public:
  /// One thread calls `use` at a time. A band lies within one volume.
  explicit BandCollector(std::function<void(const Box& band, std::span<const float>)> use) : use_(std::move(use)) {}

  void add(const Size3& size, const Box& box, int64_t offset, std::span<const float> samples);

 private:
  struct Band {
    std::vector<float> samples;
    RangeSet written;
  };

  std::function<void(const Box&, std::span<const float>)> use_;
  std::mutex mutex_;
  std::map<std::array<int64_t, 6>, Band> bands_;
};

class OutputSink final : public Sink {
 public:
  /// `card` is null unless the output lies on one.
  OutputSink(Hidden::ValuesOf<Output> output, SharedCard* card);

  void set_layout(const twinvox::Grid& grid, int64_t volumes) override;
  std::string name() const override { return "array"; }
  void write(const Box& box, int64_t offset, std::span<const float> samples) const override;
  float* on_device() const override { return card_ != nullptr && copy_ == nullptr ? output_.samples.data() : nullptr; }

  /// The samples, if an operation on the host may put them there itself.
  float* on_host() const { return card_ == nullptr && copy_ == nullptr ? output_.samples.data() : nullptr; }

  const Hidden::ValuesOf<Output>& output() const { return output_; }
  /// Otherwise a value that is not finite has overflowed, and is an InputError.
  void take_any_values() { takes_any_values_ = true; }
  /// From now on this gets all that is written, too. Null ends that.
  void copy_to(BandCollector* copy) { copy_ = copy; }
  /// Checks what an operation has put on the card itself.
  void finish() const;

 private:
  Hidden::ValuesOf<Output> output_;
  SharedCard* card_;
  bool takes_any_values_;
  mutable BandCollector bands_;
  BandCollector* copy_ = nullptr;
};

}  // namespace twinvox::v1
