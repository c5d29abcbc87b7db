#include "apps/cli/command.h"

#include <algorithm>

#include "apps/cli/abbreviated_outputs.h"
#include "core/text.h"
#include "operation/host.h"

namespace twinvox::cli {

// Declares the commands that apps/CMakeLists.txt lists, and defines listed_commands().
#include "commands.inc"

namespace {

std::vector<Command> commands_that_set(CommonOptions& common) {
  std::vector<Command> table = listed_commands(common);
  for (Command& command : table) {
    if (command.make_job) command.groups.push_back(run_group(common));
    command.groups.push_back(general_group(common));
  }
  return table;
}

size_t words_in_name(const Command& command) { return words(command.name).size(); }

std::vector<std::string> words_after_name(const Command& command, std::vector<std::string> line) {
  line.erase(line.begin(), line.begin() + static_cast<std::ptrdiff_t>(words_in_name(command)));
  for (std::string& word : line) {
    const std::string name = word.substr(0, word.find('='));
    if (command.spellings.contains(name)) word.replace(0, name.size(), command.spellings.at(name));
  }
  return line;
}

Command command_named_by(const std::vector<std::string>& line, CommonOptions& common) {
  std::string longer;
  for (const Command& command : commands_that_set(common)) {
    const std::vector<std::string_view> name = words(command.name);
    if (name.size() <= line.size() && std::equal(name.begin(), name.end(), line.begin())) return command;
    if (command.name.starts_with(line.front() + " "))
      longer += fmt::format("{}'{}'", longer.empty() ? "" : " or ", command.name);
  }
  if (!longer.empty()) throw InputError("'{}' is half a command; say {}", line.front(), longer);
  throw InputError("unknown command '{}'; 'twinvox --help' lists the commands", excerpt(line.front()));
}

/// Breaks text into lines that start at column `indent`, the first of which the caller has begun.
std::string wrapped(const std::string& text, size_t indent) {
  constexpr size_t width = 100;
  std::string lines;
  size_t column = indent;
  for (const std::string_view word : words(text)) {
    if (column > indent && column + 1 + word.size() > width) lines += "\n" + std::string(column = indent, ' ');
    lines += (column > indent ? " " : "") + std::string(word);
    column += (column > indent ? 1 : 0) + word.size();
  }
  return lines + "\n";
}

}  // namespace

std::string Command::usage() const {
  return fmt::format("twinvox {} [OPTIONS]{}{}", name, operands.empty() ? "" : " ", operands);
}

const std::vector<Command>& commands() {
  static CommonOptions unread;
  static const std::vector<Command> all = commands_that_set(unread);
  return all;
}

Invocation::Invocation(const std::vector<std::string>& command_line)
    : words(command_line),
      command(command_named_by(command_line, *common)),
      arguments(command.groups, words_after_name(command, words)) {}

void Invocation::check() const {
  if (command.operands.empty() && !arguments.operands().empty()) {
    throw InputError("'{}' belongs to no option. Separate the values of a list with commas, and put patterns in quotes",
                     excerpt(arguments.operands().front()));
  }
  arguments.check_required();
  if (!computes()) check_abbreviated_outputs(arguments, {});
}

RunOptions Invocation::run_options() const {
  arguments.apply(before_job);
  RunOptions options = common->run;
  // Joining slabs only copies.
  options.backend = common->joined_slabs() > 0 ? BackendChoice{BackendChoice::Kind::cpu} : common->chosen_backend();
  options.threads = common->threads ? *common->threads : default_thread_count();
  options.config = arguments.config();
  options.command_line = words;
  options.settings = arguments.settings();
  options.settings["command"] = command.name;
  options.warnings = arguments.warnings();
  return options;
}

ExitCode Invocation::run() const {
  arguments.apply();
  return command.run(arguments);
}

std::unique_ptr<Job> Invocation::make_job() const {
  arguments.apply();
  auto job = std::make_unique<Job>();
  command.make_job(arguments, *job);
  check_abbreviated_outputs(arguments, job->outputs);
  return job;
}

std::string program_help() {
  std::string help = "twinvox " TWINVOX_VERSION
                     ": volume processing with the same answer on CPU and GPU\n\n"
                     "Usage: twinvox COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : commands())
    help += fmt::format("  {:<21}{}", command.name, wrapped(command.summary, 23));
  return help + "\nExample:\n  " + commands().front().example +
         "\n\n'twinvox COMMAND --help' lists a command's options.\n"
         "Exit codes: 0 done, 1 a comparison failed, 2 bad usage or input, 3 the demanded backend is unusable,\n"
         "4 any other failure.\n";
}

std::string command_help(const Command& command) {
  std::string help =
      fmt::format("{}\nUsage: {}\n\nExample:\n  {}\n", wrapped(command.summary, 0), command.usage(), command.example);
  for (const OptionGroup& group : command.groups) {
    help += fmt::format("\n{}:\n", group.title);
    for (const Option& option : group.options) {
      const std::string form = fmt::format(
          "  {}--{} {}", option.letter == 0 ? "    " : fmt::format("-{}, ", option.letter), option.name, option.value);
      constexpr size_t column = 32;
      help += fmt::format("{:<{}}{}", form.size() < column ? form : form + "\n" + std::string(column, ' '), column,
                          wrapped(option.meaning(), column));
    }
  }
  return help;
}

}  // namespace twinvox::cli
