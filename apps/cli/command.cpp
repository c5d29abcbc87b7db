#include "apps/cli/command.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>

#include "core/text.h"
#include "io/fsl/dwi_outputs.h"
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

/// Whether the file starts as that output does. Transforms, and images but dwi's field, have no such mark.
bool has_mark_of(const std::string& option, const Path& file) {
  static const std::map<std::string, std::string> marks{{"html", "<!doctype html"},
                                                        {"junit", "<testsuite"},
                                                        {"report", "\"format_version\""},
                                                        {"parameters", "volume\tshift_x"},
                                                        {"picture", "\x89png"},
                                                        {"preview", "\x89png"},
                                                        {"sheet", "\x89png"}};
  const auto mark = marks.find(option);
  return mark != marks.end() &&
         lower_case(File::open_to_read(file).read_start(256)).find(mark->second) != std::string::npos;
}

/// A run renames its outputs once it has written the last of them, and the main one last. Nothing else changes a file
/// in that moment.
bool was_put_in_place_with(const Path& file, const std::vector<Output>& outputs) {
  using std::chrono::nanoseconds, std::chrono::seconds;
  const auto time_of = [](const Path& path, timespec stat::* kind) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 ? seconds((status.*kind).tv_sec) + nanoseconds((status.*kind).tv_nsec)
                                            : nanoseconds(0);
  };
  nanoseconds written{0}, others_written{0};
  for (const Output& output : outputs) {
    const nanoseconds time = time_of(output.path, &stat::st_mtim);
    written = std::max(written, time);
    if (resolved(output.path) != resolved(file)) others_written = std::max(others_written, time);
  }
  const nanoseconds own = time_of(file, &stat::st_ctim), main = time_of(outputs.front().path, &stat::st_ctim);
  // A longer wait is that of a copy, which brought along whatever lay in the folder.
  return written <= own && own <= main && main - others_written < seconds(60);
}

bool is_earlier_output(const Option& option, const Path& file, const std::vector<Output>& outputs) {
  if (has_mark_of(option.name, file)) return true;
  if (std::ranges::count(outputs, resolved(file), [](const Output& output) { return resolved(output.path); }) == 0)
    return false;
  if (option.name != "field-out") return was_put_in_place_with(file, outputs);
  try {
    // The first release gave its field no name.
    const FslHeader header = FslImage(file).header();
    return header.intent_name() == dwi_field_name ||
           (header.intent() == field_intent && was_put_in_place_with(file, outputs));
  } catch (const InputError&) {
    return false;
  }
}

std::vector<Path> files_named_by(const Option& option, const std::string& value, const std::vector<Output>& outputs) {
  std::vector<Path> files{value};
  const std::string base = without_image_extension(value);
  if (option.binding.role == FileRole::output_image) {
    for (const char* extension : {".nii", ".nii.gz", ".hdr", ".hdr.gz"}) files.emplace_back(base + extension);
  }
  for (const Output& output : outputs) {
    if (option.binding.role == FileRole::output_base && output.path.native().starts_with(base + "_0"))
      files.push_back(output.path);
  }
  std::erase_if(files, [](const Path& file) {
    std::error_code unreadable;
    return !is_regular_file(file, unreadable) || file_size(file, unreadable) == 0;
  });
  return files;
}

/// A shortened option can read like an input, as `--field` does for `--field-out`. Throws an InputError if one names a
/// file that is there, unless this program evidently wrote it as that output. `outputs` are the command's, if known.
void check_abbreviated_outputs(const Arguments& arguments, const std::vector<Output>& outputs) {
  for (const Option& option : arguments.options()) {
    const std::string typed = arguments.spelling(option);
    // Whoever types the "o" of "out" means an output.
    if (!option.is_output() || typed == option.name || typed.size() > option.name.rfind("out")) continue;
    for (const Path& file : files_named_by(option, arguments.text(option), outputs)) {
      if (is_earlier_output(option, file, outputs)) continue;
      throw InputError(
          "--{} is short for --{}, which names an output, and {} may be a file of yours. {}To replace the file, "
          "spell the option out",
          typed, option.name, file.string(),
          option.name == "field-out" ? "To use a measured field, give --field-in. " : "");
    }
  }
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
      arguments(command.groups, {words.begin() + static_cast<std::ptrdiff_t>(words_in_name(command)), words.end()}) {}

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
