#include "apps/verdict.h"

#include "core/error.h"
#include "run/interrupts.h"

namespace twinvox {

OptionGroup verdict_group() {
  return {"Results",
          {{"json", "", "Print JSON instead of text"},
           {"junit", "FILE", "Also write JUnit XML"},
           {"quiet", "", "Print only what fails"}}};
}

void check_verdict_outputs(const Arguments& arguments, const std::vector<Path>& inputs) {
  for (const char* option : {"junit", "picture"}) {
    if (!arguments.has(option)) continue;
    const Path output = arguments.text(option);
    check_writable(output);
    if (std::ranges::any_of(inputs,
                            [&](const Path& input) { return !input.empty() && resolved(input) == resolved(output); })) {
      throw InputError("--{} would overwrite {}; choose another name", option, output.string());
    }
  }
}

void write_junit(const Arguments& arguments, const std::string& suite, std::span<const Comparison> comparisons) {
  const auto held = hold_interrupts();
  if (arguments.has("junit")) write_atomically(arguments.text("junit"), junit_of(suite, comparisons));
}

}  // namespace twinvox
