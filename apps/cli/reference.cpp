#include "apps/cli/reference.h"

#include "io/file/file.h"

namespace twinvox::cli {
namespace {

enum class ReferenceFormat { markdown, man, bash, zsh };

struct ReferenceOptions {
  ReferenceFormat format = ReferenceFormat::markdown;
  std::optional<Path> folder;
};

std::map<std::string, std::string> reference_files(ReferenceFormat format) {
  if (format == ReferenceFormat::man) return man_pages(commands());
  if (format == ReferenceFormat::bash) return {{"twinvox", bash_completion(commands())}};
  if (format == ReferenceFormat::zsh) return {{"_twinvox", zsh_completion(commands())}};
  return {{"commands.md", markdown_reference(commands())}};
}

ExitCode write_reference(const ReferenceOptions& given) {
  const auto files = reference_files(given.format);
  if (!given.folder) {
    if (files.size() > 1) throw InputError("there is a man page for each command; name a folder with --output");
    fmt::print("{}", files.begin()->second);
    return ExitCode::done;
  }
  const Path& folder = *given.folder;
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

Command reference_command(CommonOptions& /*common*/) {
  using enum ReferenceFormat;
  const auto given = std::make_shared<ReferenceOptions>();
  const OptionGroup options{
      "Options",
      {{"--format markdown|man|bash|zsh", "What to make (default {})",
        choice(given->format, {{"markdown", markdown}, {"man", man}, {"bash", bash}, {"zsh", zsh}})},
       {"-o, --output FOLDER", "Write files there instead of printing; man needs it", output(given->folder)}}};
  return {.name = "reference",
          .summary = "Print the reference of all commands, or write man pages or a shell's completion.",
          .example = "source <(twinvox reference --format bash)",
          .groups = {options},
          .run = [given](const Arguments&) { return write_reference(*given); }};
}

}  // namespace twinvox::cli
