#include "options/arguments.h"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <regex>

#include "core/error.h"
#include "core/text.h"

namespace twinvox::cli {
namespace {

// getopt_long returns this plus an option's place in the table; it lies above every letter.
constexpr int first_code = 256;

[[noreturn]] void reject_unknown(const std::vector<Option>& options, const std::string& word) {
  const std::string typed = word.substr(0, word.find('='));
  std::vector<std::string> matches;
  for (const Option& option : options) {
    if (("--" + option.name).starts_with(typed)) matches.push_back("--" + option.name);
  }
  if (matches.size() > 1) throw InputError("{} could mean {}; spell it out", typed, fmt::join(matches, " or "));
  throw InputError("unknown option {}; --help lists the options", excerpt(typed));
}

/// Of two options that start alike, the older keeps the abbreviations that scripts may hold.
int generation_of(const Option& option) {
  constexpr std::array second{"arc",  "bad-pixels", "dark",     "field-change",      "field-in",         "field-only",
                              "html", "oversample", "overhang", "participant-label", "patient-position", "sid",
                              "tv"};
  return option.has(added_later) ? 2 : static_cast<int>(std::ranges::count(second, option.name));
}

/// The starts of names that only a newer option makes ambiguous, each with the place of the option that it means.
std::map<std::string, size_t> kept_abbreviations(const std::vector<Option>& options) {
  std::map<std::string, size_t> kept;
  for (const Option& newer : options) {
    for (size_t length = 1; generation_of(newer) > 0 && length < newer.name.size(); ++length) {
      const std::string start = newer.name.substr(0, length);
      const auto is_meant = [&](const Option& option) {
        return option.name.starts_with(start) && generation_of(option) < generation_of(newer);
      };
      if (std::ranges::count_if(options, is_meant) == 1)
        kept[start] = std::ranges::find_if(options, is_meant) - options.begin();
    }
  }
  return kept;
}

/// A value of a config file, without its quotes and its comment. Each item of a list may have quotes of its own.
std::string unquoted(std::string_view value, bool is_list) {
  for (std::string text;; text += ',') {
    const bool is_quoted = value.starts_with('"') || value.starts_with('\'');
    const size_t end =
        std::min(is_quoted ? value.find(value[0], 1) : value.find_first_of(is_list ? ",#" : "#"), value.size());
    text += is_quoted ? value.substr(1, end - 1) : trimmed(value.substr(0, end));
    value = trimmed(value.substr(std::min(end + (is_quoted ? 1 : 0), value.size())));
    if (!is_list || value.empty() || value.starts_with('#')) return text;
    value = trimmed(value.substr(value.starts_with(',') ? 1 : 0));
  }
}

}  // namespace

Arguments::Arguments(const std::vector<OptionGroup>& groups, const std::vector<std::string>& words)
    : options_(options_in(groups)) {
  read_words(words);
  read_named_config();
}

Arguments::Arguments(std::vector<Option> options, const std::map<std::string, std::string>& values)
    : options_(std::move(options)), values_(values) {
  for (const auto& [name, value] : values) {
    const auto known = std::ranges::find(options_, name, &Option::name);
    if (known == options_.end()) throw InputError("there is no option --{} here; check its name", excerpt(name));
    if (known->value.empty() && !value.empty()) throw InputError("--{} is a switch and takes no value", name);
    if (!known->value.empty() && !known->value_optional && value.empty()) throw InputError("--{} needs a value", name);
    typed_[name] = name;
  }
  read_named_config();
}

void Arguments::read_named_config() {
  for (const Option& option : options_) {
    if (option.binding.read_config != nullptr && is_given(option)) read_config(text(option));
  }
}

void Arguments::record(std::map<std::string, std::string>& values, const Option& option, const std::string& value) {
  const auto [earlier, is_new] = values.emplace(option.name, value);
  if (is_new) return;
  if (option.has(repeats)) {
    earlier->second += "," + value;
    if (option.binding.role != FileRole::input_list) {
      warnings_.push_back(fmt::format("--{} is given more than once, which lengthens its list to '{}'", option.name,
                                      excerpt(earlier->second)));
    }
  } else if (earlier->second != value) {
    if (option.binding.check_repeat != nullptr) option.binding.check_repeat(earlier->second, value);
    warnings_.push_back(fmt::format("--{} is given more than once; using '{}'", option.name, value));
    earlier->second = value;
  }
}

void Arguments::read_words(const std::vector<std::string>& words) {
  std::string letters = "-:";  // Return operands in place, and ':' for a missing value.
  std::vector<::option> table;
  for (const Option& known : options_) {
    const int takes = known.value.empty() ? no_argument : known.value_optional ? optional_argument : required_argument;
    table.push_back({known.name.c_str(), takes, nullptr, first_code + static_cast<int>(table.size())});
    if (known.letter != 0) letters += known.letter + std::string(takes, ':');
  }
  const std::map<std::string, size_t> abbreviations = kept_abbreviations(options_);
  for (const auto& [start, place] : abbreviations)
    table.push_back({start.c_str(), table[place].has_arg, nullptr, table[place].val});
  table.push_back({});

  std::vector<std::string> copies{"twinvox"};
  copies.insert(copies.end(), words.begin(), words.end());
  std::vector<char*> argv(copies.size() + 1);
  std::ranges::transform(copies, argv.begin(), [](std::string& word) { return word.data(); });
  const auto option_for = [&](int code) -> const Option& {
    return code >= first_code ? options_[code - first_code] : *std::ranges::find(options_, code, &Option::letter);
  };

  optind = 0;
  const auto argc = static_cast<int>(copies.size());
  for (int code = 0; (code = getopt_long(argc, argv.data(), letters.c_str(), table.data(), nullptr)) != -1;) {
    if (code == 1) {
      operands_.emplace_back(optarg);
    } else if (code == ':') {
      throw InputError("--{0} needs a value, as in --{0}={1}", option_for(optopt).name, option_for(optopt).value);
    } else if (code == '?' && optopt >= first_code) {
      throw InputError("--{} is a switch and takes no value", option_for(optopt).name);
    } else if (code == '?') {
      reject_unknown(options_, optopt == 0 ? argv[optind - 1] : std::string{'-', static_cast<char>(optopt)});
    } else {
      const std::string value = optarg == nullptr ? "" : optarg;
      const bool skips = code < first_code && option_for(code).has(letter_takes_equals) && value.starts_with('=');
      record(values_, option_for(code), value.substr(skips ? 1 : 0));
      const std::string_view word = argv[optind - (optarg == argv[optind - 1] ? 2 : 1)];
      typed_[option_for(code).name] = code < first_code ? option_for(code).name : word.substr(2, word.find('=') - 2);
    }
  }
  operands_.insert(operands_.end(), copies.begin() + optind, copies.end());
}

void Arguments::read_config(const std::string& name) {
  const auto names_config = [](const Option& option) { return option.binding.read_config != nullptr; };
  config_ = name;
  const std::string content = std::ranges::find_if(options_, names_config)->binding.read_config(name);
  const std::regex whole_pair("-?[0-9]+,[0-9]+");
  std::map<std::string, std::string> configured;
  for (std::string_view line : words(content, "\r\n")) {
    line = trimmed(line);
    if (line.starts_with("--")) line.remove_prefix(2);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t name_end = std::min(line.find_first_of(" \t="), line.size());
    const auto known = std::ranges::find(options_, lower_case(line.substr(0, name_end)),
                                         [](const Option& option) { return lower_case(option.name); });
    if (known == options_.end() || names_config(*known)) {
      throw InputError("{}: '{}' sets no option; write one 'name = value' per line", name, excerpt(line));
    }
    std::string_view value = trimmed(line.substr(name_end));
    if (value.starts_with('=')) value = trimmed(value.substr(1));
    const std::string text = unquoted(value, known->has(repeats));
    if (known->value.empty() && !text.empty()) {
      throw InputError("{}: '{}' is a switch; write its name alone, or leave the line out", name, known->name);
    }
    if (known->has(takes_fractions) && !is_given(*known) && std::regex_match(text.substr(0, 64), whole_pair)) {
      warnings_.push_back(fmt::format("{}: '{} = {}' is read as a list of two values; for a fraction, write a point",
                                      name, known->name, text));
    }
    record(configured, *known, text);
  }
  values_.merge(configured);
}

void Arguments::assume(const Option& option) {
  values_.emplace(option.name, option.value.empty() ? "" : option.binding.show());
}

void Arguments::check_required() const {
  for (const Option& option : options_) {
    if (option.has(required) && text(option).empty())
      throw InputError("--{} {} is required; --help shows an example", option.name, option.value);
  }
}

void Arguments::apply(unsigned traits) const {
  for (const bool conditional : {false, true}) {
    for (const Option& option : options_) {
      const Binding& binding = option.binding;
      if (!is_given(option) || (option.traits & traits) != traits) continue;
      if (!binding.set || static_cast<bool>(binding.is_relevant) != conditional) continue;
      if ((conditional && !binding.is_relevant()) || (option.has(gives_way) && count(binding.member) > 1)) continue;
      if (option.has(not_empty) && text(option).empty())
        throw InputError("--{} is empty; name a file, or leave it out", option.name);
      binding.set({option.name, text(option)});
    }
  }
}

std::string Arguments::spelling(const Option& option) const {
  return typed_.contains(option.name) ? typed_.at(option.name) : option.name;
}

size_t Arguments::count(const void* member) const {
  return std::ranges::count_if(options_, [&](const Option& option) {
    return member != nullptr && option.binding.member == member && is_given(option);
  });
}

const Option& Arguments::option(const void* member) const {
  const auto found = std::ranges::find(options_, member, [](const Option& known) { return known.binding.member; });
  if (found == options_.end()) throw std::logic_error("no option sets that member");
  return *found;
}

void Arguments::refuse(const std::vector<const void*>& members, const char* message) const {
  for (const void* member : members) {
    if (is_given(option(member))) throw InputError("{}", fmt::format(fmt::runtime(message), option(member).name));
  }
}

void Arguments::refuse_both(const void* first, const void* second) const {
  if (has(first) && has(second))
    throw InputError("give --{} or --{}, not both", option(first).name, option(second).name);
}

void Arguments::refuse_without(const void* member, const void* needed) const {
  if (has(member) && !has(needed)) throw InputError("--{} needs --{}", option(member).name, option(needed).name);
}

std::map<std::string, std::string> Arguments::settings() const {
  std::map<std::string, std::string> affecting;
  for (const Option& option : options_) {
    if (!option.has(keeps_checkpoint) && is_given(option)) affecting[option.name] = text(option);
  }
  return affecting;
}

}  // namespace twinvox::cli
