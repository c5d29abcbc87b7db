#pragma once

#include "dwi/pipeline/pipeline.h"
#include "io/fsl/eddy_files.h"

namespace twinvox {

/// The tables with which eddy would do the same. They follow the base name of the outputs.
inline constexpr const char *encodings_suffix = ".acqp.txt", *index_suffix = ".index.txt",
                            *slspec_suffix = ".slspec.txt";

/// The intent name in the header of the field that dwi writes.
inline constexpr const char* dwi_field_name = "twinvox dwi";

/// eddy's, with the gradient tables, the mask, the field, and what was inferred.
struct DwiOutputs {
  EddyOutputs eddy;
  std::string mask_base, field_base;

  void declare(const DwiPipeline& pipeline, Job& job) const;
  /// At their staged paths.
  void write(const DwiResults& results, const CorrectedSummary& summary, FinalSeries& series, const Job& job) const;
};

}  // namespace twinvox
