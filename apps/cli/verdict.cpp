#include "apps/cli/verdict.h"

#include "run/interrupts.h"

namespace twinvox::cli {

OptionGroup VerdictOptions::group() {
  return {"Results",
          {{"--json", "Print JSON instead of text", turns_on(json)},
           {"--junit FILE", "Also write JUnit XML", output(junit)},
           {"--quiet", "Print only what fails", turns_on(quiet)}}};
}

void VerdictOptions::write_junit(const std::string& suite, std::span<const Comparison> comparisons) const {
  const auto held = hold_interrupts();
  if (junit) write_atomically(*junit, junit_of(suite, comparisons));
}

}  // namespace twinvox::cli
