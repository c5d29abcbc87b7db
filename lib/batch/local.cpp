#include <csignal>
#include <set>

#include "batch/children.h"
#include "batch/resources.h"
#include "batch/summary.h"
#include "core/text.h"

namespace twinvox::batch {
namespace {

constexpr double seconds_between_summaries = 10;

std::optional<DeviceInventory> inventory_for(const Plan& plan) {
  const auto wants_gpu = [](const Task& task) { return task.is_pending() && task.found.wants_gpu; };
  if (std::ranges::none_of(plan.tasks, wants_gpu)) return std::nullopt;
  return take_inventory(false, plan.options.gpu_timeout);
}

/// Starts tasks in the order of the manifest, as their inputs are made and the machine has room.
class LocalRun {
 public:
  LocalRun(Plan& plan, Console& console)
      : plan_(plan), console_(console), resources_(plan.options, inventory_for(plan)), states_(plan.tasks.size()) {
    for (size_t index = 0; index < plan.tasks.size(); ++index) {
      const Task& task = plan.tasks[index];
      if (!task.is_pending()) continue;
      ++total_;
      states_[index].unmet_needs = task.needs.size();
      for (const size_t need : task.needs) states_[need].dependents.push_back(index);
      if (task.needs.empty()) ready_.insert(index);
    }
  }

  void run() {
    if (total_ == 0) return;
    if (resources_.gpu_fault()) console_.note("No GPU: " + describe(*resources_.gpu_fault()));
    console_.note(fmt::format("Running {} of {} jobs with {}", total_, plan_.tasks.size(), resources_.description()));
    for (Stopwatch since_summary; ended_ < total_;) {
      while (!ready_.empty() && start(*ready_.begin())) ready_.erase(ready_.begin());
      console_.show_progress(static_cast<double>(ended_) / static_cast<double>(total_));
      collect(children_.next());
      if (since_summary.seconds() < seconds_between_summaries) continue;
      write_summary(plan_.rows(), plan_.folder, "");
      since_summary = {};
    }
  }

 private:
  struct State {
    size_t unmet_needs = 0;
    std::vector<size_t> dependents;
    Grant grant;
    bool alone = false;
  };

  bool start(size_t index) {
    const Task& task = plan_.tasks[index];
    const std::optional<Grant> grant = resources_.take(task.found, std::ssize(ready_), states_[index].alone);
    if (!grant) return false;
    Order order = plan_.order_for(task);
    resources_.write_into(order, states_[index].grant = *grant);
    std::filesystem::remove(plan_.folder.outcome(task.name));
    children_.start_step(index, order, plan_.folder, task.args);
    return true;
  }

  void collect(const Children::Ended& ended) {
    Task& task = plan_.tasks[ended.tag];
    State& state = states_[ended.tag];
    const std::string cause = ended.printed.empty() ? "see its log" : std::string(trimmed(ended.printed));
    const Outcome outcome =
        stored_in<Outcome>(plan_.folder.outcome(task.name))
            .value_or(failed({ExitCode::failed, fmt::format("it {}; {}", ended.description(), cause)}));
    if (const auto warning = resources_.give_back(state.grant, outcome)) console_.warn(*warning);
    const bool was_killed = !outcome.succeeded() && ended.code == -SIGKILL;  // As the kernel does, short of memory.
    if ((was_killed || lacked_memory(outcome)) && task.found.own_memory == 0 &&
        state.grant.memory < resources_.memory()) {
      console_.note(fmt::format("{} may have lacked memory, and will run again alone", printable(task.name)));
      state.alone = true;
      ready_.insert(ended.tag);
      return;
    }
    task.outcome = outcome;
    for (std::set<size_t> over{ended.tag}; !over.empty();) conclude(over.extract(over.begin()).value(), over);
  }

  /// Adds to `over` the tasks that this one's end dooms.
  void conclude(size_t index, std::set<size_t>& over) {
    const Task& task = plan_.tasks[index];
    console_.note(fmt::format("[{}/{}] {}: {}", ++ended_, total_, printable(task.name), name_of(task.outcome.status)));
    for (const size_t later : states_[index].dependents) {
      Task& dependent = plan_.tasks[later];
      if (!dependent.is_pending()) continue;
      if (!task.outcome.succeeded()) {
        dependent.outcome = blocked_by(task.name);
      } else if (--states_[later].unmet_needs == 0) {
        plan_.reexamine(later);
        if (dependent.is_pending()) ready_.insert(later);
      }
      if (!dependent.is_pending()) over.insert(later);
    }
  }

  Plan& plan_;
  Console& console_;
  Resources resources_;
  std::vector<State> states_;
  std::set<size_t> ready_;
  size_t total_ = 0, ended_ = 0;
  Children children_;
};

}  // namespace

void run_here(Plan& plan, Console& console) { LocalRun(plan, console).run(); }

}  // namespace twinvox::batch
