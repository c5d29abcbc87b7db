#pragma once

#include "apps/cli/command.h"
#include "dwi/series_operations.h"
#include "io/fsl/fsl_writer.h"

namespace twinvox::cli {

/// Null for an empty name.
const FslImage* open_image(const std::string& name, Job& job);

/// The NIfTI files that an operation's ImageSink writes.
class NamedImages {
 public:
  explicit NamedImages(Job& job) : job_(job) {}

  /// The file has the type that its extension names, or without one that of FSLOUTPUTTYPE. Returns it without that.
  std::string add(const std::string& name, const std::string& file, const FslHeader& header, int64_t volumes,
                  std::optional<Tolerance> tolerance);
  /// Drops what was not added.
  ImageSink sink() const;
  /// Once the job has its operation, whose last unit writes them.
  void finish() const;

 private:
  struct Target {
    std::string base;
    OutputType type;
    FslHeader header;
  };

  Job& job_;
  std::map<std::string, Target> targets_;
};

}  // namespace twinvox::cli
