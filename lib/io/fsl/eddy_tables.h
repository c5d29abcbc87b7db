#pragma once

#include <map>

#include "dwi/eddy/results.h"
#include "io/file/file.h"

// Reads and writes eddy's text files, and also writes topup's movements.

namespace twinvox {

/// As .eddy_parameters: the pose, and then `terms` terms of the field with the constant last.
std::string parameters_text(std::span<const VolumeParameters> parameters, int terms);
std::vector<VolumeParameters> read_parameters(const Path& path, int64_t volumes);

/// As topup's _movpar.txt.
std::string movements_text(std::span<const Pose> poses);
/// As .eddy_movement_over_time: the pose of every excitation.
std::string movement_over_time_text(std::span<const VolumeParameters> parameters,
                                    std::span<const RigidParameters> excitation_offsets);
std::vector<Pose> read_movement_over_time(const Path& path, int64_t volumes, int64_t excitations);

/// A pose on a grid as FLIRT's matrix, which measures from the first voxel.
std::string flirt_text(const Pose& pose, const CentredGrid& grid);

/// Three rows.
std::string vectors_text(std::span<const Vec3> vectors);
/// As .bval and .bvec.
std::string b_values_text(const std::vector<Encoding>& scans);
std::string gradients_text(const std::vector<Encoding>& scans);
std::string outlier_map_text(std::span<const SliceScore> scores, int64_t slices);

/// eddy's text files, by what follows the base name.
std::vector<std::string> eddy_table_suffixes(const EddySettings& settings);
std::map<std::string, std::string> eddy_tables(const EddyProblem& problem, const Estimate& estimate,
                                               const Moments& mask, int64_t slices);

}  // namespace twinvox
