#include "operation/gpu_session.h"

#include <mutex>
#include <utility>

#include "core/text.h"
#include "operation/host.h"
#include "operation/plugins.h"

namespace twinvox {
namespace {

/// Passes everything on, and keeps what a retry needs to know.
class RetryMonitor final : public Monitor {
 public:
  RetryMonitor(Monitor& monitor, std::function<void()> on_shrinking)
      : Monitor(monitor), monitor_(monitor), on_shrinking_(std::move(on_shrinking)) {}

  void advance(double units) override { monitor_.advance(units); }
  void add_seconds(const std::string& stage, double seconds) override { monitor_.add_seconds(stage, seconds); }
  void note(const std::string& text) override { monitor_.note(text); }
  void warn(const std::string& text) override { monitor_.warn(text); }
  void shrank_to_fit_device() override { on_shrinking_(); }
  void finished(Range units) override {
    const std::scoped_lock lock(mutex_);
    finished_.add(units);
    monitor_.finished(units);
  }

  std::vector<Range> unfinished(Range units) const { return finished_.missing_from(units); }

 private:
  Monitor& monitor_;
  std::function<void()> on_shrinking_;
  std::mutex mutex_;
  RangeSet finished_;
};

}  // namespace

GpuSession::GpuSession(const std::string& plugin_file, int device, const Probe& known_answer,
                       std::function<void(const Event&)> tell)
    : tell_(std::move(tell)) {
  const Stopwatch clock;
  tell_(message::Pulse{"loading the plug-in"});
  Plugin& plugin = load_plugin(plugin_file);
  tell_(message::Loaded{plugin.info(), ""});
  tell_(message::Pulse{"starting the driver"});
  tell_(message::Loaded{plugin.info(), plugin.driver_version()});
  const std::vector<DeviceInfo> devices = plugin.devices();
  const int chosen = device == best_device ? ranked(devices).front() : device;
  if (chosen >= std::ssize(devices)) {
    throw BackendError({FaultKind::no_device, "selecting the device",
                        fmt::format("there is no cuda:{}; the last card is cuda:{}", chosen, devices.size() - 1),
                        "'twinvox devices' lists the cards"});
  }
  tell_(message::Listed{devices, chosen});
  tell_(message::Pulse{"creating a context"});
  backend_ = plugin.open(chosen);
  tell_(message::Pulse{"known-answer check"});
  if (const ProbeResult result = run(known_answer, *backend_); !result.passed()) {
    throw BackendError(
        {FaultKind::wrong_answer, "known-answer check",
         fmt::format("the GPU's answer to a small problem differs from the CPU's by {:.1e}", result.difference),
         "The card or its driver is faulty; run 'twinvox devices --self-test', and have it checked"});
  }
  tell_(message::Ready{backend_->free_device_bytes(), clock.seconds()});
}

void GpuSession::compute(Operation& operation, Range units, const GpuBudget& budget, Monitor& monitor, Store& store) {
  // Allocations are rounded up, and kernels take memory as they are loaded.
  const auto usable = [&] {
    return left_for_buffers(backend_->free_device_bytes() / 16 * 15, 32 * mebibyte) / budget.sharers;
  };
  Limits limits{{host_buffer_budget(budget.host_bytes), usable()}, budget.frequent_checkpoints};
  bool has_explained = false;
  if (budget.gpu_bytes > 0) {
    const int64_t allowed =
        left_for_buffers(budget.gpu_bytes / budget.sharers, backend_->context_bytes() + 16 * mebibyte);
    has_explained = allowed <= limits.memory.device;
    limits.memory.device = std::min(limits.memory.device, allowed);
    if (allowed + backend_->context_bytes() > budget.gpu_bytes / budget.sharers) {
      monitor.note(fmt::format("--gpu-memory cannot cover the driver's own {}; buffers get {}",
                               format_bytes(backend_->context_bytes()), format_bytes(allowed)));
    }
  }
  RetryMonitor attempt(monitor, [&] {
    if (std::exchange(has_explained, true)) return;
    tell_(message::Shrank{{FaultKind::out_of_memory, "planning",
                           fmt::format("the GPU has only {} of free memory to use", format_bytes(limits.memory.device)),
                           "Stopping other programs on the card may speed things up"}});
  });
  for (bool has_failed = false;;) {
    try {
      for (const Range rest : attempt.unfinished(units)) operation.compute(rest, {*backend_, limits, attempt, store});
      return;
    } catch (const BackendError& error) {
      if (error.fault().kind != FaultKind::out_of_memory || error.fault().stage == "planning" ||
          limits.memory.device == 0)
        throw;
      limits.memory.device = std::min(limits.memory.device, usable()) / 2;
      if (!std::exchange(has_failed, true)) tell_(message::Shrank{error.fault()});
      has_explained = true;
    }
  }
}

}  // namespace twinvox
