#include "run/supervisor/supervisor.h"

#include <utility>

#include "run/supervisor/card_news.h"

namespace twinvox {
namespace {

constexpr double forever = std::numeric_limits<double>::infinity();

/// Whether a plug-in built with another toolkit might start where this one did not.
bool depends_on_plugin(FaultKind kind) {
  return kind == FaultKind::bad_plugin || kind == FaultKind::old_driver || kind == FaultKind::wrong_architecture ||
         kind == FaultKind::wrong_answer || kind == FaultKind::crash;
}

}  // namespace

Supervisor::Supervisor(const RunOptions& options, RunLog& log)
    : options_(options), log_(log), plugins_(find_plugins()), patience_(1.3 * options.gpu_timeout) {
  if (plugins_.empty()) {
    last_failure_ = {no_plugin_fault()};
    return;
  }
  const std::vector<int>& named = options.backend.devices;
  knows_devices_ = !named.empty();
  team_size_ = std::max(1, static_cast<int>(named.size()));
  for (const int device : named.empty() ? std::vector{best_device} : named) start(device, 0);
}

void Supervisor::start(int device, size_t plugin) {
  const message::Start order{message::Purpose::job, plugins_[plugin].string(), device,
                             std::max(1, options_.threads / team_size_)};
  try {
    workers_.push_back(
        {std::make_unique<WorkerProcess>(order, options_.command_line, std::min(options_.gpu_timeout, patience_)),
         plugin, device});
  } catch (const BackendError& error) {
    last_failure_ = {error.fault()};
  }
}

std::optional<Fallback> Supervisor::run(const JobOutline& outline, const message::Assign& terms) {
  const std::vector<Range> unfinished = log_.unfinished();
  unassigned_.assign(unfinished.begin(), unfinished.end());
  granule_ = outline.share_granule;
  units_ = outline.units;
  const auto is_busy = [](const Worker& worker) { return worker.assignment.has_value(); };
  while (!workers_.empty() && (!unassigned_.empty() || std::ranges::any_of(workers_, is_busy))) {
    std::vector<WorkerProcess*> processes;
    for (Worker& worker : workers_) {
      const bool may_start = granule_ > 0 || std::ranges::none_of(workers_, is_busy);
      if (worker.is_ready && !is_busy(worker) && !unassigned_.empty() && may_start) assign(worker, terms);
      processes.push_back(worker.process.get());
    }
    WorkerProcess::await_any(processes);
    for (auto worker = workers_.begin(); worker != workers_.end();) {
      std::optional<Message> received;
      while ((received = worker->process->receive()) && on_message(*worker, *received)) {
      }
      if (!received) {
        ++worker;
        continue;
      }
      Worker failed = std::move(*worker);
      worker = workers_.erase(worker);
      failed.process.reset();  // It must write nothing once its work has gone to another.
      replace(failed, std::get<message::Failed>(*received).fault);
    }
  }
  for (const Worker& worker : workers_) {
    log_.add_peak_memory(worker.peak);
    if (worker.is_ready) worker.process->dismiss();
  }
  return log_.unfinished().empty() ? std::nullopt : last_failure_;
}

bool Supervisor::on_message(Worker& worker, const Message& received) {
  record_card_news(received, worker.label, log_, team_size_);
  if (const auto* pulse = std::get_if<message::Pulse>(&received)) {
    if (pulse->advanced > 0) log_.advance(pulse->advanced);
  } else if (const auto* listed = std::get_if<message::Listed>(&received)) {
    learn_of(*listed, worker);
  } else if (std::holds_alternative<message::Ready>(received)) {
    worker.is_ready = true;
    worker.process->set_timeout(forever);
    log_.note(fmt::format("Backend: cuda ({})", worker.label));
  } else if (const auto* said = std::get_if<message::Said>(&received)) {
    said->is_warning ? log_.warn(said->text) : log_.note(said->text);
  } else if (const auto* finished = std::get_if<message::Finished>(&received)) {
    log_.finished_on({"cuda", worker.label}, finished->units);
  } else if (const auto* spent = std::get_if<message::Spent>(&received)) {
    for (const auto& [stage, seconds] : spent->stage_seconds) log_.add_seconds(stage, seconds);
    worker.peak = spent->peak;
    if (spent->complete) {
      worker.assignment.reset();
      worker.process->set_timeout(forever);
    }
  } else if (const auto* aborted = std::get_if<message::Aborted>(&received)) {
    if (aborted->is_input_error) throw InputError("{}", aborted->text);
    throw std::runtime_error(aborted->text);
  }
  return !std::holds_alternative<message::Failed>(received);
}

void Supervisor::learn_of(const message::Listed& listed, Worker& worker) {
  worker.device = listed.chosen;
  if (std::exchange(knows_devices_, true)) return;
  if (options_.backend.all_devices) team_size_ = static_cast<int>(listed.devices.size());
  for (const int device : ranked(listed.devices)) {
    if (device != listed.chosen) options_.backend.all_devices ? start(device, 0) : spare_devices_.push_back(device);
  }
}

void Supervisor::assign(Worker& worker, const message::Assign& terms) {
  // Two shares each let a fast card take over from a slow one.
  const int64_t most =
      team_size_ > 1 && granule_ > 0 ? round_up(divide_up(units_, int64_t{2} * team_size_), granule_) : units_;
  Range& next = unassigned_.front();
  message::Assign assignment = terms;
  assignment.units = {next.begin, std::min(next.end, next.begin + most)};
  next.begin = assignment.units.end;
  if (next.empty()) unassigned_.pop_front();
  if (granule_ > 0) {
    assignment.host_bytes /= team_size_;
    assignment.sharers = static_cast<int>(std::ranges::count(workers_, worker.device, &Worker::device));
  }
  worker.assignment = assignment.units;
  worker.process->set_timeout(options_.gpu_timeout);
  worker.process->send(assignment);
}

void Supervisor::replace(const Worker& worker, const Fault& fault) {
  if (worker.assignment) {
    const std::vector<Range> left = log_.unfinished(*worker.assignment);
    unassigned_.insert(unassigned_.begin(), left.begin(), left.end());
  }
  log_.add_peak_memory({0, worker.peak.device});
  if (fault.kind == FaultKind::hang && !worker.is_ready) patience_ -= std::min(options_.gpu_timeout, patience_);

  if (!worker.is_ready && depends_on_plugin(fault.kind) && worker.plugin + 1 < plugins_.size()) {
    log_.fell_back({fault, worker.label, Reaction::other_plugin});
    start(worker.device, worker.plugin + 1);
  } else if (!spare_devices_.empty() && patience_ > 0) {
    log_.fell_back({fault, worker.label, Reaction::other_gpu});
    start(spare_devices_.front(), 0);
    spare_devices_.pop_front();
  } else if (!workers_.empty()) {
    log_.fell_back({fault, worker.label, Reaction::other_gpu});
  } else {
    last_failure_ = {fault, worker.label};
  }
}

}  // namespace twinvox
