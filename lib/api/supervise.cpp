#include <dlfcn.h>

#include "api/call.h"
#include "core/thread_team.h"
#include "operation/host.h"

namespace twinvox::v1 {
namespace {

/// Set while the library is loaded, since its name may be relative to a folder that the caller later leaves.
[[maybe_unused]] const bool has_module_folder = [] {
  Dl_info library{};
  dladdr(&has_module_folder, &library);
  std::error_code ignored;
  module_folder() = std::filesystem::canonical(library.dli_fname, ignored).parent_path() / "twinvox";
  return true;
}();

/// Keeps what the program would print.
class KeptDisplay final : public Display {
 public:
  explicit KeptDisplay(const ThreadTeam& team) : team_(team) {}

  void note(const std::string& text) override { notes.push_back(text); }
  void warn(const std::string& text) override { warnings.push_back(text); }
  // Work on a GPU may go on for long without a parallel loop.
  void show_progress(double fraction) override {
    team_.throw_if_stopped();
    progress = std::min(fraction, 1.0);
  }

  std::vector<std::string> notes, warnings;
  std::atomic<double> progress = 0;

 private:
  const ThreadTeam& team_;
};

Report report_from(const RunRecord& record, const KeptDisplay& display) {
  const Place& last = record.pieces.back().place;
  const bool is_cpu = last.backend == "cpu";
  static const std::string processor = processor_name();
  Hidden::ValuesOf<Report> report{.backend = is_cpu ? Backend::cpu : Backend::cuda,
                                  .device = is_cpu ? processor : last.device,
                                  .warnings = record.findings.warnings,
                                  .notes = display.notes};
  for (const twinvox::Fallback& fallback : record.fallbacks) {
    report.fallbacks.push_back({name_of(fallback.fault.kind), name_of(fallback.reaction), describe(fallback.fault)});
    const auto tells_of_it = [&](const std::string& line) { return line.ends_with(fallback.description()); };
    if (const auto line = std::ranges::find_if(display.warnings, tells_of_it); line != display.warnings.end())
      report.fallback_warnings.push_back(*line + lasting_harm_of(fallback.fault));
  }
  for (const auto& [name, detail] : record.findings.details) {
    const auto add = [&, &key = name](const auto& value) {
      if constexpr (std::is_arithmetic_v<std::remove_cvref_t<decltype(value)>>)
        report.figures[key] = static_cast<double>(value);
    };
    std::visit(add, detail);
  }
  return Hidden::made<Report>(std::move(report));
}

}  // namespace

Report supervise(const RunOptions& options, int threads, const std::function<void(RunLog&)>& work) {
  constexpr std::chrono::milliseconds progress_interval(50);
  const std::function<void(double)>& progress = Hidden::values_of(options).progress;
  ThreadTeam team(threads);
  KeptDisplay display(team);
  RunLog log(display);
  // Its destructor waits, also if `progress` throws.
  std::future<void> working = in_background([&] { work(log); }, &team);
  try {
    while (progress && working.wait_for(progress_interval) == std::future_status::timeout) progress(display.progress);
  } catch (...) {
    team.stop();
    throw;
  }
  with_public_errors([&] { working.get(); });
  if (progress) progress(1);
  return report_from(log.record(), display);
}

Report call(const std::string& name, const RunOptions& options, const std::function<Operation&(Call&)>& make) {
  const auto& given = Hidden::values_of(options);
  const int threads =
      is_forked_after_call() ? 1 : affordable_threads(given.wanted_threads.value_or(default_thread_count()));
  return supervise(options, threads, [&](RunLog& log) {
    Call one(name, given, log);
    one.run(make(one), threads);
  });
}

void examine(const std::function<void(Call&)>& look) {
  ThreadTeam team(is_forked_after_call() ? 1 : affordable_threads(default_thread_count()));
  Display nowhere;
  RunLog log(nowhere);
  const Hidden::ValuesOf<RunOptions> usual;
  const auto work = [&] {
    Call one("", usual, log);
    look(one);
  };
  with_public_errors([&] { in_background(work, &team).get(); });
}

}  // namespace twinvox::v1
