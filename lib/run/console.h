#pragma once

#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <string>

#include "operation/run_log.h"

namespace twinvox {

/// Lines on standard error, above a progress bar if that is a terminal. Any thread may print.
class Console final : public Display {
 public:
  explicit Console(bool quiet) : quiet_(quiet), has_bar_(!quiet && isatty(STDERR_FILENO) != 0) {}

  ~Console() override {
    if (bar_is_drawn_) std::fputs(erase_line, stderr);
  }

  void note(const std::string& text) override {
    if (!quiet_) print_line(text);
  }

  /// Printed even when quiet.
  void warn(const std::string& text) override { print_line("twinvox: warning: " + text); }

  void show_progress(double fraction) override {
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

 private:
  static constexpr const char* erase_line = "\r\033[K";

  void print_line(const std::string& text) {
    const std::scoped_lock lock(mutex_);
    std::fputs(fmt::format("{}{}\n", bar_is_drawn_ ? erase_line : "", text).c_str(), stderr);
    bar_is_drawn_ = false;
  }

  std::mutex mutex_;
  bool quiet_;
  bool has_bar_;
  bool bar_is_drawn_ = false;
  Stopwatch since_start_, since_drawn_;
};

}  // namespace twinvox
