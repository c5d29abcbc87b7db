#include "apps/cli/reference.h"

#include "core/error.h"
#include "io/file/file.h"

namespace twinvox {
namespace {

std::map<std::string, std::string> reference_files(const std::string& format) {
  if (format == "man") return man_pages(commands());
  if (format == "bash") return {{"twinvox", bash_completion(commands())}};
  if (format == "zsh") return {{"_twinvox", zsh_completion(commands())}};
  return {{"commands.md", markdown_reference(commands())}};
}

ExitCode write_reference(const Arguments& arguments) {
  const auto files = reference_files(arguments.choice("format", {"markdown", "man", "bash", "zsh"}));
  if (!arguments.has("output")) {
    if (files.size() > 1) throw InputError("there is a man page for each command; name a folder with --output");
    fmt::print("{}", files.begin()->second);
    return ExitCode::done;
  }
  const Path folder = arguments.text("output");
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw InputError("cannot make the folder '{}': {}; choose another", folder.string(), failure.message());
  for (const auto& [name, text] : files) write_atomically(folder / name, text);
  return ExitCode::done;
}

}  // namespace

std::string with_escapes(std::string_view text, const std::map<char, std::string>& escapes) {
  std::string escaped;
  for (const char letter : text) escaped += escapes.contains(letter) ? escapes.at(letter) : std::string{letter};
  return escaped;
}

Command reference_command() {
  return {.name = "reference",
          .summary = "Print the reference of all commands, or write man pages or a shell's completion.",
          .example = "source <(twinvox reference --format bash)",
          .groups = {{"Options",
                      {{"format", "markdown|man|bash|zsh", "What to make (default markdown)"},
                       {"output", "FOLDER", "Write files there instead of printing; man needs it", 'o'}}}},
          .run = write_reference};
}

}  // namespace twinvox
