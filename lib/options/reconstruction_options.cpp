#include "options/reconstruction_options.h"

namespace twinvox::cli {
namespace {

ct::RampWindow window_from(const Value& value) {
  const size_t comma = value.text.find(',');
  const Value name{value.name, value.text.substr(0, comma)};
  const auto shape = static_cast<ct::WindowShape>(name.choice({ct::window_names.begin(), ct::window_names.end()}));
  if (comma == std::string::npos) return {shape, shape == ct::WindowShape::butterworth ? 0.5 : 1};
  return {shape, Value{value.name, value.text.substr(comma + 1)}.number({1e-3, 1})};
}

std::vector<Option> weights_and_overhang(ct::IterativeSettings& settings) {
  return {{"--nodisplaced", "Apply no displaced-detector weights", turns_off(settings.displaced_weights)},
          {"--overhang solve|ignore",
           "solve (default) also solves for what the rays cross around the volume; ignore does not, like RTK",
           choice(settings.solves_overhang, {{"solve", true}, {"ignore", false}})}};
}

Option pixel_weights_option(Path& weights) {
  return {"-w, --weights FILE", "How far each pixel counts: a stack of the projections' size", input(weights)};
}

/// Those of both sart and cg.
OptionGroup usual_options(SolverOptions& given) {
  return OptionGroup{
      "",
      {{"-n, --niterations N", "Iterations (default {})", integer(given.settings.iterations, {1, 100'000})},
       {"-i, --input FILE", "Start from this volume, and on its grid (default zeros)", input(given.start)}}}
      .add(weights_and_overhang(given.settings));
}

}  // namespace

std::vector<Option> volume_corrections(ct::VolumeSettings& settings, bool& fits, unsigned traits) {
  return {{"--calibrate", "First find the axis offset and the detector roll, as 'twinvox calibrate' does",
           turns_on(settings.calibrate), traits},
          {"--fit", "Choose a volume that just holds the field of view; --size or --spacing may be given",
           turns_on(fits), traits},
          {"--fov-mask", "Set voxels outside the field of view to air", turns_on(settings.mask), traits},
          {"--hounsfield WATER", "Write Hounsfield units, given the attenuation of water, such as 0.02 per mm",
           number(settings.water, {1e-12}), traits}};
}

std::vector<Option> FilterOptions::rows() {
  using enum ct::DisplacedWeights;
  ct::RampOptions& ramp = options_.ramp;
  return {
      {"--method direct|fourier", "direct (default) takes any scan; fourier is faster, for parallel beams",
       choice(options_.method, {{"direct", ct::FdkMethod::direct}, {"fourier", ct::FdkMethod::fourier}}), added_later},
      {"--hann CUT", "Hann window along rows, cut off at this fraction of Nyquist (default none)",
       number(ramp.hann, {0})},
      {"--hannY CUT", "The same across rows", number(ramp.hann_y, {0})},
      {"--filter NAME[,CUT]",
       "In place of --hann: ramp (default), shepp-logan, cosine, hamming, hann, parzen or butterworth; CUT is 1, or "
       "0.5 for the last",
       parsed(ramp.window, window_from), added_later},
      {"--pad FRACTION", "Extend truncated rows by this fraction of their length (default {})",
       number(ramp.pad, {0, 100})},
      {"--nodisplaced", "Apply no displaced-detector weights", turns_off(has_displaced_weights_)},
      {"--displaced-weights fov|basic", "fov (default) matches rtkfdk on the CPU; basic matches it with CUDA",
       choice(options_.redundancy.displaced, {{"fov", field_of_view}, {"basic", basic}})},
      {"--short DEGREES", "Gap between views from which Parker weights apply (default 20); 361 turns them off",
       number(options_.redundancy.short_gap, {0})}};
}

ct::FdkOptions FilterOptions::options(const Arguments& arguments) const {
  arguments.refuse_both(&options_.ramp.hann, &options_.ramp.window);
  ct::FdkOptions chosen = options_;
  if (!has_displaced_weights_) chosen.redundancy.displaced = ct::DisplacedWeights::none;
  return chosen;
}

Option step_option(const char* form, ct::ProjectorRequest& projector) {
  return {form, "Between the samples of CudaRayCast (default: the smallest voxel spacing)",
          number(projector.step, {0, 1e12})};
}

std::vector<Option> projector_pair_options(ct::ProjectorRequest& projector) {
  using enum ct::Backprojection;
  return {{"-f, --fp NAME",
           "Joseph (default), Footprint (default for voxels finer than the rays), or on the CPU only CudaRayCast",
           choice(projector.forward, {{"Joseph", ct::RaySum::joseph},
                                      {"Footprint", ct::RaySum::footprint},
                                      {"CudaRayCast", ct::RaySum::ray_cast}})},
          {"-b, --bp NAME",
           "Joseph or Footprint (default as --fp), or on the CPU only VoxelBasedBackProjection, CudaVoxelBased or "
           "CudaRayCast",
           choice(projector.backward, {{"Joseph", joseph},
                                       {"Footprint", footprint},
                                       {"VoxelBasedBackProjection", voxel_based},
                                       {"CudaVoxelBased", voxel_based},
                                       {"CudaRayCast", ray_cast}})},
          step_option("--step LENGTH", projector)};
}

std::vector<Option> SolverOptions::choose_sart() {
  ct::SartOptions& sart = settings.sart.emplace();
  return usual_options(*this)
      .add({{"-l, --lambda FACTOR", "Relaxation, up to 2, or 1 with a displaced detector (default {})",
             number(sart.relaxation, {0, 2})},
            {"--nprojpersubset N", "Views in each update (default {})", integer(sart.subset_views, {1, ct::max_views})},
            {"--positivity", "Set negative voxels to zero after each update", turns_on(sart.positive)},
            {"--tv WEIGHT", "Reduce the total variation after each iteration; about the noise to remove (default {})",
             number(sart.variation, {0, 1e12})},
            {"--divisionthreshold LENGTH",
             "Leave out rays and voxels with no more weight than this (default 1e-5 of a voxel)",
             number(settings.least_divisor, {0})}})
      .options;
}

Option SolverOptions::momentum_option() {
  return {"--reset_nesterov N", "Carry momentum through N subsets at a time (default {}, for none)",
          integer(settings.sart->momentum_subsets, {1})};
}

std::vector<Option> SolverOptions::choose_cg() {
  ct::Penalties& penalties = settings.penalties;
  return usual_options(*this)
      .add({{"--tikhonov WEIGHT", "Penalty on squared values (default {})", number(penalties.tikhonov, {0, 1e12})},
            {"--gamma WEIGHT", "Penalty on the squared gradient, per unit of length (default {})",
             number(penalties.laplacian, {0, 1e12})},
            {"--tv WEIGHT", "Total-variation penalty, which keeps edges (default {})",
             number(penalties.variation, {0, 1e12})},
            {"--tv-smoothing VALUE", "Differences below this count as noise, not as edges (default {})",
             number(penalties.smoothing, {1e-12, 1e12})},
            pixel_weights_option(pixel_weights),
            {"--regweights FILE", "How far the penalties count at each voxel", input(penalty_weights)},
            {"-m, --mask FILE", "Voxels that are zero in this volume keep their starting value", input(mask)}})
      .options;
}

std::vector<Option> SolverOptions::choose_mbir() {
  ct::MbirOptions& mbir = settings.mbir.emplace();
  settings.iterations = 200;
  OptionGroup method{
      "Reconstruction",
      {{"--strength FACTOR", "Of the prior; it has no units. More smooths more, and less keeps more noise (default {})",
        number(mbir.strength, {0, 1e4})},
       {"--tolerance SHARE", "Stop once an iteration changes the volume by no more than this (default {})",
        number(mbir.tolerance, {0, 1})},
       {"-n, --niterations N", "Stop after this many at the latest (default {})",
        integer(settings.iterations, {1, 100'000})},
       {"-i, --input FILE", "Start from this volume, and on its grid (default filtered backprojection)", input(start)},
       pixel_weights_option(pixel_weights)}};
  return method.add(weights_and_overhang(settings)).options;
}

void SolverOptions::check(const Arguments& arguments) const {
  arguments.refuse_without(&settings.penalties.smoothing, &settings.penalties.variation);
  if (settings.water && !start.empty())
    throw InputError("--input must hold attenuations, and --hounsfield writes none; leave one of them out");
}

}  // namespace twinvox::cli
