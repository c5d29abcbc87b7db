#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "apps/cli/arguments.h"
#include "run/failure.h"
#include "run/job.h"

namespace twinvox {

/// One command of the program. It has `make_job` if it computes, and `run` otherwise.
/// A computing command gets the options of run_options.h, fallback, checkpoints and `verify` without asking.
struct Command {
  std::string name;  ///< One word, or two as in "phantom volume".
  std::string summary;
  std::string operands;  ///< What help shows for them. Empty means that the command takes none.
  std::string example;
  std::vector<OptionGroup> groups;
  std::function<std::unique_ptr<Job>(const Arguments&)> make_job;
  std::function<ExitCode(const Arguments&)> run;
  std::string run_switch;  ///< For a command that has both: the option that chooses `run`.
};

Command fdk_command();
Command weight_command();
Command project_command();
Command sart_command();
Command cg_command();
Command geometry_command();
Command calibrate_command();
Command phantom_projections_command();
Command phantom_volume_command();
Command eddy_command();
Command dwi_command();
Command topup_command();
Command applytopup_command();
Command phantom_dwi_command();
Command register_command();
Command resample_command();
Command compare_command();
Command verify_command();
Command batch_command();
Command devices_command();
Command env_command();
Command reference_command();

/// Every command, with the options that all of them share.
const std::vector<Command>& commands();

/// A command line, split into its command and that command's arguments.
struct Invocation {
  explicit Invocation(const std::vector<std::string>& command_line);

  /// Refuses missing options and stray operands.
  void check() const;
  /// The job of a computing command, unless a shortened option would cost the user a file.
  std::unique_ptr<Job> make_job() const;

  std::vector<std::string> words;
  const Command& command;
  Arguments arguments;
};

std::string program_help();
std::string command_help(const Command& command);

}  // namespace twinvox
