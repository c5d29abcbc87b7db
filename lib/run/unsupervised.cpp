#include "run/unsupervised.h"

#include "run/supervisor/card_news.h"

namespace twinvox {

UnsupervisedGpu::UnsupervisedGpu(const RunOptions& options, RunLog& log) : log_(log) {
  const std::vector<int>& named = options.backend.devices;
  if (named.size() > 1 || options.backend.all_devices)
    throw InputError("--unsupervised uses one GPU; name only one in --backend");
  const auto on_message = [this](const Message& told) { record_card_news(told, label_, log_); };
  starting_ = std::async(std::launch::async, [on_message, device = named.empty() ? best_device : named.front()] {
    const std::vector<std::filesystem::path> plugins = find_plugins();
    if (plugins.empty()) throw BackendError(no_plugin_fault());
    return std::make_unique<GpuSession>(message::Start{.plugin = plugins.front().string(), .device = device},
                                        on_message);
  });
}

std::optional<Fallback> UnsupervisedGpu::run(Job& job, message::Assign terms) {
  try {
    const std::unique_ptr<GpuSession> session = starting_.get();
    log_.work_on({"cuda", label_});
    for (const Range units : log_.unfinished()) {
      terms.units = units;
      session->compute(job, terms, log_);
    }
    log_.add_peak_memory({0, session->backend().peak_device_bytes()});
    return std::nullopt;
  } catch (const BackendError& error) {
    return Fallback{error.fault(), label_};
  }
}

}  // namespace twinvox
