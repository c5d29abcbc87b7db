#include "dwi/pipeline/final_series.h"

#include "dwi/acquisition/images.h"
#include "dwi/maps/bias_field.h"
#include "dwi/pipeline/brain_mask.h"
#include "registration/linear/register.h"

namespace twinvox {
namespace {

/// The same samples with their first axis as FSL's frame has it.
Grid in_fsl_frame(const Grid& stored) {
  Grid grid = centred_grid(stored.size, stored.spacing, fsl_axes(stored.direction));
  grid.origin = grid.origin + grid_centre(stored);
  return grid;
}

/// Such a series shows so little that the best match may be a wrong one.
bool is_thin_or_coarse(const Grid& grid) {
  constexpr double thin_mm = 60, coarse_mm = 4;
  for (int axis = 0; axis < 3; ++axis) {
    if (static_cast<double>(grid.size[axis]) * grid.spacing[axis] < thin_mm) return true;
  }
  return smallest_spacing(grid) > coarse_mm;
}

double rms_distance(const Affine& one, const Affine& other, const Grid& grid, std::span<const std::uint8_t> mask) {
  double squares = 0;
  for (int64_t at = 0; at < grid.samples(); ++at) {
    if (mask[at] == 0) continue;
    const int64_t row = at / grid.size[0];
    const Vec3 position = grid.position(to_vector({at % grid.size[0], row % grid.size[1], row / grid.size[1]}));
    squares += std::pow(norm(one(position) - other(position)), 2);
  }
  return std::sqrt(squares / static_cast<double>(std::ssize(mask) - std::ranges::count(mask, 0)));
}

}  // namespace

FinalSeries::FinalSeries(const DwiResults& results, CorrectedSummary& summary, bool is_mask_given,
                         const Context& context)
    : results_(results),
      context_(context),
      grid_(results.steps.grid_for(results.session.first())),
      scans_(summary.scans) {
  const SeriesSource& series = results.session.first();
  const CentredGrid& own = series.grid();
  seen_.resize(own.voxels());
  for (size_t at = 0; at < seen_.size(); ++at)
    seen_[at] = summary.unweighted[at] != 0 || summary.weighted[at] != 0 ? 1 : 0;
  if (results.steps.removes_bias) {
    const HostStage stage(context.monitor, "bias_field");
    bias_ = bias_field_of(summary.unweighted, own, summary.mask, {}, series.name());
    context.monitor.note(bias_summary(bias_, summary.mask));
    for (std::vector<float>* mean : {&summary.unweighted, &summary.weighted}) remove_bias(*mean, bias_);
    if (!is_mask_given) summary.mask = corrected_brain(own, summary);
  }
  mask_ = summary.mask;
  if (!results.steps.regrids()) return;

  if (results.steps.anatomy != nullptr) align_with_anatomy(summary);
  regridding_ = {centred(grid_),
                 inverse(to_scanner(series.stored_grid())) * from_anatomy_.value_or(Affine()) * to_scanner(grid_)};
  mask_ = regridding_->carried(mask_, own);
  const Mat3 turn = transposed(nearest_rotation(regridding_->to_reference.matrix));
  for (Encoding& scan : scans_) scan.gradient = turn * scan.gradient;
}

void FinalSeries::align_with_anatomy(const CorrectedSummary& summary) {
  const SeriesSource &series = results_.session.first(), &anatomy = *results_.steps.anatomy;
  const Grid own = in_fsl_frame(series.stored_grid()), other = in_fsl_frame(anatomy.stored_grid());
  const HostStage stage(context_.monitor, "align");
  anatomy_ = anatomy.read_like(anatomy);
  // The whole head counts, but for what some volume missed. Within the brain alone, shading misleads the search.
  const double finest_mm = registration::finest_voxel_mm(own, other);
  registration::Pyramid moving({anatomy.name(), other, anatomy_}, finest_mm, false);
  const auto fit_of = [&](std::span<const float> mean) {
    registration::Pyramid fixed({series.name(), own, mean, {}, 0.0F}, finest_mm, false);
    // On the CPU, so that every backend gets the same transform, and the card's memory stays with the series.
    Monitor silent;
    return register_pair(fixed, moving, {}, {}, *host_backend(), context_.limits, silent);
  };
  const registration::Fit fit = fit_of(summary.unweighted);
  constexpr double usual_degrees = 30;  // A head lies much alike in every coil.
  const Vec3 centre = grid_centre(own);
  const double mm = norm(fit.transform(centre) - centre), angle = degrees(angle_of(fit.transform.matrix));
  figures_ = {{"anatomy_shift_mm", mm}, {"anatomy_turn_degrees", angle}, {"anatomy_similarity", fit.information}};
  context_.monitor.note(fmt::format("Moved by {:.1f} mm and {:.1f} degrees to fit {}", mm, angle, anatomy.name()));
  if (!registration::is_reliable(fit) || angle > usual_degrees) {
    context_.monitor.warn(
        fmt::format("the alignment with {} turns the head by {:.0f} degrees, and may be wrong; check that it shows "
                    "this head, and look at the page of --html",
                    anatomy.name(), angle));
  } else if (is_thin_or_coarse(own)) {
    const double apart_mm = rms_distance(fit.transform, fit_of(summary.weighted).transform, own, summary.mask);
    constexpr double usual_mm = 3;  // Distortion alone parts the two contrasts by half as much.
    if (apart_mm > std::max(usual_mm, smallest_spacing(own) / 2)) {
      context_.monitor.warn(fmt::format(
          "the alignment with {} may be wrong: {} is thin or coarse, and its weighted volumes would lie {:.0f} mm from "
          "where its b=0 volumes fit. Look at the page of --html, or leave out --anat",
          anatomy.name(), series.name(), apart_mm));
    }
  }
  from_anatomy_ = rigid_inverse(fit.transform);
}

std::vector<float> FinalSeries::anatomy_in_series() const {
  if (!from_anatomy_) return {};
  const SeriesSource &series = results_.session.first(), &anatomy = *results_.steps.anatomy;
  return resampled(anatomy_, anatomy.grid(),
                   inverse(*from_anatomy_ * to_scanner(anatomy.stored_grid())) * to_scanner(series.stored_grid()),
                   series.grid());
}

void FinalSeries::write(const VolumeSink& sink) {
  Estimation& estimation = results_.estimation;
  const CentredGrid grid = centred(grid_);
  const std::vector<float> gain = regridding_ && !bias_.empty()
                                      ? resampled(bias_, estimation.level().grid(), regridding_->to_reference, grid)
                                      : bias_;
  std::optional<TensorFit> fit;
  if (results_.steps.fits_tensors)
    fit.emplace(scans_, require_tensor_volumes(scans_, {}, results_.session.first().name()), grid, mask_);
  const VolumeSink finish = [&](std::span<float> samples) {
    if (!gain.empty()) remove_bias(samples, gain);
    if (fit) fit->add(samples);
    sink(samples);
  };
  if (regridding_) {
    regridding_->correct(estimation, results_.estimate, seen_, context_.backend, finish);
  } else {
    corrected_series(estimation, results_.estimate, estimation.problem().settings.outliers.replace, finish);
  }
  if (!fit) return;
  tensors_ = fit->solve(context_.backend, context_.limits);
  context_.monitor.note(tensors_->summary());
}

}  // namespace twinvox
