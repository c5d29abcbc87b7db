#include "io/image/file_series.h"

#include <regex.h>

#include <cstring>
#include <memory>

#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"

namespace twinvox {
namespace {

struct Match {
  double number;
  std::string key, name;
};

/// Compares runs of digits as numbers, so that 9 comes before 10.
bool naturally_before(const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; }

std::vector<Match> find_matches(const FileSeries& series) {
  regex_t expression;
  if (const int error = regcomp(&expression, series.pattern.c_str(), REG_EXTENDED); error != 0) {
    std::array<char, 128> cause{};
    regerror(error, &expression, cause.data(), cause.size());
    throw InputError("--regexp '{}' is no regular expression ({}); write '.*\\.tif' rather than '*.tif'",
                     series.pattern, cause.data());
  }
  const std::unique_ptr<regex_t, void (*)(regex_t*)> closer(&expression, regfree);
  std::error_code error;
  const std::filesystem::directory_iterator entries(series.folder, error);
  if (error) throw InputError("cannot list {}: {}. Give --path a folder", series.folder.string(), error.message());

  std::vector<Match> matches;
  std::vector<regmatch_t> groups(series.sort_group + 1);
  for (const std::filesystem::directory_entry& entry : entries) {
    const std::string name = entry.path().filename().string();
    // macOS leaves a "._" file beside each one that it copies.
    if (name.starts_with("._") || regexec(&expression, name.c_str(), groups.size(), groups.data(), 0) != 0 ||
        entry.is_directory(error))
      continue;
    const regmatch_t& group = groups.back();
    if (group.rm_so < 0 || (series.sort_group > 0 && group.rm_so == group.rm_eo)) {
      throw InputError("--submatch {} captures nothing in {}; count the groups in '{}'", series.sort_group, name,
                       series.pattern);
    }
    const std::string key = name.substr(group.rm_so, group.rm_eo - group.rm_so);
    const double number = series.numeric ? std::strtod(key.c_str(), nullptr) : 0;
    matches.push_back({std::isfinite(number) ? number : 0, series.numeric ? "" : key, name});
  }
  return matches;
}

}  // namespace

std::vector<Path> list_files(const FileSeries& series, Findings& findings) {
  std::vector<Match> matches = find_matches(series);
  if (matches.empty()) {
    throw InputError(
        "no file in {} matches '{}'. The pattern is a regular expression, in which case matters and digits are [0-9]",
        series.folder.string(), series.pattern);
  }
  std::ranges::sort(matches, [](const Match& a, const Match& b) {
    if (a.number != b.number || a.key != b.key) return std::tie(a.number, a.key) < std::tie(b.number, b.key);
    return naturally_before(a.name, b.name);
  });
  const auto disorder = std::ranges::is_sorted_until(matches, naturally_before, &Match::key);
  if (disorder != matches.end()) {
    findings.warn(
        "the files are in alphabetical order, which puts {} before {}; to order them by number, put the digits in "
        "parentheses and pass --nsort --submatch 1",
        (disorder - 1)->name, disorder->name);
  }
  std::vector<Path> files(matches.size());
  std::ranges::transform(matches, files.begin(), [&](const Match& match) { return series.folder / match.name; });
  return files;
}

ImageStack open_images(const std::vector<Path>& files, Findings& findings) {
  std::vector<std::optional<StoredImage>> found(files.size());
  parallel_for(std::ssize(files), [&](int64_t index) { found[index] = inspect_image(files[index]); });
  std::vector<StoredImage> images;
  for (std::optional<StoredImage>& image : found) {
    if (image) images.push_back(std::move(*image));
  }
  if (images.empty()) images.push_back(require_image(files.front()));
  if (images.size() < files.size()) {
    findings.note("Skipped {} matching files that are no images, such as {}", files.size() - images.size(),
                  files[std::ranges::find_if(found, std::logical_not()) - found.begin()].string());
  }
  const Grid& first = images.front().grid;
  const auto stray = std::ranges::find_if(images, [&](const StoredImage& image) {
    const Vec3 respaced = image.grid.spacing - first.spacing, moved = image.grid.origin - first.origin;
    return std::hypot(respaced.x, respaced.y) > 1e-4 * first.spacing.x ||
           std::hypot(moved.x, moved.y) > 0.01 * first.spacing.x;
  });
  if (stray != images.end()) {
    findings.warn("{} has another spacing or origin than {}, whose values are used for all", stray->path.string(),
                  images.front().path.filename().string());
  }
  return ImageStack(std::move(images));
}

std::pair<std::string, double> numbered_name(const Path& file) {
  constexpr const char* digits = "0123456789";
  std::string stem = file.stem();
  stem.resize(stem.find_last_of(digits) + 1);
  const size_t start = stem.find_last_not_of(digits) + 1;
  return {stem.substr(0, start), parse_number(stem.substr(start)).value_or(NAN)};
}

std::optional<std::string> gap_in_numbers(const std::vector<StoredImage>& images) {
  const auto name = [&](size_t index) { return images[index].path.filename().string(); };
  const auto number = [&](size_t index) { return numbered_name(images[index].path).second; };
  std::vector<size_t> skips;
  for (size_t index = 1; index < images.size(); ++index) {
    if (number(index) != number(index - 1) + 1) skips.push_back(index);
  }
  // Names that hold angles or times skip all along.
  if (skips.empty() || skips.size() > images.size() / 4) return std::nullopt;
  return fmt::format("from {} to {}", name(skips.front() - 1), name(skips.front()));
}

}  // namespace twinvox
