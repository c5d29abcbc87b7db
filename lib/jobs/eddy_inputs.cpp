#include "jobs/eddy_inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "core/parallel.h"
#include "dwi/excitations.h"
#include "dwi/images.h"
#include "dwi/pairing.h"
#include "io/eddy_tables.h"

namespace twinvox {
namespace {

/// Fitting the predictor takes time as the cube of the number of weighted volumes.
constexpr int64_t max_volumes = 2000, max_pools = 64;
constexpr int fewest_samples = 4;

SliceGroups slice_groups_of(const EddyRequest& request, int64_t slices) {
  if (!request.slspec.empty()) return read_slspec(request.slspec, slices);
  if (!request.sidecar.empty()) return read_sidecar_timing(request.sidecar, slices);
  const SliceGroups groups = multiband_groups(slices, request.multiband, request.removed_slice);
  return request.slice_order.empty() ? groups : in_listed_order(groups, request.slice_order);
}

void check_size(const FslImage& series) {
  const Voxel size = series.lattice().size;
  if (series.volumes() < 2 || series.volumes() > max_volumes) {
    throw InputError("{} has {} volume{}; give a series of 2 to {}", series.name(), series.volumes(),
                     series.volumes() == 1 ? "" : "s", max_volumes);
  }
  if (std::min({size.x, size.y, size.z}) < fewest_samples) {
    throw InputError("{} has {} x {} x {} voxels; registration needs at least {} along each axis", series.name(),
                     size.x, size.y, size.z, fewest_samples);
  }
}

void check_shells(const Study& study, const Path& bvals) {
  const Registered registered = study.settings.registered;
  if (study.shells.front().is_weighted() && registered != Registered::weighted) {
    throw InputError("{} lists no b=0 volume (b up to {:g}); the lowest is {:g}. Add one, or pass --dwi_only",
                     bvals.string(), max_unweighted_b, std::ranges::min(study.scans, {}, &Encoding::b).b);
  }
  if (!study.shells.back().is_weighted() && registered != Registered::unweighted) {
    throw InputError("{} lists no b-value above {:g}; give them in s/mm², or pass --b0_only", bvals.string(),
                     max_unweighted_b);
  }
  const auto first_weighted = std::ranges::find_if(study.scans, &Encoding::is_weighted);
  if (study.settings.align_by_time_only &&
      std::all_of(first_weighted, study.scans.end(), std::mem_fn(&Encoding::is_weighted))) {
    throw InputError("--b0_peas needs b=0 volumes among the weighted ones, and {} lists none; leave the option out",
                     bvals.string());
  }
  if (std::ssize(study.pools) > max_pools) {
    throw InputError("{} has {} shells, and the limit is {}; raise --b_range", bvals.string(), study.pools.size(),
                     max_pools);
  }
}

void check_movement_within(const Study& study, const EddyRequest& request) {
  const int64_t order = study.settings.within.order, excitations = std::ssize(study.slice_groups);
  if (order == 0) return;
  if (order >= excitations) {
    throw InputError("--mporder={}, but a volume has {} excitation{}; give at most {}", order, excitations,
                     excitations == 1 ? "" : "s", excitations - 1);
  }
  if (std::ranges::max(study.scans, {}, &Encoding::axis).axis == 2) {
    throw InputError(
        "{} encodes phase along the third axis, where --mporder takes the slices to lie; store the series with its "
        "slices along that axis",
        request.tables.acqp.string());
  }
}

void require_partners(const Study& study, const ScanFiles& tables) {
  const std::optional<int64_t> alone = study.settings.restoration_lambda ? pair_volumes(study).left_over : std::nullopt;
  if (!alone) return;
  const Encoding& scan = study.scans[*alone];
  const auto is_opposite = [&](const Encoding& other) {
    return other.axis == scan.axis && other.readout * scan.readout < 0;
  };
  if (std::ranges::none_of(study.scans, is_opposite)) {
    throw InputError(
        "--resamp=lsr needs every volume with both polarities of phase encoding, and by {} and {} none is opposite to "
        "volume {}; use --resamp=jac",
        tables.acqp.string(), tables.index.string(), *alone);
  }
  throw InputError(
      "--resamp=lsr finds no partner for volume {} (b={:g}): it needs one more volume of the opposite phase encoding "
      "and {}. Check {} and {}, or use --resamp=jac",
      *alone, scan.b,
      scan.is_weighted() ? fmt::format("the same b-value, with a direction within {:g} degrees", most_degrees_in_pair)
                         : "b=0",
      tables.index.string(), (scan.is_weighted() ? tables.bvecs : tables.bvals).string());
}

FslImage field_changes_for(const FslImage& series, const std::string& name) {
  FslImage image(name);
  image.require_grid_of(series);
  if (image.volumes() != 2) {
    throw InputError("{} does not have 2 volumes, for pitch and roll; give an .eddy_mbs_first_order_fields image",
                     image.name());
  }
  return image;
}

std::string describe_shells(const std::vector<Shell>& shells) {
  std::vector<std::string> parts;
  parts.reserve(shells.size());
  for (const Shell& shell : shells) parts.push_back(fmt::format("{} at b={:.0f}", shell.volumes.size(), shell.b));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

EddyInputs::EddyInputs(const EddyRequest& request, JobOutline& outline)
    : series_(request.series), mask_(request.mask), fill_empty_planes_(request.fill_empty_planes) {
  check_size(series_);
  mask_.require_grid_of(series_);
  if (mask_.volumes() != 1) throw InputError("{} has {} volumes; a mask has one", mask_.name(), mask_.volumes());
  if (request.settings.reference >= series_.volumes()) {
    throw InputError("--ref_scan_no={}, but {} has volumes 0 to {}", request.settings.reference, series_.name(),
                     series_.volumes() - 1);
  }
  if (!request.topup.empty()) field_ = FieldFile::from_topup(request.topup, series_);
  if (!request.field.empty()) field_ = FieldFile::from_image(request.field, request.field_matrix, series_);

  const ScanTable table = read_scans(request.tables, series_.volumes(), series_.name());
  study_.emplace(table.scans, slice_groups_of(request, series_.lattice().size.z), request.settings, field_.has_value());
  check_shells(*study_, request.tables.bvals);
  check_movement_within(*study_, request);
  require_partners(*study_, request.tables);
  if (!request.initial_field_changes.empty())
    field_changes_ = field_changes_for(series_, request.initial_field_changes);
  choose_initial_placements(request, table.rows, outline.findings);

  const ScanFiles& tables = request.tables;
  for (const std::vector<Path>& files :
       {series_.files(), mask_.files(), field_ ? field_->files() : std::vector<Path>(),
        field_changes_ ? field_changes_->files() : std::vector<Path>(),
        std::vector{tables.bvals, tables.bvecs, tables.acqp, tables.index, request.initial_parameters, request.slspec,
                    request.sidecar, request.slice_order, request.initial_movement_over_time}}) {
    std::ranges::copy_if(files, std::back_inserter(outline.inputs), [](const Path& path) { return !path.empty(); });
  }
  Findings& findings = outline.findings;
  findings.notes.push_back("Volumes: " + describe_shells(study_->shells));
  if (study_->pools.size() < study_->shells.size()) {
    findings.notes.push_back("Small shells are pooled: " + describe_shells(study_->pools));
  }
  if (request.settings.outliers.unit != OutlierUnit::slice &&
      std::ssize(study_->slice_groups) == series_.lattice().size.z) {
    findings.warnings.emplace_back(
        "--ol_type has no multiband groups to test, so slices are tested singly; give --mb, --slspec or --json");
  }
  findings.details["volumes"] = series_.volumes();
  findings.details["voxels"] = series_.lattice().voxels();
  findings.details["shells"] = std::ranges::count_if(study_->shells, &Shell::is_weighted);
}

void EddyInputs::read_initial_parameters(const EddyRequest& request) {
  initial_ = read_parameters(request.initial_parameters, series_.volumes());
  for (int64_t n = 0; n < series_.volumes(); ++n) {
    const auto beyond = std::span(initial_[n].eddy_hz).subspan(study_->terms_of(n));
    if (std::ranges::all_of(beyond, [](double hz) { return hz == 0; })) continue;
    throw InputError("{} gives volume {} more eddy terms than its model has; raise --{}",
                     request.initial_parameters.string(), n, study_->scans[n].is_weighted() ? "flm" : "b0_flm");
  }
}

void EddyInputs::choose_initial_placements(const EddyRequest& request, std::span<const int64_t> rows,
                                           Findings& findings) {
  initial_.resize(series_.volumes());
  if (!request.initial_parameters.empty()) read_initial_parameters(request);
  if (const Path& path = request.initial_movement_over_time; !path.empty()) {
    strays_ =
        strays_from_mean(read_movement_over_time(path, series_.volumes(), std::ssize(study_->slice_groups)), initial_);
  }
  if (!request.initial_parameters.empty() || !strays_.empty()) {
    if (!field_) return;
    // Written poses start from the reference volume, and the field does not.
    const std::vector<Pose>& measured = field_->poses();
    const int64_t row = rows[study_->anchor];
    const Pose to_field =
        inverse(initial_[study_->anchor].pose) * (row < std::ssize(measured) ? measured[row] : Pose());
    for (Placement& placement : initial_) placement.pose = placement.pose * to_field;
    return;
  }
  if (request.topup.empty()) return;
  const std::vector<Pose>& poses = field_->poses();
  for (size_t n = 0; n < rows.size(); ++n) {
    if (rows[n] < std::ssize(poses)) initial_[n].pose = poses[rows[n]];
  }
  if (std::ranges::max(rows) >= std::ssize(poses)) {
    findings.warnings.push_back(fmt::format("{} names row {}, and {}_movpar.txt has {}; those volumes start unmoved",
                                            request.tables.index.string(), std::ranges::max(rows) + 1, request.topup,
                                            poses.size()));
  }
}

Estimate EddyInputs::initial_estimate() const {
  Estimate estimate{.placements = initial_, .strays = strays_};
  std::vector<float>& changes = estimate.field_changes.hz_per_degree;
  if (study_->settings.field_changes.is_modelled) changes.resize(2 * series_.lattice().voxels());
  if (field_changes_) {
    field_changes_->read(changes);
    series_.header().reorient(changes);
  }
  return estimate;
}

std::vector<std::uint8_t> EddyInputs::read_mask() const {
  std::vector<float> values = mask_.read_volume();
  series_.header().reorient(values);
  std::vector<std::uint8_t> mask(values.size());
  std::ranges::transform(values, mask.begin(), [](float value) { return value > 0; });
  if (std::ranges::count(mask, 1) == 0) {
    throw InputError("the mask {} is empty: no voxel is above zero. Make it again, from a b=0 volume", mask_.name());
  }
  return mask;
}

const Level& EddyInputs::level() {
  if (level_) return *level_;
  const Lattice& lattice = series_.lattice();
  const std::vector<std::uint8_t> mask = read_mask();
  const std::vector<float> field = field_ ? field_->read_hz() : std::vector<float>();
  const std::span samples(samples_.emplace(series_.volumes() * lattice.voxels()).data(),
                          series_.volumes() * lattice.voxels());
  series_.read(samples);
  series_.header().reorient(samples);
  parallel_for(fill_empty_planes_ ? series_.volumes() : 0, [&](int64_t n) {
    fill_empty_planes(samples.subspan(n * lattice.voxels(), lattice.voxels()), lattice.size, study_->scans[n].axis);
  });
  level_.emplace(lattice, samples, mask, field);
  const std::span<const float> anchor = level_->view().volume(study_->anchor);
  if (std::ranges::all_of(level_->mask_voxels(), [&](int64_t voxel) { return anchor[voxel] == 0; })) {
    level_.reset();
    throw InputError("volume {} of {} is zero throughout the mask {}; check that the two belong together",
                     study_->anchor, series_.name(), mask_.name());
  }
  return *level_;
}

}  // namespace twinvox
