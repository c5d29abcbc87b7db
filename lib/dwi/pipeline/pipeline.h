#pragma once

#include "dwi/acquisition/given_field.h"
#include "dwi/checks/input_checks.h"
#include "dwi/eddy/schedule.h"
#include "dwi/fieldmap/field_map.h"
#include "dwi/pipeline/final_series.h"

namespace twinvox {

/// Whether the order of the slices is known, and no series is phase-encoded across them.
bool allows_movement_within_volumes(const DwiSession& session);

/// eddy's usual schedule for movement within a volume.
WithinVolumeSettings usual_within_volume_settings(int64_t order);

/// How dwi corrects a session unless it is told otherwise.
EddySettings inferred_eddy_settings(const DwiSession& session);

struct DwiInputs {
  DwiSession session;
  const SeriesSource* mask = nullptr;  ///< Without one, it is drawn from the images.
  std::optional<GivenField> field;
  TableNames tables;
  std::optional<FieldMap> field_map;  ///< In place of `field`.
  FurtherSteps steps;
};

/// The whole correction of a session. The units are the levels of the field, if there is a reversed series, and then
/// eddy's. The steps before the correction are no units: each process that needs the series repeats them, as it reads
/// it.
class DwiPipeline final : public Operation {
 public:
  /// It must write the final series.
  using ResultSink = std::function<void(const DwiResults&, const CorrectedSummary&, FinalSeries&)>;

  DwiPipeline(DwiInputs inputs, TopupSettings topup, const EddySettings& eddy, ResultSink sink, Findings& findings);

  const DwiSession& session() const { return inputs_.session; }
  const FurtherSteps& steps() const { return inputs_.steps; }
  const EddyProblem& problem() const { return problem_; }

  void preload() override;
  void compute(Range units, const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;

 private:
  int64_t levels() const { return schedule_.units().begin; }
  /// In Hz, where the head lies in the anchor. Empty if there is none.
  std::vector<float> field_for_series(const std::optional<FieldResult>& field, const Limits& limits,
                                      Monitor& monitor) const;
  void clean_series(const Context& context);
  /// Each series starts where the fit of the field found its b=0 volume.
  Estimate first_estimate(const std::optional<FieldEstimate>& fitted) const;

  DwiInputs inputs_;
  TopupSettings topup_;
  EddyProblem problem_;
  EddySchedule schedule_;
  ResultSink sink_;
  std::optional<DwiImages> images_;
  std::optional<Cleaning> cleaning_;
};

}  // namespace twinvox
