#pragma once

#include <memory>

#include "apps/cli/run_options.h"
#include "core/error.h"
#include "io/job/job.h"
#include "options/arguments.h"
#include "run/failure.h"

namespace twinvox::cli {

/// One command of the program. It has `make_job` if it computes, and `run` otherwise; when either is called, the
/// options have set their members. A computing command gets run_group(), fallback, checkpoints and `verify` without
/// asking.
///
/// To add one, define `Command NAME_command(CommonOptions&)` in a new file, and list NAME in apps/CMakeLists.txt.
struct Command {
  std::string name;  ///< One word, or two as in "phantom volume".
  std::string summary;
  std::string operands;  ///< What help shows for them. Empty means that the command takes none.
  std::string example;
  std::vector<OptionGroup> groups;
  /// Opens the files and sets the operation. It must own the members that the groups set, as by holding a shared_ptr to
  /// them. It may be called twice.
  std::function<void(const Arguments&, Job&)> make_job;
  std::function<ExitCode(const Arguments&)> run;
  const bool* run_switch = nullptr;  ///< For a command that has both: the member whose option chooses `run`.
  bool can_split = false;            ///< Whether it takes --slab and --join.
  /// Words of a peer's that getopt would misread, and the options that they stand for.
  std::map<std::string, std::string> spellings;

  /// "twinvox NAME [OPTIONS] OPERANDS"
  std::string usage() const;
};

/// Every command, with the options that all of them share, for what describes them.
const std::vector<Command>& commands();

/// A command line, split into its command and that command's arguments.
struct Invocation {
  explicit Invocation(const std::vector<std::string>& command_line);

  bool computes() const { return command.make_job && !arguments.has(command.run_switch); }
  /// Refuses missing options and stray operands.
  void check() const;
  RunOptions run_options() const;
  /// The job of a computing command, unless a shortened option would cost the user a file.
  std::unique_ptr<Job> make_job() const;
  ExitCode run() const;

  std::vector<std::string> words;
  std::shared_ptr<CommonOptions> common = std::make_shared<CommonOptions>();
  Command command;
  Arguments arguments;
};

/// The command that follows verify's own options.
Invocation verified_invocation(const Arguments& arguments);

std::string program_help();
std::string command_help(const Command& command);

}  // namespace twinvox::cli
