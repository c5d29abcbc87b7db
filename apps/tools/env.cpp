#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "apps/cli/command.h"
#include "core/error.h"
#include "core/text.h"
#include "io/file/file.h"
#include "operation/plugins.h"

namespace twinvox::cli {
namespace {

/// A link to the FSL that the overlay shows.
constexpr const char* overlay_mark = ".twinvox-overlay";

/// Replaces an earlier link in one step, since a running pipeline may be using it. Anything else there is the user's.
void place_link(const Path& target, const Path& link) {
  std::error_code failure;
  std::filesystem::create_symlink(target, link, failure);
  if (!failure) return;
  if (!std::filesystem::is_symlink(link)) {
    throw InputError("cannot make the link {}: {}; choose another folder", link.string(), failure.message());
  }
  if (std::filesystem::read_symlink(link) == target) return;
  const Path fresh = unique_name_beside(link);
  std::filesystem::create_symlink(target, fresh);
  std::filesystem::rename(fresh, link);
}

void link_programs(const Path& programs, const Path& launchers, const Path& folder) {
  for (const Path& launcher : std::filesystem::directory_iterator(launchers))
    place_link(launcher, folder / launcher.filename());
  for (const Path& program : std::filesystem::directory_iterator(programs)) {
    const std::string name = program.filename();
    if (std::filesystem::exists(launchers / name)) continue;
    place_link(name.starts_with("eddy_cuda") ? launchers / "eddy_cuda" : program, folder / name);
  }
}

/// Since 6.0.6, FSL's set-up script puts share/fsl/bin on the PATH, so that needs the launchers too.
void mirror_fsl(const Path& fsl, const Path& part, const Path& launchers, const Path& overlay) {
  std::filesystem::create_directories(overlay / part);
  if (part.filename() == "bin") return link_programs(fsl / part, launchers, overlay / part);
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(fsl / part)) {
    const Path inner = part / entry.path().filename();
    if (entry.is_directory() &&
        (inner == "bin" || inner == "share" || inner == "share/fsl" || inner == "share/fsl/bin")) {
      mirror_fsl(fsl, inner, launchers, overlay);
    } else {
      place_link(entry, overlay / inner);
    }
  }
}

/// Fills `folder` with links to an installation of FSL, except that the launchers stand in for its programs of the
/// same names. Doing it again, even from several processes at once, only brings the links up to date.
/// `fsl` may itself be an overlay. Returns the folder's absolute path.
Path make_fsl_overlay(const Path& fsl, const Path& launchers, const Path& folder) {
  namespace fs = std::filesystem;
  const Path real = fs::canonical(fs::exists(fsl / overlay_mark) ? fsl / overlay_mark : fsl);
  if (!fs::is_directory(real / "bin"))
    throw InputError("FSLDIR is {}, which has no bin folder; set it to a full FSL", fsl.string());
  std::error_code failure;
  const Path resolved = fs::weakly_canonical(fs::absolute(folder), failure);
  if (std::mismatch(real.begin(), real.end(), resolved.begin(), resolved.end()).first == real.end())
    throw InputError("{} is inside FSL, at {}; name a folder outside it", folder.string(), real.string());
  fs::create_directories(folder, failure);
  if (failure) throw InputError("cannot make the folder {}: {}; choose another", folder.string(), failure.message());
  Path overlay = fs::canonical(folder);
  if (!fs::is_empty(overlay) && !fs::is_symlink(overlay / overlay_mark))
    throw InputError("{} is not empty and is no overlay; name a new folder", overlay.string());
  if (const Path shown = fs::read_symlink(overlay / overlay_mark, failure); !failure && shown != real) {
    throw InputError("{} is an overlay of {}, not of {}; remove it, or name a new folder", overlay.string(),
                     shown.string(), real.string());
  }
  place_link(real, overlay / overlay_mark);
  mirror_fsl(real, "", launchers, overlay);
  return overlay;
}

/// How a family of shells sets variables. Every statement ends in a semicolon, since `eval` may join the lines.
struct ShellSyntax {
  std::map<char, std::string> escapes;  ///< Within single quotes.
  const char* assignment;
  const char* path_prefix;
  const char* usage;
};

const ShellSyntax sh_syntax{
    {{'\'', R"('\'')"}}, "export {}={};\n", "export PATH={}\"${{PATH:+:$PATH}}\";\n", "eval \"$(twinvox env)\""};
const ShellSyntax csh_syntax{{{'\'', R"('\'')"}, {'!', R"('\!')"}},
                             "setenv {} {};\n",
                             "setenv PATH {}:\"$PATH\";\n",
                             "eval \"`twinvox env --shell csh`\""};
const ShellSyntax fish_syntax{{{'\'', R"(\')"}, {'\\', R"(\\)"}},
                              "set -gx {} {};\n",
                              "set -gx PATH {} $PATH;\n",
                              "twinvox env --shell fish | source"};

struct EnvOptions {
  const ShellSyntax* shell = &sh_syntax;
  std::optional<Path> overlay;
};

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
  const ShellSyntax& shell = *given.shell;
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
  const ShellSyntax *sh = &sh_syntax, *csh = &csh_syntax, *fish = &fish_syntax;
  const auto given = std::make_shared<EnvOptions>();
  const OptionGroup options{
      "Options",
      {{"--shell sh|bash|zsh|csh|tcsh|fish", "The shell that will read them (default {})",
        choice(given->shell, {{"sh", sh}, {"bash", sh}, {"zsh", sh}, {"csh", csh}, {"tcsh", csh}, {"fish", fish}})},
       {"--overlay FOLDER",
        "Also make FOLDER the FSLDIR: links to the present FSL, with twinvox in place of eddy, topup and their tools. "
        "For callers that run $FSLDIR/bin/eddy",
        input(given->overlay)}}};
  return {.name = "env",
          .summary = "Print the lines that make a shell run twinvox under FSL's and RTK's names.",
          .example = "eval \"$(twinvox env)\"",
          .groups = {options},
          .run = [given](const Arguments&) { return print_environment(*given); }};
}

}  // namespace twinvox::cli
