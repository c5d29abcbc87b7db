#pragma once

#include "apps/cli/command.h"
#include "compare/reports.h"

namespace twinvox::cli {

/// What compare and verify share.
struct VerdictOptions {
  bool json = false, quiet = false;
  std::optional<Path> junit;

  OptionGroup group();
  void write_junit(const std::string& suite, std::span<const Comparison> comparisons) const;

  /// Prints a Comparison or a Verification as the options ask.
  ExitCode announce(const auto& verdict) const {
    if (json || !quiet || !verdict.passed()) std::fputs((json ? json_of(verdict) : text_of(verdict)).c_str(), stdout);
    return verdict.passed() ? ExitCode::done : ExitCode::comparison_failed;
  }
};

/// The command that follows verify's own options.
Invocation verified_invocation(const Arguments& arguments);

}  // namespace twinvox::cli
