#include <future>

#include "operation/fallback.h"
#include "operation/runner.h"

namespace twinvox {
namespace {

class InProcessGpus final : public Gpus {
 public:
  /// Starts the driver on another thread.
  InProcessGpus(const RunSettings& settings, std::filesystem::path plugin_folder, Probe known_answer, RunLog& log)
      : plugin_folder_(std::move(plugin_folder)),
        plugins_(find_plugins(plugin_folder_)),
        policy_(settings, plugins_.size()),
        known_answer_(std::move(known_answer)),
        log_(log) {
    if (settings.backend.devices.size() > 1 || settings.backend.all_devices)
      throw InputError("--unsupervised uses one GPU; name only one in --backend");
    if (!plugins_.empty()) start(policy_.first_attempts().front());
  }

  std::optional<Fallback> compute(Operation& operation, Store& store, const GpuBudget& budget) override {
    if (plugins_.empty()) return Fallback{no_plugin_fault(plugin_folder_)};
    for (;;) {
      bool is_ready = false;
      try {
        const std::unique_ptr<GpuSession> session = starting_.get();
        is_ready = true;
        log_.work_on({"cuda", label_});
        for (const Range units : log_.unfinished()) session->compute(operation, units, budget, log_, store);
        log_.add_peak_memory({0, session->peak_device_bytes()});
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

 private:
  void start(const Attempt& attempt) {
    attempt_ = attempt;
    label_.clear();
    const auto on_event = [this](const GpuSession::Event& event) {
      record_session_event(event, label_, log_, 1);
      if (const auto* listed = std::get_if<message::Listed>(&event)) {
        attempt_.device = listed->chosen;
        policy_.learn_of(*listed);
      }
    };
    starting_ = std::async(std::launch::async, [this, attempt, on_event] {
      return std::make_unique<GpuSession>(CardAddress{plugins_[attempt.plugin], attempt.device}, known_answer_,
                                          on_event);
    });
  }

  std::filesystem::path plugin_folder_;
  std::vector<std::filesystem::path> plugins_;
  FallbackPolicy policy_;
  Probe known_answer_;
  RunLog& log_;
  Attempt attempt_;
  std::string label_;
  std::future<std::unique_ptr<GpuSession>> starting_;  // Last, since its thread uses the others.
};

}  // namespace

std::unique_ptr<Gpus> in_process_gpus(const RunSettings& settings, std::filesystem::path plugin_folder,
                                      Probe known_answer, RunLog& log) {
  return std::make_unique<InProcessGpus>(settings, std::move(plugin_folder), std::move(known_answer), log);
}

}  // namespace twinvox
