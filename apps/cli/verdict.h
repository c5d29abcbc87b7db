#pragma once

#include "apps/cli/command.h"
#include "compare/reports.h"

// What compare and verify share.

namespace twinvox {

OptionGroup verdict_group();

/// The command that follows verify's own options.
Invocation verified_invocation(const Arguments& arguments);

void write_junit(const Arguments& arguments, const std::string& suite, std::span<const Comparison> comparisons);

/// Prints a Comparison or a Verification as the options ask.
ExitCode announce(const Arguments& arguments, const auto& verdict) {
  if (arguments.has("json") || !arguments.has("quiet") || !verdict.passed()) {
    std::fputs((arguments.has("json") ? json_of(verdict) : text_of(verdict)).c_str(), stdout);
  }
  return verdict.passed() ? ExitCode::done : ExitCode::comparison_failed;
}

}  // namespace twinvox
