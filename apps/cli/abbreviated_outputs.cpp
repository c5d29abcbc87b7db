#include "apps/cli/abbreviated_outputs.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>

#include "core/error.h"
#include "core/text.h"
#include "io/fsl/dwi_outputs.h"

namespace twinvox::cli {
namespace {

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

}  // namespace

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

}  // namespace twinvox::cli
