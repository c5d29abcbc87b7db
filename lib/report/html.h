#pragma once

#include <fmt/core.h>

#include <string>
#include <type_traits>

namespace twinvox::report {

/// Markup. Plain strings get into it only through html(), which keeps them text.
struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

/// Safe between tags and in quoted attributes.
std::string escaped(std::string_view text);

template <typename Value>
auto for_markup(const Value& value) {
  if constexpr (std::is_same_v<Value, Html>) {
    return std::string_view(value.markup);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return value;
  } else {
    return escaped(value);
  }
}

/// As fmt::format, but every string among the values is escaped.
template <typename... Values>
Html html(const char* form, const Values&... values) {
  return {fmt::format(fmt::runtime(form), for_markup(values)...)};
}

/// To about three digits, and whole numbers in full.
std::string rounded(double value);

}  // namespace twinvox::report
