#include <cstdlib>

#include "apps/cli/command.h"
#include "compare/reports.h"
#include "core/parallel.h"
#include "io/image/stored_image.h"
#include "operation/host.h"
#include "report/preview.h"
#include "run/interrupts.h"
#include "run/verification.h"
#include "run/workspace/claim.h"

namespace twinvox::cli {
namespace {

/// What compare and verify share.
struct VerdictOptions {
  bool json = false, quiet = false;
  std::optional<Path> junit;

  OptionGroup group() {
    return {"Results",
            {{"--json", "Print JSON instead of text", turns_on(json)},
             {"--junit FILE", "Also write JUnit XML", output(junit)},
             {"--quiet", "Print only what fails", turns_on(quiet)}}};
  }

  void write_junit(const std::string& suite, std::span<const Comparison> comparisons) const {
    const auto held = hold_interrupts();
    if (junit) write_atomically(*junit, junit_of(suite, comparisons));
  }

  /// Prints a Comparison or a Verification as the options ask.
  ExitCode announce(const auto& verdict) const {
    if (json || !quiet || !verdict.passed()) std::fputs((json ? json_of(verdict) : text_of(verdict)).c_str(), stdout);
    return verdict.passed() ? ExitCode::done : ExitCode::comparison_failed;
  }
};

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

void check_compare_outputs(const CompareOptions& given, const Arguments& arguments) {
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
  check_compare_outputs(given, arguments);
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

struct VerifyOptions {
  VerdictOptions verdict;
  std::optional<Path> keep;
};

void check_folder(const Path& folder) {
  check_writable(std::filesystem::is_directory(folder) ? folder / "probe" : (folder / "").parent_path());
  if (std::filesystem::is_regular_file(folder))
    throw InputError("--keep takes a folder, and {} is a file", folder.string());
}

void keep_outputs(Execution& run, const Path& folder) {
  std::filesystem::create_directories(folder);
  for (const Output& output : run.job().outputs) {
    const Path staged = run.workspace().staged(output.path);
    if (is_directory(staged)) {
      const ClaimedFolder copies(unique_name_beside(folder));  // Slices are renamed, so they must be on that disk.
      const Path copy = copies.workspace().staged(output.path);
      std::filesystem::copy(staged, copy);
      sync_output(copy);
      move_output_into_place(copy, folder / output.path.filename());
      continue;
    }
    const Path copy = run.workspace().scratch("copy");
    std::filesystem::copy_file(staged, copy, std::filesystem::copy_options::overwrite_existing);
    move_into_place(copy, folder / output.path.filename());
  }
}

ExitCode run_verify(const VerifyOptions& given, const Arguments& arguments, const Path& page) {
  const Invocation invocation = verified_invocation(arguments);
  invocation.check();
  if (given.keep) check_folder(*given.keep);

  RunOptions options = invocation.run_options();
  if (options.resume || (invocation.common->backend && options.backend.kind == BackendChoice::Kind::cpu)) {
    throw InputError("verify runs the whole command on both backends; leave out {}",
                     options.resume ? "--resume" : "--backend cpu");
  }
  options.quiet = options.quiet || given.verdict.quiet;
  if (given.verdict.junit) options.callers_outputs.push_back(*given.verdict.junit);
  if (!page.empty()) options.callers_outputs.push_back(page);
  const auto make_job = [&] { return invocation.make_job(); };
  const std::string suite = "twinvox verify " + invocation.command.name;

  BothBackends runs(options);
  auto& [gpu, cpu] = runs;
  try {
    gpu.compute(make_job);
  } catch (const BackendError& error) {
    given.verdict.write_junit(suite, std::array{Comparison{.name = "the GPU ran", .failures = {error.what()}}});
    throw;
  }
  cpu.compute(make_job);
  const Verification verification = runs.compare();
  const std::string page_text = page.empty() ? "" : verification_page(runs, verification, invocation.words);
  if (given.keep) {
    keep_outputs(cpu, *given.keep / "cpu");
    keep_outputs(gpu, *given.keep / "cuda");
  }
  if (verification.passed()) gpu.commit();
  given.verdict.write_junit(suite, verification.outputs);
  if (const auto held = hold_interrupts(); !page.empty()) write_atomically(page, page_text);
  return given.verdict.announce(verification);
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

Invocation verified_invocation(const Arguments& arguments) {
  std::vector<std::string> words = arguments.operands();
  if (!words.empty() && Path(words.front()).filename() == "twinvox") words.erase(words.begin());
  if (words.empty()) throw InputError("verify needs a command after --, as in 'twinvox verify -- fdk ...'");
  Invocation invocation(words);
  if (!invocation.command.make_job)
    throw InputError("'{}' uses no backend, so there is nothing to verify", invocation.command.name);
  return invocation;
}

Command verify_command(CommonOptions& common) {
  const auto given = std::make_shared<VerifyOptions>();
  const OptionGroup results = given->verdict.group().add(
      {{"--keep FOLDER", "Also keep both sets of outputs, in FOLDER/cpu and FOLDER/cuda", text(given->keep)},
       html_option(common, "Also write a page with the figures, and slices of both results and their difference")});
  return {
      .name = "verify",
      .summary = "Run a command on the GPU and the CPU, and write its outputs only if they agree.",
      .operands = "-- COMMAND ARGUMENTS...",
      .example = "twinvox verify --junit result.xml -- fdk -p . -r projections.mha -g geometry.xml -o volume.mha",
      .groups = {results},
      .run = [given, &common](const Arguments& arguments) { return run_verify(*given, arguments, common.run.page); }};
}

}  // namespace twinvox::cli
