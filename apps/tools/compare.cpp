#include <cstdlib>

#include "apps/cli/verdict.h"
#include "core/parallel.h"
#include "io/image/stored_image.h"
#include "operation/host.h"
#include "report/preview.h"
#include "run/workspace/claimed_folder.h"

namespace twinvox::cli {
namespace {

struct CompareOptions {
  CompareRequest request;
  std::optional<int> threads;
  VerdictOptions verdict;
};

Path new_temporary_folder() {
  std::string name = std::filesystem::temp_directory_path() / "twinvox-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::runtime_error(fmt::format("cannot create {}; set TMPDIR to a writable folder", name));
  return name;
}

void check_outputs(const CompareOptions& given, const Arguments& arguments) {
  std::vector<std::string> inputs = arguments.operands();
  if (arguments.has(&given.request.mask)) inputs.push_back(given.request.mask);
  for (const Option& option : {arguments.option(&given.verdict.junit), arguments.option(&given.request.picture)}) {
    if (!arguments.is_given(option)) continue;
    check_writable(arguments.text(option));
    const Path output = resolved(arguments.text(option));
    for (const std::string& input : inputs) {
      const std::optional<StoredImage> image = inspect_image(input);
      if (output == resolved(input) || (image && output == resolved(image->data_file))) {
        throw InputError("--{} would overwrite {}; choose another name", option.name, output.string());
      }
    }
  }
}

ExitCode run_compare(const CompareOptions& given, const Arguments& arguments) {
  const std::vector<std::string>& files = arguments.operands();
  if (files.size() != 2) throw InputError("compare takes two files, the reference first, not {}", files.size());
  check_outputs(given, arguments);
  const Path& picture = given.request.picture;
  if (arguments.has(&picture)) check_preview_name(picture);
  set_thread_count(affordable_threads(given.threads.value_or(default_thread_count())));

  const ClaimedFolder folder(new_temporary_folder());
  CompareRequest request = given.request;
  request.reference = files[0];
  request.candidate = files[1];
  Tolerance& tolerance = request.tolerance;
  if (!tolerance.relative_l2 && !tolerance.max_absolute && !tolerance.min_psnr) tolerance.relative_l2 = 1e-4;
  if (!picture.empty()) request.picture = folder.workspace().staged(picture);
  request.scratch_folder = folder.workspace().scratch("");
  const Comparison result = compare(request);
  if (std::filesystem::exists(request.picture)) move_into_place(request.picture, picture);
  given.verdict.write_junit("twinvox compare", {&result, 1});
  return given.verdict.announce(result);
}

}  // namespace

Command compare_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<CompareOptions>();
  CompareRequest& request = given->request;
  const OptionGroup comparison{
      "Comparison",
      {{"--tolerance X", "Limit on the relative L2 difference (default 1e-4 if no limit is given)",
        number(request.tolerance.relative_l2, {0})},
       {"--max-abs X", "Limit on the largest absolute difference", number(request.tolerance.max_absolute, {0})},
       {"--min-psnr DB", "Least PSNR, with the reference's range as the peak", number(request.tolerance.min_psnr)},
       {"--mask FILE", "Compare only where this image is not zero", input(request.mask)},
       {"--allow-nan", "Pass NaNs and infinities that both files have in the same places", turns_on(request.allow_nan)},
       {"--ignore-grid", "Do not compare spacing, origin and direction", turns_on(request.ignore_grid)},
       {"--picture FILE", "Draw the difference through its largest value as a PNG; mid-grey is zero",
        output(request.picture)},
       {"--threads N", "CPU threads", integer(given->threads, thread_counts)}}};
  return {.name = "compare",
          .summary = "Compare two images or two tables of numbers; exit 1 past the tolerance.",
          .operands = "REFERENCE CANDIDATE",
          .example = "twinvox compare last_week.mha today.mha --tolerance 1e-5 --picture difference.png",
          .groups = {comparison, given->verdict.group()},
          .run = [given](const Arguments& arguments) { return run_compare(*given, arguments); }};
}

}  // namespace twinvox::cli
