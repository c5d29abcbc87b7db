#pragma once

#include "core/page_buffer.h"
#include "dwi/pipeline/session.h"
#include "dwi/topup/field_fit.h"

namespace twinvox {

/// The voxels of a session. They are the same whichever backend is to use them.
class DwiImages {
 public:
  /// `mask` may be null, and is then made from the images.
  DwiImages(const DwiSession& session, const SeriesSource* mask);

  /// The kept series, joined, and scaled to one b=0 intensity where they differ.
  std::span<const float> joined() const { return joined_; }
  /// One of them, which the steps before the correction change.
  std::span<float> samples_of(const DwiSession& session, size_t kept_series) const;
  /// The first sound b=0 volumes of each series as they were recorded: the reference series first, and those that are
  /// not kept last.
  const EncodedVolumes& unweighted() const { return unweighted_; }
  /// Those of them that the field is fitted to, which are the last from first_fitted() on.
  EncodedVolumes fitted() const;
  int64_t first_fitted() const { return first_fitted_; }

  /// A series' first sound b=0 volume.
  struct Choice {
    int64_t volume = 0;       ///< In the series.
    int64_t place = 0;        ///< In unweighted().
    bool is_spoiled = false;  ///< Slices of it lost signal, and the series has no better.
  };
  const std::optional<Choice>& choice_of(size_t series) const { return choices_[series]; }
  /// Where movement is measured. It is generous, since the head that it was drawn on is still distorted.
  const std::vector<std::uint8_t>& mask() const { return mask_; }
  const Findings& findings() const { return findings_; }

 private:
  void mend(const AcquiredSeries& series, std::span<float> samples);
  std::vector<float> read_on_grid(const AcquiredSeries& series);
  void take_unweighted(const DwiSession& session, size_t series);
  /// Of the reference series over one without a b=0 volume, by that one's lowest shell; 1 if they do not share it.
  double gain_by_shell(const DwiSession& session, size_t series) const;
  void equalise_gains(const DwiSession& session);
  void draw_mask(const DwiSession& session);
  void check_coverage(const DwiSession& session);

  PageBuffer buffer_;
  std::span<float> joined_;
  std::vector<float> unweighted_samples_;
  EncodedVolumes unweighted_;
  int64_t first_fitted_ = 0;
  std::vector<std::optional<Choice>> choices_;
  std::vector<std::uint8_t> mask_;
  Findings findings_;
};

}  // namespace twinvox
