#pragma once

#include <mutex>
#include <string>

#include "operation/run_log.h"

namespace twinvox {

/// Lines on standard error, above a progress bar if that is a terminal. Any thread may print.
class Console final : public Display {
 public:
  explicit Console(bool quiet);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override;

  void note(const std::string& text) override;
  /// Printed even when quiet.
  void warn(const std::string& text) override;
  void show_progress(double fraction) override;

 private:
  void print_line(const std::string& text);

  std::mutex mutex_;
  bool quiet_;
  bool has_bar_;
  bool bar_is_drawn_ = false;
  Stopwatch since_start_, since_drawn_;
};

}  // namespace twinvox
