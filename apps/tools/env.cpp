#include <unistd.h>

#include <cstdio>

#include "apps/cli/reference.h"
#include "apps/tools/fsl_overlay.h"
#include "operation/plugins.h"

namespace twinvox::cli {
namespace {

enum class ShellFamily { sh, csh, fish };

struct EnvOptions {
  ShellFamily shell = ShellFamily::sh;
  std::optional<Path> overlay;
};

/// How a family of shells sets variables. Every statement ends in a semicolon, since `eval` may join the lines.
struct ShellSyntax {
  std::map<char, std::string> escapes;  ///< Within single quotes.
  const char* assignment;
  const char* path_prefix;
  const char* usage;
};

const ShellSyntax& syntax_of(ShellFamily family) {
  static const std::vector<ShellSyntax> shells{
      {{{'\'', R"('\'')"}}, "export {}={};\n", "export PATH={}\"${{PATH:+:$PATH}}\";\n", "eval \"$(twinvox env)\""},
      {{{'\'', R"('\'')"}, {'!', R"('\!')"}},
       "setenv {} {};\n",
       "setenv PATH {}:\"$PATH\";\n",
       "eval \"`twinvox env --shell csh`\""},
      {{{'\'', R"(\')"}, {'\\', R"(\\)"}},
       "set -gx {} {};\n",
       "set -gx PATH {} $PATH;\n",
       "twinvox env --shell fish | source"}};
  return shells[static_cast<size_t>(family)];
}

std::string quoted_for(const ShellSyntax& shell, const std::string& text) {
  return "'" + with_escapes(text, shell.escapes) + "'";
}

std::string variable_or_nothing(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void check_fit_for_path(const Path& folder) {
  if (folder.string().find_first_of(":\n") == std::string::npos) return;
  throw InputError("{} has a colon or a line break in it, so it cannot go on the PATH; use another folder",
                   folder.string());
}

ExitCode print_environment(const EnvOptions& given) {
  const ShellSyntax& shell = syntax_of(given.shell);
  const Path compat = module_folder().parent_path().parent_path() / "share/twinvox/compat";
  if (!std::filesystem::exists(compat / "bin/eddy"))
    throw InputError("the launchers are missing from {}; install twinvox again", compat.string());
  check_fit_for_path(compat);

  const Path fsl = variable_or_nothing("FSLDIR");
  const bool has_fsl = std::filesystem::is_directory(fsl) && !std::filesystem::exists(fsl / "etc/twinvoxversion");
  Path new_fsl = has_fsl ? "" : compat;
  if (given.overlay) {
    if (!has_fsl) throw InputError("--overlay needs FSLDIR to name a full FSL; set it, or leave the option out");
    if (given.overlay->empty()) throw InputError("--overlay is empty; name a folder");
    new_fsl = make_fsl_overlay(fsl, compat / "bin", *given.overlay);
  }

  const auto assign = [&](const char* name, const std::string& value) {
    fmt::print(fmt::runtime(shell.assignment), name, quoted_for(shell, value));
  };
  if (!new_fsl.empty()) assign("FSLDIR", new_fsl);
  if (variable_or_nothing("FSLOUTPUTTYPE").empty()) assign("FSLOUTPUTTYPE", "NIFTI_GZ");
  if (!(variable_or_nothing("PATH") + ":").starts_with((compat / "bin:").string()))
    fmt::print(fmt::runtime(shell.path_prefix), quoted_for(shell, compat / "bin"));
  if (isatty(STDOUT_FILENO) == 1) fmt::print(stderr, "# To apply these lines, run it like this: {}\n", shell.usage);
  return ExitCode::done;
}

}  // namespace

Command env_command(CommonOptions& /*common*/) {
  using enum ShellFamily;
  const auto given = std::make_shared<EnvOptions>();
  const OptionGroup options{
      "Options",
      {{"--shell sh|bash|zsh|csh|tcsh|fish", "The shell that will read them (default {})",
        choice(given->shell, {{"sh", sh}, {"bash", sh}, {"zsh", sh}, {"csh", csh}, {"tcsh", csh}, {"fish", fish}})},
       {"--overlay FOLDER",
        "Also make FOLDER the FSLDIR: links to the present FSL, with twinvox in place of eddy, topup and applytopup. "
        "For callers that run $FSLDIR/bin/eddy",
        input(given->overlay)}}};
  return {.name = "env",
          .summary = "Print the lines that make a shell run twinvox under FSL's and RTK's names.",
          .example = "eval \"$(twinvox env)\"",
          .groups = {options},
          .run = [given](const Arguments&) { return print_environment(*given); }};
}

}  // namespace twinvox::cli
