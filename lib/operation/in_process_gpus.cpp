#include "core/thread_team.h"
#include "operation/runner.h"

namespace twinvox {

InProcessGpus::InProcessGpus(const RunSettings& settings, Probe known_answer, IdleSessions& idle, RunLog& log)
    : policy_(settings, plugins_.size()), known_answer_(std::move(known_answer)), idle_(idle), log_(log) {
  if (settings.backend.devices.size() > 1 || settings.backend.all_devices)
    throw InputError("--unsupervised uses one GPU; name only one in --backend");
  if (!plugins_.empty()) start(policy_.first_attempts().front());
}

std::optional<Fallback> InProcessGpus::compute(Operation& operation, Store& store, const GpuBudget& budget) {
  return with_session([&](std::unique_ptr<GpuSession> session) {
    log_.work_on({"cuda", label_});
    for (const Range units : log_.unfinished()) session->compute(operation, units, budget, log_, store);
    log_.add_peak_memory({0, session->peak_device_bytes()});
    idle_.keep(std::move(session));
  });
}

std::unique_ptr<GpuSession> InProcessGpus::take_session() {
  std::unique_ptr<GpuSession> taken;
  if (const auto failure = with_session([&](std::unique_ptr<GpuSession> session) { taken = std::move(session); }))
    throw BackendError(failure->fault);
  taken->continue_with([](const GpuSession::Event&) {});
  return taken;
}

std::optional<Fallback> InProcessGpus::with_session(const std::function<void(std::unique_ptr<GpuSession>)>& use) {
  if (plugins_.empty()) return Fallback{no_plugin_fault()};
  for (;;) {
    bool is_ready = false;
    try {
      std::unique_ptr<GpuSession> session = starting_.get();
      is_ready = true;
      use(std::move(session));
      return std::nullopt;
    } catch (const BackendError& error) {
      const auto [reaction, next] = policy_.after_failure(attempt_, error.fault().kind, is_ready, false);
      Fallback fallback{error.fault(), label_, reaction};
      if (!next) return fallback;
      log_.fell_back(fallback);
      start(*next);
    }
  }
}

void InProcessGpus::start(const Attempt& attempt) {
  attempt_ = attempt;
  label_.clear();
  const auto on_event = [this](const GpuSession::Event& event) {
    record_session_event(event, label_, log_, 1);
    if (const auto* listed = std::get_if<message::Listed>(&event)) {
      attempt_.device = listed->chosen;
      policy_.learn_of(*listed);
    }
  };
  starting_ = in_background([this, attempt, on_event] {
    return idle_.take({plugins_[attempt.plugin], attempt.device}, known_answer_, on_event);
  });
}

}  // namespace twinvox
