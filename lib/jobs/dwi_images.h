#pragma once

#include "core/page_buffer.h"
#include "jobs/dwi_session.h"
#include "topup/field_fit.h"

namespace twinvox {

/// The voxels of a session. They are the same whichever backend is to use them.
class DwiImages {
 public:
  /// `mask` may be null, and is then made from the images.
  DwiImages(const DwiSession& session, const FslImage* mask);

  /// The kept series, joined, and scaled to one b=0 intensity where they differ.
  std::span<const float> joined() const { return joined_; }
  /// The leading b=0 volumes of each series as they were recorded, the reference series first.
  const EncodedVolumes& unweighted() const { return unweighted_; }
  /// Where a series' first b=0 volume lies among those, if it has one.
  std::optional<int64_t> place_of(size_t series) const { return places_[series]; }
  /// Where movement is measured. It is generous, since the head that it was drawn on is still distorted.
  const std::vector<std::uint8_t>& mask() const { return mask_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void take_unweighted(const DwiSession& session, size_t series);
  void equalise_gains(const DwiSession& session);
  void draw_mask(const DwiSession& session);
  std::span<float> samples_of(const DwiSession& session, size_t kept_series) const;

  PageBuffer buffer_;
  std::span<float> joined_;
  std::vector<float> unweighted_samples_;
  EncodedVolumes unweighted_;
  std::vector<std::optional<int64_t>> places_;
  std::vector<std::uint8_t> mask_;
  std::vector<std::string> notes_;
};

}  // namespace twinvox
