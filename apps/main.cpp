#include <cstdio>

#include "apps/tools/batch.h"
#include "batch/children.h"
#include "run/execution.h"

namespace twinvox::cli {
namespace {

constexpr const char* version_line = "twinvox " TWINVOX_VERSION "\n";

ExitCode show(const std::string& text) {
  fmt::print("{}", text);
  return ExitCode::done;
}

ExitCode dispatch(std::vector<std::string> words) {
  if (words.empty()) {
    std::fputs(program_help().c_str(), stderr);
    return ExitCode::bad_input;
  }
  if (words.front() == worker_argument)
    serve_as_worker([&] { return Invocation({words.begin() + 1, words.end()}).make_job(); });
  if (words.front() == batch::step_argument)
    return batch::serve_step({words.begin() + 1, words.end()}, batch_work_from);
  if (words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const auto is_help = [](const std::string& word) { return word == "--help" || word == "-h"; };
  if (is_help(words.front()) || (words.front() == "phantom" && words.size() == 2 && is_help(words.back())))
    return show(program_help());
  if (words.front() == "--version" || words.front() == "-V") return show(version_line);

  const Invocation invocation(words);
  if (invocation.arguments.has(&invocation.common->help)) return show(command_help(invocation.command));
  if (invocation.arguments.has(&invocation.common->version)) return show(version_line);
  invocation.check();
  handle_interrupts();
  if (!invocation.computes()) return invocation.run();
  Execution execution(invocation.run_options());
  execution.compute([&] { return invocation.make_job(); });
  execution.commit();
  return ExitCode::done;
}

int fail(const Failure& failure) {
  // An interrupt's clean-up makes other threads fail; that is no error to report.
  const auto held = hold_interrupts();
  std::fprintf(stderr, "twinvox: error: %s\n", failure.text.c_str());
  return static_cast<int>(failure.code);
}

}  // namespace
}  // namespace twinvox::cli

int main(int argc, char** argv) {
  using namespace twinvox;
  using namespace twinvox::cli;
  try {
    const ExitCode code = dispatch({argv + 1, argv + argc});
    return std::fflush(stdout) == 0 ? static_cast<int>(code)
                                    : fail({ExitCode::failed, "cannot write to standard output"});
  } catch (const std::exception&) {
    return fail(current_failure());
  }
}
