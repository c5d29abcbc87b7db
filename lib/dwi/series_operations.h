#pragma once

#include "core/page_buffer.h"
#include "dwi/cleaning/noise_map.h"
#include "dwi/cleaning/ringing.h"
#include "dwi/fieldmap/field_map.h"
#include "dwi/maps/bias_field.h"
#include "dwi/maps/tensor.h"
#include "operation/operation.h"

// The steps before and after the correction, each as an operation of one unit.

namespace twinvox {

/// Takes a result in FSL's frame, and may change it. The main one is called "image". Each attempt gives all anew.
using ImageSink = std::function<void(const std::string& name, std::span<float> samples)>;
inline constexpr const char* main_image = "image";

/// Reads a series whole, and a mask if there is one.
class SeriesOperation : public Operation {
 public:
  void preload() final;
  void compute(Range units, const Context& context) final;

 protected:
  /// `copies` of the series must fit in memory. Unpacking its file may take half of one.
  SeriesOperation(const SeriesSource& series, const SeriesSource* mask, ImageSink sink, double copies);

  /// It may change the samples. The mask may be empty.
  virtual void process(std::span<float> samples, std::span<const std::uint8_t> mask, const Context& context) = 0;

  const SeriesSource& series() const { return series_; }
  const CentredGrid& grid() const { return series_.grid(); }
  void hand_over(const std::string& name, std::span<float> samples, Monitor& monitor) const;

 private:
  const SeriesSource& series_;
  const SeriesSource* mask_;
  ImageSink sink_;
  std::unique_ptr<PageBuffer> samples_;
};

/// Gives the series, and its "noise".
class Denoise final : public SeriesOperation {
 public:
  /// With a map of the `noise`, the scans may be empty. Without a `phase_axis` it is taken to be j.
  Denoise(const SeriesSource& series, const std::vector<Encoding>& scans, const SeriesSource* mask,
          const SeriesSource* noise, std::optional<int> phase_axis, ImageSink sink, Findings& findings);

 private:
  void process(std::span<float> samples, std::span<const std::uint8_t> mask, const Context& context) override;

  const SeriesSource* noise_;
  std::optional<NoiseModel> model_;
  int phase_axis_;
};

class RemoveRinging final : public SeriesOperation {
 public:
  RemoveRinging(const SeriesSource& series, const RingingSettings& settings, ImageSink sink, Findings& findings);

 private:
  void process(std::span<float> samples, std::span<const std::uint8_t> mask, const Context& context) override;

  RingingSettings settings_;
};

/// Gives the series, and the "bias" that it was divided by.
class RemoveBias final : public SeriesOperation {
 public:
  /// A single volume needs no scans.
  RemoveBias(const SeriesSource& series, std::vector<Encoding> scans, const SeriesSource* mask,
             const BiasSettings& settings, ImageSink sink, Findings& findings);

 private:
  void process(std::span<float> samples, std::span<const std::uint8_t> mask, const Context& context) override;

  std::vector<Encoding> scans_;
  BiasSettings settings_;
};

/// Gives each of tensor_maps().
class FitTensors final : public SeriesOperation {
 public:
  FitTensors(const SeriesSource& series, std::vector<Encoding> scans, const SeriesSource* mask,
             std::optional<double> highest_b, ImageSink sink, Findings& findings);

 private:
  void process(std::span<float> samples, std::span<const std::uint8_t> mask, const Context& context) override;

  std::vector<Encoding> scans_;
  std::vector<int64_t> volumes_;
};

/// Gives the field in Hz, and from phases the unwrapped "phase" on the map's own grid.
class MakeFieldMap final : public Operation {
 public:
  /// With a series, whose `scans` have their phase encoding, the field lies on its grid and where its head is.
  MakeFieldMap(FieldMap map, const SeriesSource* series, std::vector<Encoding> scans, ImageSink sink,
               Findings& findings);

  void compute(Range units, const Context& context) override;

 private:
  FieldMap map_;
  const SeriesSource* series_;
  std::vector<Encoding> scans_;
  Pose to_map_;
  ImageSink sink_;
};

}  // namespace twinvox
