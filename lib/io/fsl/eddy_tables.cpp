#include "io/fsl/eddy_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "dwi/acquisition/images.h"
#include "dwi/eddy/excitations.h"
#include "dwi/eddy/pairing.h"
#include "dwi/eddy/problem.h"
#include "io/file/table.h"

// Other programs match on the wording of these files, misspellings included.

namespace twinvox {
namespace {

constexpr int summary_version = 1;

struct Results {
  const EddyProblem& problem;
  const Estimate& estimate;
  const Moments& mask;
  int64_t slices;
};

/// Adding zero turns -0 into 0.
std::string cell(double value) { return fmt::format("{:.10g}  ", value + 0.0); }

bool is_plausible(double parameter) { return std::abs(parameter) < 1e6; }

template <typename Value>
std::string slice_table(const char* heading, std::span<const SliceScore> scores, int64_t slices,
                        Value SliceScore::* member) {
  std::string text = fmt::format("One row per scan, one column per slice. {}\n", heading);
  for (int64_t k = 0; k < std::ssize(scores); ++k) {
    text += fmt::format("{:g} {}", scores[k].*member + 0.0, (k + 1) % slices == 0 ? "\n" : "");
  }
  return text;
}

std::string outlier_report(std::span<const SliceScore> scores, int64_t slices) {
  std::string text;
  for (int64_t k = 0; k < std::ssize(scores); ++k) {
    if (scores[k].is_outlier == 0) continue;
    text += fmt::format(
        "Slice {} in scan {} is an outlier with mean {:g} standard deviations off, and mean squared "
        "{:g} standard deviations off.\n",
        k % slices, k / slices, scores[k].mean, scores[k].squared);
  }
  return text;
}

std::string movement_text(const Results& r, bool restricted) {
  const auto pose = [&](int64_t n) {
    Pose kept = r.estimate.parameters[n].pose;
    if (restricted) kept.offset[r.problem.scans[n].axis] = 0;
    return kept;
  };
  std::string text;
  for (int64_t n = 0; n < r.problem.volumes(); ++n) {
    text += cell(rms_movement(r.mask, pose(n), pose(r.problem.settings.reference))) +
            cell(rms_movement(r.mask, pose(n), pose(std::max<int64_t>(n - 1, 0)))) + "\n";
  }
  return text;
}

std::string shell_pair(std::span<const ShellOffset> offsets, size_t shell, bool to_lowest) {
  return fmt::format("Shell {:.0f} to {}", offsets[shell].b,
                     to_lowest ? fmt::format("shell {:.0f}", offsets[0].b) : "b0-shell");
}

std::string alignment_text(std::span<const ShellOffset> offsets) {
  const auto section = [&](RigidParameters ShellOffset::* member, bool to_lowest) {
    std::string text;
    for (size_t shell = to_lowest ? 1 : 0; shell < offsets.size(); ++shell) {
      const RigidParameters p = to_eddy(rigid_inverse(pose_from_step(offsets[shell].*member)));
      text += fmt::format(
          "{}\n x-tr (mm) y-tr (mm) z-tr (mm) x-rot (deg) y-rot (deg) z-rot (deg)\n"
          "{:10.5f}{:10.5f}{:10.5f}{:12.5f}{:12.5f}{:12.5f}\n",
          shell_pair(offsets, shell, to_lowest), p[0], p[1], p[2], degrees(p[3]), degrees(p[4]), degrees(p[5]));
    }
    return text;
  };
  return fmt::format(
      "These between shell parameters were calculated using local correlation between shell means\n"
      "Movement parameters relative b0-shell from direct registration to mean b0\n{}\n"
      "Relative movement parameters between the shells\n{}\n"
      "Deduced movement parameters relative b0-shell\n{}\n\n"
      "These are the movement parameters that have been applied to the data\n\n{}\n",
      section(&ShellOffset::direct, false), section(&ShellOffset::from_lowest, true),
      section(&ShellOffset::deduced, false), section(&ShellOffset::applied, false));
}

std::string shift_text(std::span<const ShellOffset> offsets) {
  const auto section = [&](double ShellOffset::* member, bool to_lowest) {
    std::string text;
    for (size_t shell = to_lowest ? 1 : 0; shell < offsets.size(); ++shell) {
      text += fmt::format("{}: PE-translation = {:.3f} mm\n", shell_pair(offsets, shell, to_lowest),
                          -(offsets[shell].*member));
    }
    return text;
  };
  return fmt::format(
      "These between shell PE-translations were calculated using local correlation between shell means\n"
      "PE-translations (mm) relative b0-shell from direct registration to mean b0\n{}\n"
      "Relative PE-translations (mm) between the shells\n{}\n"
      "Deduced PE-translations (mm) relative b0-shell\n{}\n",
      section(&ShellOffset::direct_shift, false), section(&ShellOffset::shift_from_lowest, true),
      section(&ShellOffset::deduced_shift, false));
}

std::string shells_json(const EddyProblem& problem) {
  std::vector<std::string> shells;
  shells.reserve(problem.shells.size());
  for (const Shell& shell : problem.shells) {
    shells.push_back(fmt::format(R"({{"b-value": {:g}, "Index": [{}]}})", shell.b, fmt::join(shell.volumes, ", ")));
  }
  return fmt::format("\"Shells\": [\n    {}\n  ]", fmt::join(shells, ",\n    "));
}

std::string summary_json(const Results& r) {
  double total = 0, largest = 0;
  for (const VolumeParameters& volume : r.estimate.parameters) {
    const double movement = rms_movement(r.mask, volume.pose, {});
    total += movement;
    largest = std::max(largest, movement);
  }
  return fmt::format(
      "{{\n  \"format_version\": {},\n  \"program\": \"twinvox {}\",\n  \"volumes\": {},\n"
      "  \"mean_movement_mm\": {:.4f},\n  \"largest_movement_mm\": {:.4f},\n  \"outlier_slices\": {},\n"
      "  \"outliers_replaced\": {},\n  {}\n}}\n",
      summary_version, TWINVOX_VERSION, r.problem.volumes(), total / r.problem.volumes(), largest,
      std::ranges::count(r.estimate.scores, 1, &SliceScore::is_outlier), r.problem.settings.outliers.replace,
      shells_json(r.problem));
}

std::string rotated_gradients(const Results& r) {
  std::vector<Vec3> gradients(r.problem.volumes());
  for (size_t n = 0; n < gradients.size(); ++n)
    gradients[n] = r.problem.scans[n].stated_length * gradient_in_head(r.estimate.parameters[n], r.problem.scans[n]);
  return vectors_text(gradients);
}

std::string gradients_of_pairs(const Results& r) {
  std::vector<Vec3> gradients;
  for (const VolumePair& pair : pair_volumes(r.problem).pairs)
    gradients.push_back(r.problem.scans[pair[0]].stated_length *
                        gradient_of_pair(r.problem, r.estimate.parameters, pair));
  return vectors_text(gradients);
}

std::string excitation_poses(const Results& r) {
  std::vector<RigidParameters> excitation_offsets = r.estimate.excitation_offsets;
  excitation_offsets.resize(r.problem.volumes() *
                            r.problem.slice_groups.size());  // There are none before the first iteration.
  return movement_over_time_text(r.estimate.parameters, excitation_offsets);
}

template <float SliceScore::* member>
std::string score_map(const Results& r) {
  return slice_table("b0s set to zero", r.estimate.scores, r.slices, member);
}

using EddyTable = std::pair<const char*, std::string (*)(const Results&)>;

constexpr EddyTable usual_tables[] = {
    {".eddy_parameters", [](const Results& r) { return parameters_text(r.estimate.parameters, r.problem.terms()); }},
    {".eddy_rotated_bvecs", rotated_gradients},
    {".eddy_movement_rms", [](const Results& r) { return movement_text(r, false); }},
    {".eddy_restricted_movement_rms", [](const Results& r) { return movement_text(r, true); }},
    {".eddy_outlier_map", [](const Results& r) { return outlier_map_text(r.estimate.scores, r.slices); }},
    {".eddy_outlier_n_stdev_map", score_map<&SliceScore::mean>},
    {".eddy_outlier_n_sqr_stdev_map", score_map<&SliceScore::squared>},
    {".eddy_outlier_report", [](const Results& r) { return outlier_report(r.estimate.scores, r.slices); }},
    {".eddy_post_eddy_shell_alignment_parameters",
     [](const Results& r) { return alignment_text(r.estimate.shell_offsets); }},
    {".eddy_post_eddy_shell_PE_translation_parameters",
     [](const Results& r) { return shift_text(r.estimate.shell_offsets); }},
    {".eddy_shell_indicies.json", [](const Results& r) { return "{\n  " + shells_json(r.problem) + "\n}\n"; }},
    {".eddy.json", summary_json}};

std::vector<EddyTable> tables_for(const EddySettings& settings) {
  std::vector<EddyTable> tables(std::begin(usual_tables), std::end(usual_tables));
  if (settings.within.order > 0) tables.emplace_back(".eddy_movement_over_time", excitation_poses);
  if (settings.restoration_lambda) tables.emplace_back(".eddy_rotated_bvecs_for_SLR", gradients_of_pairs);
  return tables;
}

}  // namespace

std::string parameters_text(std::span<const VolumeParameters> parameters, int terms) {
  std::string text;
  for (const VolumeParameters& volume : parameters) {
    for (const double value : to_eddy(volume.pose)) text += cell(value);
    for (int k = 1; k <= terms; ++k) text += cell(volume.eddy_hz[k % terms]);
    text += "\n";
  }
  return text;
}

std::vector<VolumeParameters> read_parameters(const Path& path, int64_t volumes) {
  const Table table = read_table(path);
  if (std::ssize(table.rows) != volumes) {
    throw InputError("{} has {} rows for {} volumes; give this series' .eddy_parameters", path.string(),
                     table.rows.size(), volumes);
  }
  std::vector<VolumeParameters> parameters;
  for (const std::vector<double>& row : table.rows) {
    const auto terms = static_cast<int>(row.size()) - 6;
    if ((terms != 0 && terms != 4 && terms != 10 && terms != max_field_terms) || row.size() != table.rows[0].size() ||
        !std::ranges::all_of(row, is_plausible)) {
      throw InputError("{}, row {}: every row must hold the same 6, 10, 16 or 26 finite parameters", path.string(),
                       parameters.size() + 1);
    }
    VolumeParameters& volume = parameters.emplace_back();
    volume.pose = pose_from_eddy({row[0], row[1], row[2], row[3], row[4], row[5]});
    for (int k = 1; k <= terms; ++k) volume.eddy_hz[k % terms] = row[5 + k];
  }
  return parameters;
}

std::string movements_text(std::span<const Pose> poses) {
  std::string text;
  for (const Pose& pose : poses) {
    for (const double value : to_eddy(pose)) text += cell(value);
    text += "\n";
  }
  return text;
}

std::string movement_over_time_text(std::span<const VolumeParameters> parameters,
                                    std::span<const RigidParameters> excitation_offsets) {
  std::vector<Pose> poses(excitation_offsets.size());
  for (size_t at = 0; at < poses.size(); ++at)
    poses[at] = excitation_pose(parameters[at * parameters.size() / poses.size()], excitation_offsets[at]);
  return movements_text(poses);
}

std::vector<Pose> read_movement_over_time(const Path& path, int64_t volumes, int64_t excitations) {
  const Table table = read_table(path, usual_most_numbers + 6 * volumes * excitations);
  if (std::ssize(table.rows) != volumes * excitations) {
    throw InputError("{} has {} rows for {} volumes of {} excitations; give this series' .eddy_movement_over_time",
                     path.string(), table.rows.size(), volumes, excitations);
  }
  std::vector<Pose> poses;
  for (const std::vector<double>& row : table.rows) {
    if (row.size() != 6 || !std::ranges::all_of(row, is_plausible)) {
      throw InputError("{}, row {}: every row must hold 6 finite parameters", path.string(), poses.size() + 1);
    }
    poses.push_back(pose_from_eddy({row[0], row[1], row[2], row[3], row[4], row[5]}));
  }
  return poses;
}

std::string flirt_text(const Pose& pose, const CentredGrid& grid) {
  const Pose to_centre{.offset = widened(grid.position({}))};
  const Pose flirt = rigid_inverse(to_centre) * pose * to_centre;
  std::string text;
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column) text += cell(flirt.matrix.rows[row][column]);
    text += cell(flirt.offset[row]) + "\n";
  }
  return text + "0  0  0  1  \n";
}

std::string vectors_text(std::span<const Vec3> vectors) {
  std::string text;
  for (int axis = 0; axis < 3; ++axis) {
    for (const Vec3& vector : vectors) text += cell(vector[axis]);
    text += "\n";
  }
  return text;
}

std::string b_values_text(const std::vector<Encoding>& scans) {
  return fmt::format("{}\n", fmt::join(transformed<double>(scans, &Encoding::b), " "));
}

std::string gradients_text(const std::vector<Encoding>& scans) {
  return vectors_text(transformed<Vec3>(scans, &Encoding::gradient));
}

std::string outlier_map_text(std::span<const SliceScore> scores, int64_t slices) {
  return slice_table("Outlier: 1, Non-outlier: 0", scores, slices, &SliceScore::is_outlier);
}

std::vector<std::string> eddy_table_suffixes(const EddySettings& settings) {
  std::vector<std::string> suffixes;
  for (const auto& table : tables_for(settings)) suffixes.emplace_back(table.first);
  return suffixes;
}

std::map<std::string, std::string> eddy_tables(const EddyProblem& problem, const Estimate& estimate,
                                               const Moments& mask, int64_t slices) {
  std::map<std::string, std::string> texts;
  for (const auto& [suffix, text_of] : tables_for(problem.settings))
    texts[suffix] = text_of({problem, estimate, mask, slices});
  return texts;
}

}  // namespace twinvox
