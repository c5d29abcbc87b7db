#include "run/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace twinvox {
namespace {

constexpr const char* erase_line = "\r\033[K";

}  // namespace

Console::Console(bool quiet) : quiet_(quiet), has_bar_(!quiet && isatty(STDERR_FILENO) != 0) {}

Console::~Console() {
  if (bar_is_drawn_) std::fputs(erase_line, stderr);
}

void Console::note(const std::string& text) {
  if (!quiet_) print_line(text);
}

void Console::warn(const std::string& text) { print_line("twinvox: warning: " + text); }

void Console::print_line(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  std::fputs(fmt::format("{}{}\n", bar_is_drawn_ ? erase_line : "", text).c_str(), stderr);
  bar_is_drawn_ = false;
}

void Console::show_progress(double fraction) {
  const std::scoped_lock lock(mutex_);
  if (!has_bar_ || (bar_is_drawn_ && since_drawn_.seconds() < 0.1)) return;
  constexpr int width = 40;
  fraction = std::clamp(fraction, 0.0, 1.0);
  const std::string bar(static_cast<size_t>(fraction * width), '#');
  std::fputs(
      fmt::format("{}[{:.<{}}] {:3.0f}%  {:.1f} s", erase_line, bar, width, 100 * fraction, since_start_.seconds())
          .c_str(),
      stderr);
  bar_is_drawn_ = true;
  since_drawn_ = {};
}

}  // namespace twinvox
