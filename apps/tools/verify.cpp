#include "apps/cli/verdict.h"
#include "run/verification.h"

namespace twinvox::cli {
namespace {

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
    const Path copy = run.workspace().scratch("copy");
    std::filesystem::copy_file(run.workspace().staged(output.path), copy,
                               std::filesystem::copy_options::overwrite_existing);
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
