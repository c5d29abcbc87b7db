#include "io/scanner/ini_file.h"

#include "core/error.h"
#include "core/text.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {
namespace {

/// A no-break space, in Latin-1 or UTF-8, would hide the key.
std::string ini_key(std::string_view text) {
  return lower_case(trimmed(with_escapes(text, {{'\xA0', " "}, {'\xC2', ""}})));
}

}  // namespace

IniSection::IniSection(Path path, std::string_view name, const char* length)
    : path_(std::move(path)), content_(read_text(path_, mebibyte)) {
  parse(name, true);
  has_decimal_commas_ = text(length).find(',') != std::string::npos;
}

IniSection IniSection::section(std::string_view name) const {
  IniSection other = *this;
  other.parse(name, false);
  return other;
}

void IniSection::parse(std::string_view name, bool takes_top) {
  entries_.clear();
  const std::string heading = fmt::format("[{}]", lower_case(name));
  bool is_in_section = takes_top;
  for (std::string_view line : words(content_, "\r\n")) {
    line = trimmed(line);
    if (line.starts_with('[')) is_in_section = lower_case(line).starts_with(heading);
    const size_t sign = line.find('=');
    if (is_in_section && sign != std::string_view::npos)
      entries_.emplace(ini_key(line.substr(0, sign)), trimmed(line.substr(sign + 1)));
  }
}

bool IniSection::has(const char* key) const { return entries_.contains(lower_case(key)); }

std::string IniSection::text(const char* key) const {
  const auto [first, end] = entries_.equal_range(lower_case(key));
  for (auto entry = first; entry != end; ++entry) {
    if (entry->second == first->second) continue;
    throw InputError("{} gives {} twice, as '{}' and '{}'; remove the wrong line", path_.string(), key,
                     excerpt(first->second), excerpt(entry->second));
  }
  return first == end ? "" : first->second;
}

double IniSection::number(const char* key) const {
  std::string value = text(key);
  if (has_decimal_commas_ && value.find('.') == std::string::npos) std::ranges::replace(value, ',', '.');
  return scanner_number(path_, key, value);
}

double IniSection::positive(const char* key) const {
  if (number(key) <= 0) throw InputError("{}: {} must be above 0; export it again", path_.string(), key);
  return number(key);
}

int64_t IniSection::count(const char* key, int64_t most) const {
  const double value = positive(key);
  if (value != std::floor(value) || value > static_cast<double>(most))
    throw InputError("{}: {} must be a whole number up to {}", path_.string(), key, most);
  return std::llround(value);
}

}  // namespace twinvox
