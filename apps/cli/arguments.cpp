#include "apps/cli/arguments.h"

#include <fmt/format.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <regex>

#include "core/error.h"
#include "core/text.h"
#include "io/file/file.h"

namespace twinvox {
namespace {

// getopt_long returns this plus an option's place in the table; it lies above every letter.
constexpr int first_code = 256;

double bounded_number(const std::string& name, std::string_view text, Bounds bounds) {
  const std::optional<double> value = parse_number(text);
  if (!value || !std::isfinite(*value)) {
    throw InputError("--{}: '{}' is not a number; write it like 12 or 0.5", name, excerpt(text));
  }
  if (*value < bounds.low) throw InputError("--{} must be at least {}, not {}", name, bounds.low, text);
  if (*value > bounds.high) throw InputError("--{} must be at most {}, not {}", name, bounds.high, text);
  return *value;
}

std::int64_t whole_number(const std::string& name, double value) {
  if (value != std::floor(value) || std::abs(value) > 0x1p53) {
    throw InputError("--{} takes whole numbers up to 2^53, not {}", name, value);
  }
  return static_cast<std::int64_t>(value);
}

[[noreturn]] void reject_unknown(const std::vector<Option>& options, const std::string& word) {
  const std::string typed = word.substr(0, word.find('='));
  std::vector<std::string> matches;
  for (const Option& option : options) {
    if (("--" + option.name).starts_with(typed)) matches.push_back("--" + option.name);
  }
  if (matches.size() > 1) throw InputError("{} could mean {}; spell it out", typed, fmt::join(matches, " or "));
  throw InputError("unknown option {}; --help lists the options", excerpt(typed));
}

/// Options that start like an older one, which keeps the abbreviations that scripts may hold.
bool yields_abbreviations(std::string_view name) {
  constexpr std::array newer{"arc",  "bad-pixels", "dark",     "field-change",      "field-in",         "field-only",
                             "html", "oversample", "overhang", "participant-label", "patient-position", "sid",
                             "tv"};
  return std::ranges::count(newer, name) > 0;
}

/// The starts of names that only such an option makes ambiguous, each with the place of the option that it means.
std::map<std::string, size_t> kept_abbreviations(const std::vector<Option>& options) {
  std::map<std::string, size_t> kept;
  for (const Option& newer : options) {
    for (size_t length = 1; yields_abbreviations(newer.name) && length < newer.name.size(); ++length) {
      const std::string start = newer.name.substr(0, length);
      const auto is_meant = [&](const Option& option) {
        return option.name.starts_with(start) && !yields_abbreviations(option.name);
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

Arguments::Arguments(const std::vector<OptionGroup>& groups, const std::vector<std::string>& words) {
  for (const OptionGroup& group : groups) options_.insert(options_.end(), group.options.begin(), group.options.end());
  read_words(words);
  if (has("config")) read_config(text("config"));
}

void Arguments::record(std::map<std::string, std::string>& values, const Option& option, const std::string& value) {
  const auto [earlier, is_new] = values.emplace(option.name, value);
  if (is_new) return;
  if (option.repeats) {
    earlier->second += "," + value;
    if (option.value != "FILE,...") {
      warnings_.push_back(fmt::format("--{} is given more than once, which lengthens its list to '{}'", option.name,
                                      excerpt(earlier->second)));
    }
  } else if (earlier->second != value) {
    warnings_.push_back(fmt::format("--{} is given more than once; using '{}'", option.name, value));
    earlier->second = value;
  }
}

void Arguments::read_words(const std::vector<std::string>& words) {
  std::string letters = "-:";  // Return operands in place, and ':' for a missing value.
  std::vector<option> table;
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
      const bool skips = code < first_code && option_for(code).letter_takes_equals && value.starts_with('=');
      record(values_, option_for(code), value.substr(skips ? 1 : 0));
      const std::string_view word = argv[optind - (optarg == argv[optind - 1] ? 2 : 1)];
      typed_[option_for(code).name] = code < first_code ? option_for(code).name : word.substr(2, word.find('=') - 2);
    }
  }
  operands_.insert(operands_.end(), copies.begin() + optind, copies.end());
}

void Arguments::read_config(const std::string& path) {
  const auto read = std::ranges::find(options_, "config", &Option::name)->read;
  const std::string content = read == nullptr ? read_text(path, mebibyte) : read(path);
  const std::regex whole_pair("-?[0-9]+,[0-9]+");
  std::map<std::string, std::string> configured;
  for (std::string_view line : words(content, "\r\n")) {
    line = trimmed(line);
    if (line.starts_with("--")) line.remove_prefix(2);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t name_end = std::min(line.find_first_of(" \t="), line.size());
    const auto known = std::ranges::find(options_, lower_case(line.substr(0, name_end)),
                                         [](const Option& option) { return lower_case(option.name); });
    if (known == options_.end() || known->name == "config") {
      throw InputError("{}: '{}' sets no option; write one 'name = value' per line", path, excerpt(line));
    }
    std::string_view value = trimmed(line.substr(name_end));
    if (value.starts_with('=')) value = trimmed(value.substr(1));
    const std::string text = unquoted(value, known->repeats);
    if (known->value.empty() && !text.empty()) {
      throw InputError("{}: '{}' is a switch; write its name alone, or leave the line out", path, known->name);
    }
    if (known->takes_fractions && !has(known->name) && std::regex_match(text.substr(0, 64), whole_pair)) {
      warnings_.push_back(fmt::format("{}: '{} = {}' is read as a list of two values; for a fraction, write a point",
                                      path, known->name, text));
    }
    record(configured, *known, text);
  }
  values_.merge(configured);
}

void Arguments::check_required() const {
  for (const Option& option : options_) {
    if (option.required && text(option.name).empty()) {
      throw InputError("--{} {} is required; --help shows an example", option.name, option.value);
    }
  }
}

std::string Arguments::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? values_.at(name) : fallback;
}

std::string Arguments::choice(const std::string& name, const std::vector<std::string>& choices) const {
  const auto chosen = std::ranges::find(choices, lower_case(text(name, choices.front())), lower_case);
  if (chosen == choices.end()) {
    throw InputError("--{} takes {}, not '{}'", name, fmt::join(choices, " or "), excerpt(text(name)));
  }
  return *chosen;
}

std::optional<double> Arguments::number(const std::string& name, Bounds bounds) const {
  if (!has(name)) return std::nullopt;
  return bounded_number(name, text(name), bounds);
}

std::optional<std::int64_t> Arguments::integer(const std::string& name, Bounds bounds) const {
  if (!has(name)) return std::nullopt;
  return whole_number(name, bounded_number(name, text(name), bounds));
}

std::optional<std::int64_t> Arguments::bytes(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  const std::optional<std::int64_t> size = parse_bytes(text(name));
  if (!size) throw InputError("--{}: '{}' is not a size; write it like 512M or 2G", name, excerpt(text(name)));
  return size;
}

std::vector<double> Arguments::numbers(const std::string& name, size_t most, Bounds bounds) const {
  std::vector<double> values;
  if (!has(name)) return values;
  const std::string list = text(name) + ",";
  for (size_t at = 0; at < list.size(); at = list.find(',', at) + 1) {
    values.push_back(bounded_number(name, std::string_view(list).substr(at, list.find(',', at) - at), bounds));
  }
  if (values.size() > most) throw InputError("--{} takes at most {} values, not {}", name, most, values.size());
  return values;
}

std::vector<std::int64_t> Arguments::integers(const std::string& name, size_t most, Bounds bounds) const {
  std::vector<std::int64_t> values;
  for (const double value : numbers(name, most, bounds)) values.push_back(whole_number(name, value));
  return values;
}

std::map<std::string, std::string> Arguments::settings() const {
  std::map<std::string, std::string> affecting;
  for (const Option& option : options_) {
    if (option.affects_result && has(option.name)) affecting[option.name] = text(option.name);
  }
  return affecting;
}

}  // namespace twinvox
