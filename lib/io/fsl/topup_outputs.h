#pragma once

#include "dwi/topup/field_levels.h"
#include "io/fsl/fsl_writer.h"

namespace twinvox {

/// Images are named without their extensions. What is not wanted is empty.
struct TopupOutputs {
  std::string base, field, corrected;
  std::string displacements, jacobians, matrices;  ///< Each is followed by a volume's number.
  OutputType output_type;
  Path log;
  std::string log_text;

  void declare(const SeriesSource& series, Job& job) const;
  /// At their staged paths.
  void write(const FslHeader& header, const FieldEstimate& estimate, const FieldResult& result, const Job& job) const;
};

}  // namespace twinvox
