#pragma once

#include <fmt/format.h>

#include <string>
#include <type_traits>
#include <vector>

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

enum class Tone { plain, good, doubtful, bad };

/// A headline figure.
struct Tile {
  std::string label, value, remark;
  Tone tone = Tone::plain;
};

/// One HTML file that loads nothing and runs nothing. Parts appear in the order in which they are added.
class Page {
 public:
  Page(std::string kind, std::string title) : kind_(std::move(kind)), title_(std::move(title)) {}

  void tiles(const std::vector<Tile>& tiles);
  void section(const std::string& heading, const std::string& explanation = "");
  void add(const Html& part) { body_ += part; }
  /// Side by side, where the window is wide enough.
  void columns(const std::vector<Html>& parts);

  std::string text() const;

 private:
  std::string kind_, title_;
  Html tiles_, body_;
};

/// The places in a page's text that are filled once its run is over.
enum class Slot { warnings, run };
void fill_slot(std::string& page, Slot slot, const Html& content);

Html card(const std::string& title, const Html& content, const std::string& caption = "");
Html notice(const std::string& text, Tone tone);
Html badge(const std::string& text, Tone tone);
Html bullets(const std::vector<std::string>& lines);

Html cell(const Html& content);
Html cell(const std::string& text);
Html number_cell(double value, Tone tone = Tone::plain);
/// Each row is a run of cells. The headings from `first_number` on are aligned like numbers.
Html table(const std::vector<std::string>& headings, const std::vector<Html>& rows, size_t first_number = SIZE_MAX);

}  // namespace twinvox::report
