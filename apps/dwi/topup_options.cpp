#include "apps/dwi/topup_options.h"

#include <cstdlib>

#include "core/error.h"
#include "core/text.h"

namespace twinvox {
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

std::vector<FieldLevel> levels_from(const Arguments& arguments) {
  std::string longest;
  size_t count = 1;
  for (const char* name : {"warpres", "subsamp", "fwhm", "miter", "lambda", "estmov", "minmet"}) {
    if (const size_t given = arguments.numbers(name, most_levels).size(); given > count) count = given, longest = name;
  }
  std::vector<FieldLevel> levels(count);
  const auto spread = [&]<typename Value>(const char* name, const auto& values, Value FieldLevel::* member) {
    if (values.size() > 1 && values.size() < count) {
      throw InputError("--{} has {} values and --{} has {}; give one value for all levels, or one for each", name,
                       values.size(), longest, count);
    }
    for (size_t k = 0; k < count && !values.empty(); ++k) {
      levels[k].*member = static_cast<Value>(values[k % values.size()]);
    }
  };
  spread("warpres", arguments.numbers("warpres", most_levels, {1e-3, 1e4}), &FieldLevel::knot_mm);
  spread("subsamp", arguments.integers("subsamp", most_levels, {1, 64}), &FieldLevel::subsampling);
  spread("fwhm", arguments.numbers("fwhm", most_levels, {0, 100}), &FieldLevel::fwhm_mm);
  spread("miter", arguments.integers("miter", most_levels, {0, 10000}), &FieldLevel::iterations);
  spread("lambda", arguments.numbers("lambda", most_levels, {0, 1e6}), &FieldLevel::lambda);
  spread("estmov", arguments.integers("estmov", most_levels, {0, 1}), &FieldLevel::estimates_movement);
  spread("minmet", arguments.integers("minmet", most_levels, {0, 1}), &FieldLevel::solves_roughly);
  return levels;
}

/// Pipelines send their own copies of the usual schedules, under the same names.
bool has_usual_lengths(const Arguments& arguments) {
  if (arguments.was_typed("warpres") || arguments.was_typed("fwhm")) return false;
  if (!arguments.has("warpres")) return !arguments.has("fwhm");
  // A copy that has been edited for a small head starts with closer knots.
  constexpr double least_human_knot_mm = 10;
  return Path(arguments.text("config")).filename().string().starts_with("b02b0") &&
         arguments.numbers("warpres", most_levels).front() >= least_human_knot_mm;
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

OptionGroup topup_model_group() {
  return {"Model (a list has one value for each level, or one for all)",
          {{.name = "config",
            .value = "FILE",
            .help = "Options, one to a line. b02b0.cnf, the usual choice, and b02b0_1, _2 and _4 are built in",
            .read = configuration_text},
           {"warpres", "LIST", "Spacing of the field's knots in mm (default 10)"},
           {"subsamp", "LIST", "Compare only every so many voxels; any image size will do (default 1)"},
           {"fwhm", "LIST", "Smoothing of the images in mm (default 8)"},
           {"miter", "LIST", "The most iterations; a level ends sooner once it gains little (default 5)"},
           {"lambda", "LIST", "Weight of the field's roughness, beside what the images suggest (default 5e-7)"},
           {"estmov", "LIST", "1 also estimates movement, 0 keeps it (default 1)"},
           {"minmet", "LIST", "0 solves for each step closely, 1 takes cheaper steps (default 0)"},
           {"ssqlambda", "0|1", "Multiply that weight by the current mismatch (default 1)"},
           {"regmod", "MODEL", "Roughness: bending_energy (default) or membrane_energy"},
           {"splineorder", "N", "Only 3, the default: quadratic splines are not implemented"},
           {"numprec", "TYPE", "double (default) or float; either way images are float and sums are double"},
           {"interp", "METHOD", "During estimation: spline (default) or linear"},
           {"scale", "0|1", "Scale the volumes to one mean intensity while estimating (default 0)"},
           {"regrid", "0|1", "Also compare between the voxels, so that noise biases less (default 1)"}}};
}

TopupSettings topup_settings_from(const Arguments& arguments) {
  if (arguments.choice("splineorder", {"3", "2"}) == "2") {
    throw InputError("--splineorder=2 is not implemented; use 3");
  }
  arguments.choice("numprec", {"double", "float"});
  return {.levels = levels_from(arguments),
          .lambda_follows_mismatch = arguments.choice("ssqlambda", {"1", "0"}) == "1",
          .penalises_slope = arguments.choice("regmod", {"bending_energy", "membrane_energy"}) == "membrane_energy",
          .interpolates_linearly = arguments.choice("interp", {"spline", "linear", "trilinear"}) != "spline",
          .equalises_means = arguments.choice("scale", {"0", "1"}) == "1",
          .regrids = arguments.choice("regrid", {"1", "0"}) == "1",
          .is_for_humans = has_usual_lengths(arguments)};
}

}  // namespace twinvox
