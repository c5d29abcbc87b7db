#include "apps/run_options.h"
#include "apps/verdict.h"
#include "core/error.h"
#include "run/execution.h"

namespace twinvox {
namespace {

Verification compare_runs(Execution& cpu, Execution& gpu) {
  Verification verification{gpu.record().pieces.back().place.device, cpu.record().seconds, gpu.record().seconds};
  for (const Output& output : gpu.outline().outputs) {
    if (!output.tolerance) continue;
    const auto compared_file = [&](Execution& run) {
      return output.stand_in.empty() ? run.workspace().staged(output.path) : run.workspace().scratch(output.stand_in);
    };
    verification.outputs.push_back(compare({.reference = compared_file(cpu),
                                            .candidate = compared_file(gpu),
                                            .tolerance = *output.tolerance,
                                            .scratch_folder = cpu.workspace().scratch("")}));
    verification.outputs.back().name = output.path.string();
  }
  return verification;
}

void check_folder(const Path& folder) {
  check_writable(std::filesystem::is_directory(folder) ? folder / "probe" : (folder / "").parent_path());
  if (std::filesystem::is_regular_file(folder))
    throw InputError("--keep takes a folder, and {} is a file", folder.string());
}

void keep_outputs(Execution& run, const Path& folder) {
  std::filesystem::create_directories(folder);
  for (const Output& output : run.outline().outputs) {
    const Path copy = run.workspace().scratch("copy");
    std::filesystem::copy_file(run.workspace().staged(output.path), copy,
                               std::filesystem::copy_options::overwrite_existing);
    move_into_place(copy, folder / output.path.filename());
  }
}

ExitCode run_verify(const Arguments& arguments) {
  std::vector<std::string> words = arguments.operands();
  if (!words.empty() && Path(words.front()).filename() == "twinvox") words.erase(words.begin());
  if (words.empty()) throw InputError("verify needs a command after --, as in 'twinvox verify -- fdk ...'");
  const Invocation invocation(words);
  if (!invocation.command.make_job)
    throw InputError("'{}' uses no backend, so there is nothing to verify", invocation.command.name);
  invocation.check();
  if (arguments.has("keep")) check_folder(arguments.text("keep"));

  RunOptions on_gpu = run_options_from(invocation);
  if (on_gpu.resume || (invocation.arguments.has("backend") && on_gpu.backend.kind == BackendChoice::Kind::cpu)) {
    throw InputError("verify runs the whole command on both backends; leave out {}",
                     on_gpu.resume ? "--resume" : "--backend cpu");
  }
  on_gpu.backend.kind = BackendChoice::Kind::cuda;
  on_gpu.quiet = on_gpu.quiet || arguments.has("quiet");
  if (arguments.has("junit")) on_gpu.callers_outputs = {arguments.text("junit")};
  RunOptions on_cpu = on_gpu;
  on_cpu.backend = {BackendChoice::Kind::cpu};
  const auto make_job = [&] { return invocation.command.make_job(invocation.arguments); };
  const std::string suite = "twinvox verify " + invocation.command.name;

  Execution gpu(on_gpu), cpu(on_cpu, "partial-cpu");
  try {
    gpu.compute(make_job);
  } catch (const BackendError& error) {
    write_junit(arguments, suite, std::array{Comparison{.name = "the GPU ran", .failures = {error.what()}}});
    throw;
  }
  cpu.compute(make_job);
  const Verification verification = compare_runs(cpu, gpu);
  if (arguments.has("keep")) {
    keep_outputs(cpu, Path(arguments.text("keep")) / "cpu");
    keep_outputs(gpu, Path(arguments.text("keep")) / "cuda");
  }
  if (verification.passed()) gpu.commit();
  write_junit(arguments, suite, verification.outputs);
  return announce(arguments, verification);
}

}  // namespace

Command verify_command() {
  OptionGroup results = verdict_group();
  results.options.push_back({"keep", "FOLDER", "Also keep both sets of outputs, in FOLDER/cpu and FOLDER/cuda"});
  return {.name = "verify",
          .summary = "Run a command on the GPU and the CPU, and write its outputs only if they agree.",
          .operands = "-- COMMAND ARGUMENTS...",
          .example = "twinvox verify --junit result.xml -- fdk -p . -r projections.mha -g geometry.xml -o volume.mha",
          .groups = {results},
          .run = run_verify};
}

}  // namespace twinvox
