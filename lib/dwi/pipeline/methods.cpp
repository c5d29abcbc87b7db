#include "dwi/pipeline/methods.h"

#include <fmt/format.h>

namespace twinvox {

Methods::Methods(const DwiResults& results)
    : paragraph("The diffusion series was processed with twinvox " TWINVOX_VERSION ".") {
  const auto say = [&](bool is_true, const std::string& sentence, const char* reference = nullptr) {
    if (!is_true) return;
    if (reference != nullptr) references.emplace_back(reference);
    paragraph += fmt::format(" {}{}.", sentence, reference != nullptr ? fmt::format(" [{}]", references.size()) : "");
  };
  const FurtherSteps& steps = results.steps;
  const EddySettings& eddy = results.estimation.problem().settings;
  say(steps.denoises,
      "Noise was reduced by optimal shrinkage of the singular values of overlapping patches, with a noise map from the "
      "residuals of spherical harmonics",
      "Gavish M, Donoho DL. Optimal shrinkage of singular values. IEEE Trans Inf Theory 2017;63:2137-2152.");
  say(steps.removes_ringing, "Gibbs ringing was removed by local subvoxel shifts",
      "Kellner E, Dhital B, Kiselev VG, Reisert M. Gibbs-ringing artifact removal based on local subvoxel-shifts. Magn "
      "Reson Med 2016;76:1574-1581.");
  say(results.field != nullptr, "The susceptibility field was fitted to b=0 volumes of opposite phase encoding",
      "Andersson JLR, Skare S, Ashburner J. How to correct susceptibility distortions in spin-echo echo-planar images: "
      "application to diffusion tensor imaging. NeuroImage 2003;20:870-888.");
  say(results.session.field_origin() == FieldOrigin::given,
      results.has_field_map ? "Susceptibility distortion was corrected with a gradient-echo field map, which was "
                              "rigidly aligned with the b=0 image"
                            : "Susceptibility distortion was corrected with a given field map",
      "Jezzard P, Balaban RS. Correction for geometric distortion in echo planar images from B0 field variations. Magn "
      "Reson Med 1995;34:65-73.");
  say(!results.session.has_field(), "Susceptibility distortion was not corrected");
  say(true,
      "Head movement and eddy currents were estimated by comparing each volume with a Gaussian-process prediction from "
      "the others, and the gradients were rotated with the head",
      "Andersson JLR, Sotiropoulos SN. An integrated approach to correction for off-resonance effects and subject "
      "movement in diffusion MR imaging. NeuroImage 2016;125:1063-1078.");
  say(eddy.outliers.replace,
      fmt::format("Slices that lay over {:g} standard deviations from their prediction were replaced by it",
                  eddy.outliers.threshold),
      "Andersson JLR, Graham MS, Zsoldos E, Sotiropoulos SN. Incorporating outlier detection and replacement into a "
      "non-parametric framework for movement and distortion correction of diffusion MR images. NeuroImage "
      "2016;141:556-572.");
  say(eddy.within.order > 0, fmt::format("Movement within each volume was modelled with order {}", eddy.within.order),
      "Andersson JLR, Graham MS, Drobnjak I, Zhang H, Filippini N, Bastiani M. Towards a comprehensive framework for "
      "movement and distortion correction of diffusion MR images: within volume movement. NeuroImage "
      "2017;152:450-466.");
  say(eddy.field_changes.is_modelled, "The susceptibility field was allowed to change with the head's pitch and roll",
      "Andersson JLR, Graham MS, Drobnjak I, Zhang H, Campbell J. Susceptibility-induced distortion that varies due to "
      "motion: correction in diffusion MR without acquiring additional data. NeuroImage 2018;171:277-295.");
  say(steps.anatomy != nullptr,
      "The mean b=0 image was rigidly aligned with the anatomical image by mutual information");
  say(true, steps.regrids() ? fmt::format("The series was resampled with cubic splines to voxels of {:g} mm",
                                          steps.grid_for(results.session.first()).spacing.x)
                            : "The series was resampled once, with cubic splines");
  say(steps.removes_bias, "It was divided by a bias field that the N4 method found in the mean b=0 image",
      "Tustison NJ, Avants BB, Cook PA, Zheng Y, Egan A, Yushkevich PA, Gee JC. N4ITK: improved N3 bias correction. "
      "IEEE Trans Med Imaging 2010;29:1310-1320.");
  if (!steps.fits_tensors) return;
  const std::vector<Encoding>& scans = results.estimation.problem().scans;
  double highest = 0;
  for (const int64_t n : tensor_volumes(scans)) highest = std::max(highest, scans[n].b);
  say(true, fmt::format("Tensors were fitted to the volumes up to b={:.0f} s/mm² by weighted least squares", highest),
      "Veraart J, Sijbers J, Sunaert S, Leemans A, Jeurissen B. Weighted linear least squares estimation of diffusion "
      "MRI parameters: strengths, limitations, and pitfalls. NeuroImage 2013;81:335-346.");
}

std::string Methods::text() const {
  std::string all = paragraph + "\n\n";
  for (size_t k = 0; k < references.size(); ++k) all += fmt::format("[{}] {}\n", k + 1, references[k]);
  return all;
}

}  // namespace twinvox
