#pragma once

#include <map>

#include "io/file/file.h"

namespace twinvox {

/// One section of a scanner's INI file. Keys match in any letter case.
class IniSection {
 public:
  /// Keys before any section count as its own. A decimal comma is accepted in all numbers if a length has one, which
  /// `length` names, since no such value groups thousands.
  IniSection(Path path, std::string_view name, const char* length);
  /// Another section of the same file.
  IniSection section(std::string_view name) const;

  const Path& path() const { return path_; }
  bool has(const char* key) const;
  /// Empty if the key is missing.
  std::string text(const char* key) const;
  double number(const char* key) const;
  double number_or(const char* key, double fallback = 0) const { return text(key).empty() ? fallback : number(key); }
  double positive(const char* key) const;
  std::int64_t count(const char* key, std::int64_t most) const;

 private:
  void parse(std::string_view name, bool takes_top);

  Path path_;
  std::string content_;
  std::multimap<std::string, std::string> entries_;
  bool has_decimal_commas_ = false;
};

}  // namespace twinvox
