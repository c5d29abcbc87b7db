#include "run/supervisor/supervisor.h"

#include <deque>
#include <list>
#include <utility>

#include "operation/fallback.h"
#include "operation/host.h"
#include "run/supervisor/worker_process.h"

namespace twinvox {
namespace {

constexpr double forever = std::numeric_limits<double>::infinity();

/// Gets as much of a job done on GPUs as they will do. Each runs in a worker process; when one fails, its finished
/// pieces stand, and the rest goes to the next plug-in or card.
///
/// For an operation that takes partners, the workers only show which cards start, since a crash or a hang then names
/// its card. The first worker takes over the cards of the others.
class Supervisor final : public Gpus {
 public:
  Supervisor(const RunOptions& options, RunLog& log, std::function<std::string()> workspace)
      : options_(options),
        log_(log),
        workspace_(std::move(workspace)),
        plugins_(find_plugins()),
        policy_(options, plugins_.size()) {
    if (plugins_.empty()) {
      last_failure_ = {no_plugin_fault()};
      return;
    }
    for (const Attempt& attempt : policy_.first_attempts()) start(attempt, policy_.start_timeout());
  }

  std::optional<Fallback> compute(Operation& operation, Store& /*store*/, const GpuBudget& budget) override {
    GpuBudget for_workers = budget;
    for_workers.host_bytes = left_for_buffers(budget.host_bytes, peak_resident_bytes());
    const std::vector<Range> unfinished = log_.unfinished();
    unassigned_.assign(unfinished.begin(), unfinished.end());
    granule_ = operation.outline().share_granule;
    units_ = operation.outline().units;
    takes_partners_ = operation.outline().takes_partners;
    const auto is_busy = [](const Worker& worker) { return worker.assignment.has_value(); };
    while (!workers_.empty() && (!unassigned_.empty() || std::ranges::any_of(workers_, is_busy))) {
      const bool waits_for_cards = takes_partners_ && !std::ranges::all_of(workers_, &Worker::is_ready);
      if (takes_partners_ && !waits_for_cards && !tries_cards_singly_) hand_cards_to_first();
      std::vector<WorkerProcess*> processes;
      for (Worker& worker : workers_) {
        const bool may_start = granule_ > 0 || (!waits_for_cards && std::ranges::none_of(workers_, is_busy));
        if (worker.is_ready && !is_busy(worker) && !unassigned_.empty() && may_start) assign(worker, for_workers);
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
        const auto& failure = std::get<message::Failed>(*received);
        if (!failed.partners.empty()) restart_cards(failed, failure.card);
        replace(failed, failure.fault);
      }
    }
    for (const Worker& worker : workers_) {
      log_.add_peak_memory(worker.peak);
      if (worker.is_ready) worker.process->dismiss();
    }
    return log_.unfinished().empty() ? std::nullopt : last_failure_;
  }

 private:
  struct Card {
    Attempt attempt;
    std::string label;
  };

  struct Worker {
    std::unique_ptr<WorkerProcess> process;
    Attempt attempt;
    std::string label;
    bool is_ready = false;
    std::optional<Range> assignment;
    Memory peak;
    std::vector<Card> partners;
  };

  void start(const Attempt& attempt, double timeout) {
    const message::Start order{message::Purpose::job, plugins_[attempt.plugin].string(), attempt.device,
                               std::max(1, options_.threads / policy_.team_size())};
    try {
      workers_.push_back({std::make_unique<WorkerProcess>(order, options_.command_line, timeout), attempt});
    } catch (const BackendError& error) {
      last_failure_ = {error.fault()};
    }
  }

  /// Returns false once the worker has failed.
  bool on_message(Worker& worker, const Message& received) {
    record_session_event(received, worker.label, log_, policy_.team_size());
    if (const auto* pulse = std::get_if<message::Pulse>(&received)) {
      if (pulse->advanced > 0) log_.advance(pulse->advanced);
    } else if (const auto* listed = std::get_if<message::Listed>(&received)) {
      worker.attempt.device = listed->chosen;
      for (const Attempt& joining : policy_.learn_of(*listed)) start(joining, policy_.start_timeout());
    } else if (std::holds_alternative<message::Ready>(received)) {
      worker.is_ready = true;
      worker.process->set_timeout(forever);
      log_.note(fmt::format("Backend: cuda ({})", worker.label));
    } else if (const auto* said = std::get_if<message::Said>(&received)) {
      said->is_warning ? log_.warn(said->text) : log_.note(said->text);
    } else if (const auto* finished = std::get_if<message::Finished>(&received)) {
      log_.finished_on({"cuda", finished->device}, finished->units);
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

  void assign(Worker& worker, GpuBudget budget) {
    const int team_size = policy_.team_size();
    // Two shares each let a fast card take over from a slow one.
    const int64_t most =
        team_size > 1 && granule_ > 0 ? round_up(divide_up(units_, int64_t{2} * team_size), granule_) : units_;
    Range& next = unassigned_.front();
    const Range units{next.begin, std::min(next.end, next.begin + most)};
    next.begin = units.end;
    if (next.empty()) unassigned_.pop_front();
    if (granule_ > 0) {
      budget.host_bytes /= team_size;
      budget.sharers = static_cast<int>(std::ranges::count_if(
          workers_, [&](const Worker& other) { return other.attempt.device == worker.attempt.device; }));
    }
    worker.assignment = units;
    worker.process->set_timeout(options_.gpu_timeout);
    message::Assign order{workspace_(), units, budget};
    for (const auto& [attempt, label] : worker.partners)
      order.partners.push_back({plugins_[attempt.plugin].string(), attempt.device});
    if (takes_partners_ && team_size > 1) order.threads = options_.threads;
    worker.process->send(order);
  }

  /// The other workers end first, since a card may allow only one process.
  void hand_cards_to_first() {
    const auto others = std::next(workers_.begin());
    for (auto other = others; other != workers_.end(); ++other) {
      workers_.front().partners.push_back({other->attempt, other->label});
      other->process->dismiss();
    }
    workers_.erase(others, workers_.end());
  }

  /// Gives the cards of a failed worker their own workers again, and leaves it standing for the card that failed. If
  /// that is not known, it stands for them all, and from now on they are tried one at a time.
  void restart_cards(Worker& failed, int culprit) {
    std::vector<Card> cards = std::exchange(failed.partners, {});
    cards.insert(cards.begin(), {failed.attempt, failed.label});
    if (culprit == message::Failed::unknown_card) {
      tries_cards_singly_ = true;
      std::vector<std::string> labels(cards.size());
      std::ranges::transform(cards, labels.begin(), &Card::label);
      failed.label = joined_labels(labels);
    } else {
      failed.attempt = cards[culprit].attempt;
      failed.label = cards[culprit].label;
      cards.erase(cards.begin() + culprit);
    }
    // They have started before, so other cards' hangs do not shorten their time.
    for (const Card& card : cards) start(card.attempt, options_.gpu_timeout);
  }

  void replace(const Worker& worker, const Fault& fault) {
    if (worker.assignment) {
      const std::vector<Range> left = log_.unfinished(*worker.assignment);
      unassigned_.insert(unassigned_.begin(), left.begin(), left.end());
    }
    log_.add_peak_memory({0, worker.peak.device});
    const auto [reaction, next] = policy_.after_failure(worker.attempt, fault.kind, worker.is_ready, !workers_.empty());
    const Fallback fallback{fault, worker.label, reaction};
    reaction == Reaction::cpu ? void(last_failure_ = fallback) : log_.fell_back(fallback);
    if (next) start(*next, policy_.start_timeout());
  }

  const RunOptions& options_;
  RunLog& log_;
  std::function<std::string()> workspace_;
  std::vector<std::filesystem::path> plugins_;
  FallbackPolicy policy_;
  std::list<Worker> workers_;
  std::deque<Range> unassigned_;
  int64_t granule_ = 0, units_ = 0;
  bool takes_partners_ = false, tries_cards_singly_ = false;
  std::optional<Fallback> last_failure_;
};

}  // namespace

std::unique_ptr<Gpus> supervised_gpus(const RunOptions& options, RunLog& log, std::function<std::string()> workspace) {
  return std::make_unique<Supervisor>(options, log, std::move(workspace));
}

}  // namespace twinvox
