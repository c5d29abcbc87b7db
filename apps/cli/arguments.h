#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace twinvox {

struct Option {
  std::string name;
  std::string value;  ///< What help shows for the value. Empty makes the option a switch.
  std::string help;
  char letter = 0;
  bool required = false;
  bool repeats = false;              ///< Repeating it lengthens a list; otherwise the last value wins.
  bool value_optional = false;       ///< It may stand bare, or as --name=value.
  bool affects_result = true;        ///< If so, changing it invalidates a checkpoint.
  bool letter_takes_equals = false;  ///< -x=value means -x value, as in FSL.
  bool takes_fractions = false;      ///< In a list of these, a decimal comma would pass for a separator.
  /// For `config`: the text that its value names. By default that is a file's.
  std::string (*read)(const std::string& name) = nullptr;
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

/// The closed interval that a number must lie in.
struct Bounds {
  double low = -std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::max();
};

/// A command line, parsed as getopt_long does. Every accessor throws an InputError that names a bad option.
class Arguments {
 public:
  /// Also reads the file that a `config` option names: lines of `name = value`, which the command line overrides.
  Arguments(const std::vector<OptionGroup>& groups, const std::vector<std::string>& words);

  void check_required() const;

  bool has(const std::string& name) const { return values_.contains(name); }
  /// Whether it is on the command line, and not only in a config file.
  bool was_typed(const std::string& name) const { return typed_.contains(name); }
  /// The long name as it was typed, which may be cut short; the whole name for a letter or a line of a config file.
  std::string spelling(const std::string& name) const { return was_typed(name) ? typed_.at(name) : name; }
  std::string text(const std::string& name, const std::string& fallback = "") const;
  /// One of `choices`, in any letter case; the first is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  std::optional<double> number(const std::string& name, Bounds bounds = {}) const;
  std::optional<std::int64_t> integer(const std::string& name, Bounds bounds = {}) const;
  std::optional<std::int64_t> bytes(const std::string& name) const;
  /// A comma-separated list of up to `most` values; empty if the option is absent.
  std::vector<double> numbers(const std::string& name, size_t most, Bounds bounds = {}) const;
  std::vector<std::int64_t> integers(const std::string& name, size_t most, Bounds bounds = {}) const;

  /// The words that belong to no option, and all that follow "--".
  const std::vector<std::string>& operands() const { return operands_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  /// The options that affect the result, by name.
  std::map<std::string, std::string> settings() const;

 private:
  void read_words(const std::vector<std::string>& words);
  void read_config(const std::string& path);
  void record(std::map<std::string, std::string>& values, const Option& option, const std::string& value);

  std::vector<Option> options_;
  std::map<std::string, std::string> values_, typed_;
  std::vector<std::string> operands_;
  std::vector<std::string> warnings_;
};

}  // namespace twinvox
