#pragma once

#include "batch/plan.h"
#include "run/inventory.h"

namespace twinvox::batch {

/// A job's share of the machine.
struct Grant {
  int threads = 1;
  int64_t memory = 0;
  std::optional<size_t> card;
  int64_t gpu_memory = 0;
};

/// Whether the job failed, and its remedy is more memory.
bool lacked_memory(const Outcome& outcome);

/// Deals out the cores, the memory and the GPUs of one machine, never more than it has.
class Resources {
 public:
  /// Without an inventory, no job gets a GPU.
  Resources(const BatchOptions& options, const std::optional<DeviceInventory>& inventory);

  /// Nothing if the job must wait for another to end. `waiting` counts the jobs that could start now, with this one.
  std::optional<Grant> take(const Examination& job, int64_t waiting, bool alone);
  /// Returns a warning if the job's card has now failed so often that it is given up.
  std::optional<std::string> give_back(const Grant& grant, const Outcome& outcome);
  void write_into(Order& order, const Grant& grant) const;

  int64_t memory() const { return memory_; }
  /// "16 threads, 96 GiB and 1 GPU"
  std::string description() const;
  const std::optional<Fault>& gpu_fault() const { return gpu_fault_; }

 private:
  struct Card {
    DeviceInfo info;
    int64_t bytes = 0, free_bytes = 0;
    int slots = 1, jobs = 0;
    int failures_in_a_row = 0;
  };

  void add_cards(const BatchOptions& options, const DeviceInventory& inventory);
  int64_t free_slots() const;
  bool find_card(int64_t buffers, int64_t waiting, Grant& grant) const;

  int threads_, free_threads_;
  int64_t memory_, free_memory_;
  std::optional<int> most_jobs_;
  int jobs_ = 0;
  std::vector<Card> cards_;
  std::optional<Fault> gpu_fault_;
};

}  // namespace twinvox::batch
