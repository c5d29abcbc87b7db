#include <fmt/format.h>

#include "apps/cli/reference.h"
#include "core/text.h"

namespace twinvox::cli {
namespace {

std::string completion_word(const std::string& text) { return "'" + with_escapes(text, {{'\'', R"('\'')"}}) + "'"; }

/// The words of a value such as "cpu|cuda", with blanks between; nothing for a value such as "FILE".
std::string choices_of(const Option& option) {
  return option.value.find('|') == std::string::npos ? "" : with_escapes(option.value, {{'|', " "}});
}

/// Longer names come first, so that "phantom dwi" is matched before a command "phantom" would be.
std::vector<const Command*> longest_first(const std::vector<Command>& table) {
  std::vector<const Command*> sorted;
  for (const size_t length : {2, 1}) {
    for (const Command& command : table) {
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
      choices += fmt::format(" [--{}]={}", option.name, completion_word(choices_of(option)));
  }
  return fmt::format("    {}*) options={} choices=({}) ;;\n", completion_word(command.name + " "),
                     completion_word(names), choices);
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
      specs += "      " + completion_word(spec) + "\n";
    };
    add("--" + option.name, option.value_optional ? "=-" : "=");
    if (option.letter != 0) add(std::string{'-', option.letter}, "+");
  }
  if (!command.operands.empty()) specs += "      '*:file:_files'\n";
  return fmt::format("    {}*) skip={} specs=(\n{}    ) ;;\n", completion_word(command.name + " "),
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

}  // namespace

std::string bash_completion(const std::vector<Command>& table) {
  std::string cases, names;
  for (const Command* command : longest_first(table)) {
    cases += bash_case(*command);
    names += " " + completion_word(command->name);
  }
  return fmt::format(bash_script, cases, names);
}

std::string zsh_completion(const std::vector<Command>& table) {
  std::string cases, names;
  for (const Command* command : longest_first(table)) {
    cases += zsh_case(*command);
    names += fmt::format("    {} \\\n", completion_word(command->name + ":" + command->summary));
  }
  return fmt::format(zsh_script, cases, names);
}

}  // namespace twinvox::cli
