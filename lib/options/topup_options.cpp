#include "options/topup_options.h"

#include <cstdlib>

#include "core/text.h"

namespace twinvox::cli {
namespace {

constexpr size_t most_levels = 100;

std::string configuration_text(const std::string& name) {
  static const std::map<std::string, std::string> built_in{
#include "topup_configurations.inc"
  };
  if (const Path file = configuration_file(name); !file.empty()) return read_text(file, mebibyte);
  for (const std::string& known : {name, name + ".cnf"}) {
    if (built_in.contains(known)) return built_in.at(known);
  }
  throw InputError(
      "--config: there is no file {}, here or in $FSLDIR/etc/flirtsch; check the path, or name b02b0.cnf, "
      "b02b0_1.cnf, b02b0_2.cnf or b02b0_4.cnf, which are built in",
      excerpt(name));
}

}  // namespace

Path configuration_file(const std::string& name) {
  std::vector<Path> folders{""};
  if (const char* fsl = std::getenv("FSLDIR"); fsl != nullptr && !Path(name).has_parent_path()) {
    folders.push_back(Path(fsl) / "etc" / "flirtsch");
  }
  for (const Path& folder : folders) {
    for (const Path& file : {folder / name, folder / (name + ".cnf")}) {
      if (std::filesystem::exists(file) && !std::filesystem::is_directory(file)) return file;
    }
  }
  return {};
}

template <typename Member>
Binding TopupModelOptions::for_levels(Member FieldLevel::* member, Bounds bounds) {
  const auto set = [this, member, bounds](const Value& value) {
    if (std::is_integral_v<Member>) value.integers(most_levels, bounds);
    const std::vector<double> values = value.numbers(most_levels, bounds);
    std::vector<FieldLevel>& levels = settings_.levels;
    const std::pair given{values.size(), value.name}, earlier{levels.size(), longest_};
    if (const auto& [shorter, longer] = std::minmax(given, earlier);
        shorter.first > 1 && shorter.first < longer.first) {
      throw InputError("--{} has {} values and --{} has {}; give one value for all levels, or one for each",
                       shorter.second, shorter.first, longer.second, longer.first);
    }
    if (values.size() > levels.size()) longest_ = value.name;
    levels.resize(std::max(levels.size(), values.size()), levels.front());
    for (size_t k = 0; k < levels.size(); ++k) levels[k].*member = static_cast<Member>(values[k % values.size()]);
  };
  return {.member = &(usual_.*member), .set = set, .show = [this, member] { return shown(usual_.*member); }};
}

OptionGroup TopupModelOptions::group() {
  const std::vector<Choice<bool>> on_or_off{{"1", true}, {"0", false}};
  return {"Model (a list has one value for each level, or one for all)",
          {{"--config FILE",
            "Options, one to a line. b02b0.cnf, the usual choice, and b02b0_1, _2 and _4 are built in",
            {.read_config = configuration_text}},
           {"--warpres LIST", "Spacing of the field's knots in mm (default {})",
            for_levels(&FieldLevel::knot_mm, {1e-3, 1e4})},
           {"--subsamp LIST", "Compare only every so many voxels; any image size will do (default {})",
            for_levels(&FieldLevel::subsampling, {1, 64})},
           {"--fwhm LIST", "Smoothing of the images in mm (default {})", for_levels(&FieldLevel::fwhm_mm, {0, 100})},
           {"--miter LIST", "The most iterations; a level ends sooner once it gains little (default {})",
            for_levels(&FieldLevel::iterations, {0, 10000})},
           {"--lambda LIST", "Weight of the field's roughness, beside what the images suggest (default {})",
            for_levels(&FieldLevel::lambda, {0, 1e6})},
           {"--estmov LIST", "1 also estimates movement, 0 keeps it (default {})",
            for_levels(&FieldLevel::estimates_movement, {0, 1})},
           {"--minmet LIST", "0 solves for each step closely, 1 takes cheaper steps (default {})",
            for_levels(&FieldLevel::solves_roughly, {0, 1})},
           {"--ssqlambda 0|1", "Multiply that weight by the current mismatch (default {})",
            choice(settings_.lambda_follows_mismatch, on_or_off)},
           {"--regmod MODEL", "Roughness: bending_energy (default) or membrane_energy",
            choice(settings_.penalises_slope, {{"bending_energy", false}, {"membrane_energy", true}})},
           {"--splineorder N",
            "Only 3, the default: quadratic splines are not implemented",
            {.set = [](const Value& value) { value.choice({"3"}, "2"); }}},
           {"--numprec TYPE",
            "double (default) or float; either way images are float and sums are double",
            {.set = [](const Value& value) { value.choice({"double", "float"}); }}},
           {"--interp METHOD", "During estimation: spline (default) or linear",
            choice(settings_.interpolates_linearly, {{"spline", false}, {"linear", true}, {"trilinear", true}})},
           {"--scale 0|1", "Scale the volumes to one mean intensity while estimating (default {})",
            choice(settings_.equalises_means, {{"0", false}, {"1", true}})},
           {"--regrid 0|1", "Also compare between the voxels, so that noise biases less (default {})",
            choice(settings_.regrids, on_or_off)}}};
}

TopupSettings TopupModelOptions::settings(const Arguments& arguments) const {
  // Pipelines send their own copies of the usual schedules, under the same names. A copy that has been edited for a
  // small head starts with closer knots.
  constexpr double least_human_knot_mm = 10;
  const bool is_usual_copy = Path(arguments.config()).filename().string().starts_with("b02b0") &&
                             settings_.levels.front().knot_mm >= least_human_knot_mm;
  TopupSettings settings = settings_;
  settings.is_for_humans = !arguments.was_typed(&usual_.knot_mm) && !arguments.was_typed(&usual_.fwhm_mm) &&
                           (arguments.has(&usual_.knot_mm) ? is_usual_copy : !arguments.has(&usual_.fwhm_mm));
  return settings;
}

std::vector<Option> applytopup_options(ApplyTopupSettings& settings) {
  return {{"-m, --method NAME", "lsr (default) restores from opposite encodings; jac resamples and scales",
           choice(settings.restores, {{"lsr", true}, {"jac", false}})},
          {"-n, --interp METHOD", "spline (default) or trilinear",
           choice(settings.interpolates_linearly, {{"spline", false}, {"trilinear", true}})}};
}

}  // namespace twinvox::cli
