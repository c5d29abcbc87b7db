#include <cstdlib>

#include "apps/cli/verdict.h"
#include "core/error.h"
#include "core/parallel.h"
#include "io/image/stored_image.h"
#include "report/preview.h"
#include "run/host.h"
#include "run/workspace/claimed_folder.h"

namespace twinvox {
namespace {

Tolerance tolerance_from(const Arguments& arguments) {
  Tolerance tolerance{arguments.number("tolerance", {0}), arguments.number("max-abs", {0}),
                      arguments.number("min-psnr")};
  if (!tolerance.relative_l2 && !tolerance.max_absolute && !tolerance.min_psnr) tolerance.relative_l2 = 1e-4;
  return tolerance;
}

Path new_temporary_folder() {
  std::string name = std::filesystem::temp_directory_path() / "twinvox-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::runtime_error(fmt::format("cannot create {}; set TMPDIR to a writable folder", name));
  return name;
}

void check_outputs(const Arguments& arguments) {
  std::vector<std::string> inputs = arguments.operands();
  if (arguments.has("mask")) inputs.push_back(arguments.text("mask"));
  for (const char* option : {"junit", "picture"}) {
    if (!arguments.has(option)) continue;
    check_writable(arguments.text(option));
    const Path output = resolved(arguments.text(option));
    for (const std::string& input : inputs) {
      const std::optional<StoredImage> image = inspect_image(input);
      if (output == resolved(input) || (image && output == resolved(image->data_file))) {
        throw InputError("--{} would overwrite {}; choose another name", option, output.string());
      }
    }
  }
}

ExitCode run_compare(const Arguments& arguments) {
  const std::vector<std::string>& files = arguments.operands();
  if (files.size() != 2) throw InputError("compare takes two files, the reference first, not {}", files.size());
  check_outputs(arguments);
  if (arguments.has("picture")) check_preview_name(arguments.text("picture"));
  set_thread_count(
      affordable_threads(static_cast<int>(arguments.integer("threads", {1, 1024}).value_or(default_thread_count()))));

  const ClaimedFolder folder(new_temporary_folder());
  const Path picture = arguments.has("picture") ? folder.workspace().staged(arguments.text("picture")) : Path();
  const Comparison result = compare({.reference = files[0],
                                     .candidate = files[1],
                                     .tolerance = tolerance_from(arguments),
                                     .mask = arguments.text("mask"),
                                     .picture = picture,
                                     .allow_nan = arguments.has("allow-nan"),
                                     .ignore_grid = arguments.has("ignore-grid"),
                                     .scratch_folder = folder.workspace().scratch("")});
  if (std::filesystem::exists(picture)) move_into_place(picture, arguments.text("picture"));
  write_junit(arguments, "twinvox compare", {&result, 1});
  return announce(arguments, result);
}

}  // namespace

Command compare_command() {
  return {.name = "compare",
          .summary = "Compare two images or two tables of numbers; exit 1 past the tolerance.",
          .operands = "REFERENCE CANDIDATE",
          .example = "twinvox compare last_week.mha today.mha --tolerance 1e-5 --picture difference.png",
          .groups = {{"Comparison",
                      {{"tolerance", "X", "Limit on the relative L2 difference (default 1e-4 if no limit is given)"},
                       {"max-abs", "X", "Limit on the largest absolute difference"},
                       {"min-psnr", "DB", "Least PSNR, with the reference's range as the peak"},
                       {"mask", "FILE", "Compare only where this image is not zero"},
                       {"allow-nan", "", "Pass NaNs and infinities that both files have in the same places"},
                       {"ignore-grid", "", "Do not compare spacing, origin and direction"},
                       {"picture", "FILE", "Draw the difference through its largest value as a PNG; mid-grey is zero"},
                       {"threads", "N", "CPU threads"}}},
                     verdict_group()},
          .run = run_compare};
}

}  // namespace twinvox
