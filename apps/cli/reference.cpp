#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>

#include "apps/cli/command.h"
#include "core/text.h"
#include "io/file/file.h"

// Everything that is generated from the declarations of the commands.

namespace twinvox::cli {
namespace {

std::string value_after_name(const Option& option) {
  return option.value.empty() ? "" : option.value_optional ? "[=" + option.value + "]" : " " + option.value;
}

std::string hyphenated(const std::string& name) { return with_escapes(name, {{' ', "-"}}); }

std::string markdown_text(const std::string& text) {
  return with_escapes(text, {{'\\', "\\\\"},
                             {'|', "\\|"},
                             {'*', "\\*"},
                             {'_', "\\_"},
                             {'`', "\\`"},
                             {'<', "\\<"},
                             {'[', "\\["},
                             {'$', "\\$"},
                             {'\n', " "}});
}

std::string markdown_table(const OptionGroup& group) {
  std::string table = fmt::format("\n| {} | |\n|---|---|\n", markdown_text(group.title));
  for (const Option& option : group.options) {
    table += fmt::format("| {}`--{}{}` | {} |\n", option.letter == 0 ? "" : fmt::format("`-{}`, ", option.letter),
                         option.name, with_escapes(value_after_name(option), {{'|', "\\|"}}),
                         markdown_text(option.meaning()));
  }
  return table;
}

/// Each line starts with an empty glyph, or a leading dot would make it a request.
std::string roff_text(const std::string& text) {
  std::string escaped = with_escapes(text, {{'\\', "\\e"},
                                            {'-', "\\-"},
                                            {'\'', "\\(aq"},
                                            {'"', "\\(dq"},
                                            {'`', "\\(ga"},
                                            {'^', "\\(ha"},
                                            {'~', "\\(ti"},
                                            {'\n', "\n\\&"}});
  return "\\&" + escaped;
}

std::string roff_heading(const std::string& page, const std::string& summary, const std::string& synopsis) {
  std::string title = page;
  std::ranges::transform(title, title.begin(), [](char letter) { return static_cast<char>(std::toupper(letter)); });
  return fmt::format(
      ".\\\" -*- coding: utf-8 -*-\n.TH {} 1 \"\" \"twinvox {}\" \"User Commands\"\n.nh\n.ad l\n"
      ".SH NAME\n{} \\- {}\n.SH SYNOPSIS\n{}\n",
      title, TWINVOX_VERSION, page, roff_text(summary), roff_text(synopsis));
}

std::string roff_item(const std::string& term, const std::string& rest, const std::string& meaning) {
  return fmt::format(".TP\n\\fB{}\\fI{}\\fR\n{}\n", roff_text(term), roff_text(rest), roff_text(meaning));
}

std::string command_page(const Command& command) {
  std::string page = roff_heading("twinvox-" + hyphenated(command.name), command.summary, command.usage());
  page += fmt::format(".SH EXAMPLE\n.EX\n{}\n.EE\n.SH OPTIONS\n", roff_text(command.example));
  for (const OptionGroup& group : command.groups) {
    page += fmt::format(".SS \"{}\"\n", roff_text(group.title));
    for (const Option& option : group.options) {
      page += roff_item((option.letter == 0 ? "--" : fmt::format("-{}, --", option.letter)) + option.name,
                        value_after_name(option), option.meaning());
    }
  }
  return page + ".SH SEE ALSO\n.BR twinvox (1)\n";
}

std::string program_page() {
  std::string page =
      roff_heading("twinvox", "volume processing with the same answer on CPU and GPU", "twinvox COMMAND [OPTIONS]");
  page += ".SH COMMANDS\n";
  for (const Command& command : commands()) {
    page +=
        roff_item(command.name, "", fmt::format("{} See twinvox-{}(1).", command.summary, hyphenated(command.name)));
  }
  page += ".SH EXIT STATUS\n";
  for (int code = 0; const char* meaning : {"Done", "A comparison failed", "Bad usage or input",
                                            "The demanded backend is unusable", "Any other failure"}) {
    page += roff_item(std::to_string(code++), "", meaning);
  }
  return page + ".SH ENVIRONMENT\n" +
         roff_item("FSLOUTPUTTYPE", "", "The format of diffusion images (default NIFTI_GZ)") +
         roff_item("OMP_NUM_THREADS", "", "The default of --threads") +
         roff_item("TWINVOX_PLUGIN_PATH", "", "Files and folders of CUDA plug-ins, in place of the installed ones") +
         ".SH SEE ALSO\nThe manual, in share/doc/twinvox under the prefix of the installation.\n";
}

std::string markdown_reference() {
  std::string page =
      "# Commands\n\n`scripts/reference.sh` generates this page from the declarations in `apps/`; edit those.\n\n"
      "| Command | |\n|---|---|\n";
  for (const Command& command : commands()) {
    page +=
        fmt::format("| [`{}`](#{}) | {} |\n", command.name, hyphenated(command.name), markdown_text(command.summary));
  }
  CommonOptions common;
  const OptionGroup computing = run_group(common), general = general_group(common);
  const auto is_same = [](const OptionGroup& a, const OptionGroup& b) {
    return std::ranges::equal(a.options, b.options, {}, &Option::help, &Option::help);
  };
  page += "\n## Shared options\n\nEvery command takes the first table, and those that say so the second.\n" +
          markdown_table(general) + markdown_table(computing);
  for (const Command& command : commands()) {
    page += fmt::format("\n## {0}\n\n{1}\n\nUsage: `{2}`\n\n```sh\n{3}\n```\n", command.name,
                        markdown_text(command.summary), command.usage(), command.example);
    for (const OptionGroup& group : command.groups) {
      if (is_same(group, general)) continue;
      page += is_same(group, computing) ? "\nIt also takes the [shared options](#shared-options) for running.\n"
                                        : markdown_table(group);
    }
  }
  return page;
}

/// By file name: a page for the program, and one for each command.
std::map<std::string, std::string> man_pages() {
  std::map<std::string, std::string> pages{{"twinvox.1", program_page()}};
  for (const Command& command : commands()) pages["twinvox-" + hyphenated(command.name) + ".1"] = command_page(command);
  return pages;
}

/// The words of a value such as "cpu|cuda", with blanks between; nothing for a value such as "FILE".
std::string choices_of(const Option& option) {
  return option.value.find('|') == std::string::npos ? "" : with_escapes(option.value, {{'|', " "}});
}

/// Longer names come first, so that "phantom dwi" is matched before a command "phantom" would be.
std::vector<const Command*> longest_first() {
  std::vector<const Command*> sorted;
  for (const size_t length : {2, 1}) {
    for (const Command& command : commands()) {
      if (words(command.name).size() == length) sorted.push_back(&command);
    }
  }
  return sorted;
}

std::string bash_case(const Command& command) {
  std::string names, choices;
  for (const Option& option : options_in(command.groups)) {
    names += " --" + option.name;
    if (!choices_of(option).empty())
      choices += fmt::format(" [--{}]={}", option.name, shell_quoted(choices_of(option)));
  }
  return fmt::format("    {}*) options={} choices=({}) ;;\n", shell_quoted(command.name + " "), shell_quoted(names),
                     choices);
}

std::string zsh_case(const Command& command) {
  const std::map<char, std::string> escapes{{'\\', "\\\\"}, {'[', "\\["}, {']', "\\]"}, {':', "\\:"}};
  std::string specs;
  for (const Option& option : options_in(command.groups)) {
    const std::string action = option.value == "FOLDER"     ? "_files -/"
                               : choices_of(option).empty() ? "_files"
                                                            : "(" + choices_of(option) + ")";
    const auto add = [&](const std::string& name, const char* joint) {
      std::string spec = fmt::format("{}{}{}[{}]", option.has(repeats) ? "*" : "", name,
                                     option.value.empty() ? "" : joint, with_escapes(option.help, escapes));
      if (!option.value.empty())
        spec += fmt::format("{}{}:{}", option.value_optional ? "::" : ":", with_escapes(option.value, escapes), action);
      specs += "      " + shell_quoted(spec) + "\n";
    };
    add("--" + option.name, option.value_optional ? "=-" : "=");
    if (option.letter != 0) add(std::string{'-', option.letter}, "+");
  }
  if (!command.operands.empty()) specs += "      '*:file:_files'\n";
  return fmt::format("    {}*) skip={} specs=(\n{}    ) ;;\n", shell_quoted(command.name + " "),
                     words(command.name).size(), specs);
}

// In both shells, what follows "--" is a command of its own, as in 'twinvox verify -- fdk'.
constexpr const char* bash_script = R"script(# Completion for twinvox, made by 'twinvox reference --format bash'.
_twinvox() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD - 1]}} typed="${{COMP_WORDS[*]:1:COMP_CWORD-1}} "
  local name options="" offered=""
  local -A choices=()
  typed=${{typed##*-- }}
  typed=${{typed# }}
  # Bash makes three words of --name=value.
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  case $typed in
{}  esac
  if [[ -z $options ]]; then
    for name in {}; do
      [[ $name == "$typed"* ]] && name=${{name#"$typed"}} && offered+=" ${{name%% *}}"
    done
  elif [[ $word == -* ]]; then
    offered=$options
  else
    offered=${{choices[${{before:-none}}]-}}
  fi
  mapfile -t COMPREPLY < <(compgen -W "$offered" -- "$word")
}}
complete -o default -F _twinvox twinvox
)script";

constexpr const char* zsh_script = R"script(#compdef twinvox
# Made by 'twinvox reference --format zsh'.
_twinvox() {{
  local skip=${{words[1,CURRENT-1][(I)--]}} typed name
  local -a specs offered
  (( skip )) && shift $(( skip - 1 )) words && (( CURRENT -= skip - 1 ))
  (( CURRENT > 2 )) && typed="${{words[2,CURRENT-1]}} "
  case $typed in
{}  esac
  if (( $#specs )); then
    shift $skip words
    (( CURRENT -= skip ))
    _arguments $specs
    return
  fi
  for name in \
{}  ; do
    [[ $name == "$typed"* ]] || continue
    name=${{name#"$typed"}}
    if [[ ${{name%%:*}} == *' '* ]]; then offered+=(${{name%% *}}); else offered+=($name); fi
  done
  _describe command offered
}}
_twinvox "$@"
)script";

std::string bash_completion() {
  std::string cases, names;
  for (const Command* command : longest_first()) {
    cases += bash_case(*command);
    names += " " + shell_quoted(command->name);
  }
  return fmt::format(bash_script, cases, names);
}

std::string zsh_completion() {
  std::string cases, names;
  for (const Command* command : longest_first()) {
    cases += zsh_case(*command);
    names += fmt::format("    {} \\\n", shell_quoted(command->name + ":" + command->summary));
  }
  return fmt::format(zsh_script, cases, names);
}

enum class ReferenceFormat { markdown, man, bash, zsh };

std::map<std::string, std::string> reference_files(ReferenceFormat format) {
  if (format == ReferenceFormat::man) return man_pages();
  if (format == ReferenceFormat::bash) return {{"twinvox", bash_completion()}};
  if (format == ReferenceFormat::zsh) return {{"_twinvox", zsh_completion()}};
  return {{"commands.md", markdown_reference()}};
}

}  // namespace

Command reference_command(CommonOptions& /*common*/) {
  using enum ReferenceFormat;
  struct Given {
    ReferenceFormat format = ReferenceFormat::markdown;
    std::optional<Path> folder;
  };
  const auto given = std::make_shared<Given>();
  const OptionGroup options{
      "Options",
      {{"--format markdown|man|bash|zsh", "What to make (default {})",
        choice(given->format, {{"markdown", markdown}, {"man", man}, {"bash", bash}, {"zsh", zsh}})},
       {"-o, --output FOLDER", "Write files there instead of printing; man needs it", output(given->folder)}}};
  const auto write = [given](const Arguments&) {
    const auto files = reference_files(given->format);
    if (!given->folder) {
      if (files.size() > 1) throw InputError("there is a man page for each command; name a folder with --output");
      fmt::print("{}", files.begin()->second);
      return ExitCode::done;
    }
    const Path& folder = *given->folder;
    std::error_code failure;
    std::filesystem::create_directories(folder, failure);
    if (failure)
      throw InputError("cannot make the folder '{}': {}; choose another", folder.string(), failure.message());
    for (const auto& [name, text] : files) write_atomically(folder / name, text);
    return ExitCode::done;
  };
  return {.name = "reference",
          .summary = "Print the reference of all commands, or write man pages or a shell's completion.",
          .example = "source <(twinvox reference --format bash)",
          .groups = {options},
          .run = write};
}

}  // namespace twinvox::cli
