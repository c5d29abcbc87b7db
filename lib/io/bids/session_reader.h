#pragma once

#include "dwi/pipeline/session.h"
#include "io/bids/bids.h"
#include "io/fsl/fsl_image.h"
#include "io/job/job.h"

namespace twinvox {

struct SessionFiles {
  std::vector<std::string> series;
  /// One of each for each series, or none if the sidecars are to say.
  std::vector<PhaseDirection> directions;
  std::vector<double> readouts;
  size_t field_only = 0;  ///< So many of the last series serve the field alone.
  bool is_field_given = false;
};

/// What is empty is looked for beside the image.
struct GradientFiles {
  Path bvals, bvecs;
  bool needs_vectors = true;
};

/// Empty if there are no tables. Adds those that there are to the job's inputs.
std::vector<Encoding> read_gradients(const FslImage& image, GradientFiles files, Job& job, Findings& findings);

/// One of those that read_session() reads.
AcquiredSeries read_series(const SessionFiles& files, size_t place, Job& job, Findings& findings);

/// Reads the headers of the series and the files beside them, and adds all these to the job's inputs. Each image is an
/// FslImage.
DwiSession read_session(const SessionFiles& files, Job& job);

}  // namespace twinvox
