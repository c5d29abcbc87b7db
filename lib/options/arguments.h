#pragma once

#include <map>

#include "options/option.h"

namespace twinvox::cli {

/// A command line, parsed as getopt_long does. Rules between options know each by the address of the member that its
/// row sets, as in `arguments.has(&request.mask)`.
class Arguments {
 public:
  /// Also reads the config file that an option names. It sets no member yet, so that --help works beside a bad value.
  Arguments(const std::vector<OptionGroup>& groups, const std::vector<std::string>& words);

  /// For the library, whose callers give each value under an option's whole name. A switch has an empty one.
  Arguments(std::vector<Option> options, const std::map<std::string, std::string>& values);

  /// Adds lines of `name = value`, which the command line overrides.
  void read_config(const std::string& name);
  /// Counts an option as given, with the value that the program has put in its member.
  void assume(const Option& option);

  void check_required() const;
  /// Sets the member of each given option that has all of these traits. Throws an InputError for a bad value.
  void apply(unsigned traits = 0) const;

  bool is_given(const Option& option) const { return values_.contains(option.name); }
  /// Empty if it is not given.
  std::string text(const Option& option) const { return is_given(option) ? values_.at(option.name) : ""; }
  /// The long name as it was typed, which may be cut short; the whole name for a letter or a line of a config file.
  std::string spelling(const Option& option) const;

  /// How many of the options that set this member are given.
  size_t count(const void* member) const;
  bool has(const void* member) const { return count(member) > 0; }
  /// The first option that sets the member. There must be one.
  const Option& option(const void* member) const;
  /// Whether that is on the command line, and not only in a config file.
  bool was_typed(const void* member) const { return typed_.contains(option(member).name); }
  Value value(const void* member) const { return {option(member).name, text(option(member))}; }

  /// Throws an InputError if any of these is given, with its name for the "{}" of the message.
  void refuse(const std::vector<const void*>& members, const char* message) const;
  void refuse_both(const void* first, const void* second) const;
  void refuse_without(const void* member, const void* needed) const;

  const std::vector<Option>& options() const { return options_; }
  /// The words that belong to no option, and all that follow "--".
  const std::vector<std::string>& operands() const { return operands_; }
  /// The name of the config file that was read, or empty.
  const std::string& config() const { return config_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  /// The options that affect the result, by name.
  std::map<std::string, std::string> settings() const;

 private:
  void read_named_config();
  void read_words(const std::vector<std::string>& words);
  void record(std::map<std::string, std::string>& values, const Option& option, const std::string& value);

  std::vector<Option> options_;
  std::map<std::string, std::string> values_, typed_;
  std::vector<std::string> operands_, warnings_;
  std::string config_;
};

}  // namespace twinvox::cli
