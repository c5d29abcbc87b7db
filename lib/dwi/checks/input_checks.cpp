#include "dwi/checks/input_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "core/text.h"
#include "dwi/eddy/pairing.h"

namespace twinvox {
namespace {

/// Fitting the predictor takes time as the cube of the number of weighted volumes.
constexpr int64_t max_volumes = 2000, max_merged_shells = 64;
constexpr int fewest_samples = 4;

void check_shells(const EddyProblem& problem, const std::string& bvals) {
  const Registered registered = problem.settings.registered;
  if (problem.shells.front().is_weighted() && registered != Registered::weighted) {
    throw InputError("{} lists no b=0 volume (b up to {:g}); the lowest is {:g}. Add one, or pass --dwi_only", bvals,
                     max_unweighted_b, std::ranges::min(problem.scans, {}, &Encoding::b).b);
  }
  if (!problem.shells.back().is_weighted() && registered != Registered::unweighted) {
    throw InputError("{} lists no b-value above {:g}; give them in s/mm², or pass --b0_only", bvals, max_unweighted_b);
  }
  const auto first_weighted = std::ranges::find_if(problem.scans, &Encoding::is_weighted);
  if (problem.settings.align_by_time_only &&
      std::all_of(first_weighted, problem.scans.end(), std::mem_fn(&Encoding::is_weighted))) {
    throw InputError("--b0_peas needs b=0 volumes among the weighted ones, and {} lists none; leave the option out",
                     bvals);
  }
  if (std::ssize(problem.merged_shells) > max_merged_shells) {
    throw InputError("{} has {} shells, and the limit is {}; raise --b_range", bvals, problem.merged_shells.size(),
                     max_merged_shells);
  }
}

void check_movement_within(const EddyProblem& problem, const TableNames& tables) {
  const int64_t order = problem.settings.within.order, excitations = std::ssize(problem.slice_groups);
  if (order == 0) return;
  if (order >= excitations) {
    throw InputError("--mporder={}, but a volume has {}; give at most {}", order, counted(excitations, "excitation"),
                     excitations - 1);
  }
  if (std::ranges::max(problem.scans, {}, &Encoding::axis).axis == 2) {
    throw InputError(
        "{} encodes phase along the third axis, where --mporder takes the slices to lie; store the series with its "
        "slices along that axis",
        tables.acqp);
  }
}

void require_partners(const EddyProblem& problem, const TableNames& tables) {
  const std::optional<int64_t> alone =
      problem.settings.restoration_lambda ? pair_volumes(problem).left_over : std::nullopt;
  if (!alone) return;
  const Encoding& scan = problem.scans[*alone];
  const auto is_opposite = [&](const Encoding& other) {
    return other.axis == scan.axis && other.readout * scan.readout < 0;
  };
  if (std::ranges::none_of(problem.scans, is_opposite)) {
    throw InputError(
        "--resamp=lsr needs every volume with both polarities of phase encoding, and by {} and {} none is opposite to "
        "volume {}; use --resamp=jac",
        tables.acqp, tables.index, *alone);
  }
  throw InputError(
      "--resamp=lsr finds no partner for volume {} (b={:g}): it needs one more volume of the opposite phase encoding "
      "and {}. Check {} and {}, or use --resamp=jac",
      *alone, scan.b,
      scan.is_weighted() ? fmt::format("the same b-value, with a direction within {:g} degrees", most_degrees_in_pair)
                         : "b=0",
      tables.index, (scan.is_weighted() ? tables.bvecs : tables.bvals));
}

}  // namespace

void check_series_size(const SeriesSource& series, int64_t volumes) {
  const std::string& name = series.name();
  const Int3 size = series.grid().size;
  if (volumes < 2 || volumes > max_volumes) {
    throw InputError("{} has {}; give a series of 2 to {}", name, counted(volumes, "volume"), max_volumes);
  }
  if (std::min({size.x, size.y, size.z}) < fewest_samples) {
    throw InputError("{} has {} x {} x {} voxels; registration needs at least {} along each axis", name, size.x, size.y,
                     size.z, fewest_samples);
  }
}

void check_problem(const EddyProblem& problem, const TableNames& tables) {
  check_shells(problem, tables.bvals);
  check_movement_within(problem, tables);
  require_partners(problem, tables);
}

void check_mask(const SeriesSource& mask, const SeriesSource& series) {
  mask.require_grid_of(series);
  if (mask.volumes() != 1) throw InputError("{} has {} volumes; a mask has one", mask.name(), mask.volumes());
}

std::vector<std::uint8_t> read_mask(const SeriesSource& mask, const SeriesSource& series) {
  auto inside = transformed<std::uint8_t>(mask.read_like(series), [](float value) { return value > 0; });
  if (std::ranges::count(inside, 1) == 0) {
    throw InputError("the mask {} is empty: no voxel is above zero. Make it again, from a b=0 volume", mask.name());
  }
  return inside;
}

std::string describe_shells(const std::vector<Shell>& shells) {
  const auto describe_shell = [](const Shell& shell) {
    return fmt::format("{} at b={:.0f}", shell.volumes.size(), shell.b);
  };
  return fmt::format("{}", fmt::join(transformed<std::string>(shells, describe_shell), ", "));
}

}  // namespace twinvox
