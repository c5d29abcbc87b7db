#include "options/option.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"

namespace twinvox::cli {
namespace {

std::int64_t whole_number(const std::string& name, double value) {
  if (value != std::floor(value) || std::abs(value) > 0x1p53) {
    throw InputError("--{} takes whole numbers up to 2^53, not {}", name, value);
  }
  return static_cast<std::int64_t>(value);
}

}  // namespace

double Value::number(Bounds bounds) const {
  const std::optional<double> value = parse_number(text);
  if (!value || !std::isfinite(*value)) {
    throw InputError("--{}: '{}' is not a number; write it like 12 or 0.5", name, excerpt(text));
  }
  if (*value < bounds.low) throw InputError("--{} must be at least {}, not {}", name, bounds.low, text);
  if (*value > bounds.high) throw InputError("--{} must be at most {}, not {}", name, bounds.high, text);
  return *value;
}

std::int64_t Value::integer(Bounds bounds) const { return whole_number(name, number(bounds)); }

std::int64_t Value::bytes() const {
  const std::optional<std::int64_t> size = parse_bytes(text);
  if (!size) throw InputError("--{}: '{}' is not a size; write it like 512M or 2G", name, excerpt(text));
  return *size;
}

std::vector<double> Value::numbers(size_t most, Bounds bounds) const {
  std::vector<double> values;
  const std::string list = text + ",";
  for (size_t at = 0; at < list.size(); at = list.find(',', at) + 1)
    values.push_back(Value{name, list.substr(at, list.find(',', at) - at)}.number(bounds));
  if (values.size() > most) throw InputError("--{} takes at most {} values, not {}", name, most, values.size());
  return values;
}

std::vector<std::int64_t> Value::integers(size_t most, Bounds bounds) const {
  std::vector<std::int64_t> values;
  for (const double value : numbers(most, bounds)) values.push_back(whole_number(name, value));
  return values;
}

size_t Value::choice(std::vector<std::string> names, const char* unimplemented) const {
  if (unimplemented != nullptr) names.emplace_back(unimplemented);
  const auto chosen = std::ranges::find(names, lower_case(text), lower_case);
  if (chosen == names.end()) throw InputError("--{} takes {}, not '{}'", name, fmt::join(names, " or "), excerpt(text));
  if (unimplemented != nullptr && *chosen == unimplemented)
    throw InputError("--{}={} is not implemented; use {}", name, unimplemented, names.front());
  return chosen - names.begin();
}

Option::Option(std::string_view form, std::string_view help_text, Binding bound, unsigned trait_bits)
    : help(help_text),
      default_text(bound.show ? bound.show() : ""),
      letter(form.starts_with("--") ? '\0' : form[1]),
      value_optional(form.ends_with(']') && form.find("[=") != std::string_view::npos),
      binding(std::move(bound)),
      traits(trait_bits) {
  form.remove_prefix(form.find("--") + 2);
  name = form.substr(0, form.find_first_of(" ["));
  form.remove_prefix(name.size());
  value = value_optional ? form.substr(2, form.size() - 3) : trimmed(form);
  if (const size_t at = help.find("{}"); at != std::string::npos) help.replace(at, 2, default_text);
}

OptionGroup& OptionGroup::add(const std::vector<Option>& more) {
  options.insert(options.end(), more.begin(), more.end());
  return *this;
}

std::vector<Option> without(std::vector<Option> options, const std::vector<std::string_view>& names) {
  std::erase_if(options, [&](const Option& option) { return std::ranges::count(names, option.name) > 0; });
  return options;
}

std::vector<Option> options_in(const std::vector<OptionGroup>& groups) {
  OptionGroup all;
  for (const OptionGroup& group : groups) all.add(group.options);
  return all.options;
}

std::string number_text(double number) {
  std::string digits = fmt::format("{}", number);
  const size_t exponent = digits.find("e-0");
  return exponent == std::string::npos ? digits : digits.erase(exponent + 2, 1);
}

Binding refused(const std::string& message) {
  return {.set = [message](const Value& value) { throw InputError("--{} {}", value.name, message); }};
}

Binding only_if(std::function<bool()> is_relevant, Binding binding) {
  binding.is_relevant = std::move(is_relevant);
  return binding;
}

}  // namespace twinvox::cli
