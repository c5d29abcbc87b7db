#include "apps/cli/verdict.h"

#include "run/interrupts.h"

namespace twinvox {

OptionGroup verdict_group() {
  return {"Results",
          {{"json", "", "Print JSON instead of text"},
           {"junit", "FILE", "Also write JUnit XML"},
           {"quiet", "", "Print only what fails"}}};
}

void write_junit(const Arguments& arguments, const std::string& suite, std::span<const Comparison> comparisons) {
  const auto held = hold_interrupts();
  if (arguments.has("junit")) write_atomically(arguments.text("junit"), junit_of(suite, comparisons));
}

}  // namespace twinvox
