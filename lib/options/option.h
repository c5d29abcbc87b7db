#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

// An option is declared once, as a row of its form, its help, the member that it sets, and any traits:
//
//   {"-n, --niterations N", "Iterations (default {})", integer(request.iterations, {1, 100'000})}
//   {"-i, --input FILE", "The volume", input(request.volume), required}
//
// Its default is the value that the member starts with, which help shows in place of "{}".

namespace twinvox::cli {

/// The closed interval that a number must lie in.
struct Bounds {
  double low = -std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::max();
};

/// What was given for an option. Each way to read it throws an InputError that names the option.
struct Value {
  std::string name, text;

  double number(Bounds bounds = {}) const;
  std::int64_t integer(Bounds bounds = {}) const;
  std::int64_t bytes() const;
  /// A comma-separated list of up to `most` values.
  std::vector<double> numbers(size_t most, Bounds bounds = {}) const;
  std::vector<std::int64_t> integers(size_t most, Bounds bounds = {}) const;
  /// Its place among the names, in any letter case. `unimplemented` is a name that only a peer's program takes.
  size_t choice(std::vector<std::string> names, const char* unimplemented = nullptr) const;
};

/// What an option's value names. From these a batch orders its jobs, and an abbreviation is kept from costing a file.
enum class FileRole {
  none,
  input,
  input_list,  ///< Separated by commas.
  output,
  output_image,  ///< It may lack its extension.
  output_base,   ///< What the names of several outputs start with.
};

/// How an option reaches its member. An option that is only accepted has an empty one.
struct Binding {
  const void* member = nullptr;
  std::function<void(const Value&)> set;
  std::function<std::string()> show;  ///< The member's present value, as a user would write it.
  std::function<bool()> is_relevant;  ///< See only_if().

  FileRole role = FileRole::none;
  std::vector<std::string> keywords;  ///< Values that name no file.
  const void* pattern = nullptr;      ///< For a folder: the member whose option selects the files in it.
  /// May refuse the two values of an option that is given twice, of which the last would win.
  void (*check_repeat)(const std::string& earlier, const std::string& later) = nullptr;
  /// For an option that names more options: their text.
  std::string (*read_config)(const std::string& name) = nullptr;
};

enum Trait : unsigned {
  required = 1,
  not_empty = 2,             ///< Refuses an empty name for its file.
  repeats = 4,               ///< Repeating it lengthens a list; otherwise the last value wins.
  takes_fractions = 8,       ///< In a list of these, a decimal comma would pass for a separator.
  gives_way = 16,            ///< It is ignored beside another option of the same member.
  letter_takes_equals = 32,  ///< -x=value means -x value, as in FSL.
  keeps_checkpoint = 64,     ///< Changing it does not invalidate a checkpoint.
  before_job = 128,          ///< It says how to run the job, and is read before that is made.
  added_later = 256,         ///< It is newer than the first release, and leaves other options their abbreviations.
};

struct Option {
  /// `form` is like "--switch", "--name VALUE", "-n, --name VALUE" or, if the value may be left out, "--name[=VALUE]".
  Option(std::string_view form, std::string_view help, Binding binding = {}, unsigned traits = 0);

  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool is_output() const { return binding.role >= FileRole::output; }
  /// The help, and whether it is required.
  std::string meaning() const { return help + (has(required) ? " (required)" : ""); }

  std::string name;
  std::string value;  ///< What help shows for the value. Empty makes the option a switch.
  std::string help;
  std::string default_text;
  char letter = 0;
  bool value_optional = false;
  Binding binding;
  unsigned traits;
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;

  OptionGroup& add(const std::vector<Option>& more);
};

/// All but those of these names.
std::vector<Option> without(std::vector<Option> options, const std::vector<std::string_view>& names);
std::vector<Option> options_in(const std::vector<OptionGroup>& groups);

/// Like 0.5, 32000 or 5e-7.
std::string number_text(double number);

/// Empty for an optional, and for any other type that help has no way to show.
template <typename Member>
std::string shown(const Member& member) {
  if constexpr (std::is_arithmetic_v<Member>) {
    return number_text(member);
  } else if constexpr (std::is_convertible_v<Member, std::string>) {
    return member;
  } else if constexpr (std::is_same_v<Member, std::vector<double>> || std::is_same_v<Member, std::vector<int64_t>>) {
    return fmt::format("{}", fmt::join(member, ","));
  } else {
    return {};
  }
}

/// Sets the member to what `parse` makes of a Value. The bindings that follow are its usual cases, and their members
/// may be optionals.
template <typename Member, typename Parse>
Binding parsed(Member& member, Parse parse, FileRole role = FileRole::none) {
  return {.member = &member,
          .set = [&member, parse](const Value& value) { member = parse(value); },
          .show = [&member] { return shown(member); },
          .role = role};
}

Binding number(auto& member, Bounds bounds = {}) {
  return parsed(member, [bounds](const Value& value) { return value.number(bounds); });
}
Binding integer(auto& member, Bounds bounds = {}) {
  return parsed(member, [bounds](const Value& value) { return value.integer(bounds); });
}
Binding text(auto& member, FileRole role = FileRole::none) {
  return parsed(member, [](const Value& value) { return value.text; }, role);
}
Binding input(auto& member) { return text(member, FileRole::input); }
Binding output(auto& member) { return text(member, FileRole::output); }

inline Binding numbers(std::vector<double>& member, size_t most, Bounds bounds = {}) {
  return parsed(member, [=](const Value& value) { return value.numbers(most, bounds); });
}
inline Binding integers(std::vector<std::int64_t>& member, size_t most, Bounds bounds = {}) {
  return parsed(member, [=](const Value& value) { return value.integers(most, bounds); });
}

/// For switches.
inline Binding turns_on(bool& member) {
  return parsed(member, [](const Value&) { return true; });
}
inline Binding turns_off(bool& member) {
  return parsed(member, [](const Value&) { return false; });
}

template <typename Member>
struct Choice {
  const char* name;
  Member value;
};

template <typename Member>
Binding choice(Member& member, const std::vector<Choice<Member>>& choices, const char* unimplemented = nullptr) {
  std::vector<std::string> names(choices.size());
  for (size_t at = 0; at < names.size(); ++at) names[at] = choices[at].name;
  return {.member = static_cast<const void*>(&member),
          .set = [=, &member](const Value& value) { member = choices[value.choice(names, unimplemented)].value; },
          .show = [choices, &member]() -> std::string {
            for (const Choice<Member>& known : choices) {
              if (known.value == member) return known.name;
            }
            return {};
          }};
}

/// Refuses the option, with a message that follows its name.
Binding refused(const std::string& message);

/// The value is not even checked unless `is_relevant`, which is asked once the options without a condition are read.
Binding only_if(std::function<bool()> is_relevant, Binding binding);

}  // namespace twinvox::cli
