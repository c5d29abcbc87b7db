#include "batch/resources.h"

#include "core/text.h"
#include "operation/host.h"
#include "operation/plugins.h"

namespace twinvox::batch {
namespace {

constexpr int64_t process_bytes = 64 * mebibyte, driver_host_bytes = 256 * mebibyte, driver_card_bytes = gibibyte;
/// While one job starts its driver, reads or writes, another can use the card.
constexpr int most_jobs_on_a_card = 4, threads_for_a_gpu_job = 2;
constexpr int failures_to_give_up = 3;

/// Whether a job had to leave its card for a reason other than its own size.
bool card_failed(const Outcome& outcome) {
  if (outcome.status == Status::failed)
    return outcome.exit_code == ExitCode::backend_unusable && !lacked_memory(outcome);
  return std::ranges::any_of(outcome.fallbacks, [](const std::string& fallback) {
    return fallback.ends_with(": cpu") && !fallback.starts_with(twinvox::name_of(FaultKind::out_of_memory));
  });
}

}  // namespace

bool lacked_memory(const Outcome& outcome) {
  const auto advises = [&](const char* option) { return outcome.message.find(option) != std::string::npos; };
  return outcome.status == Status::failed && (advises(" --memory") || advises(" --gpu-memory"));
}

Resources::Resources(const BatchOptions& options, const std::optional<DeviceInventory>& inventory)
    : threads_(options.threads.value_or(default_thread_count())),
      free_threads_(threads_),
      memory_(options.memory ? std::min(*options.memory, available_memory()) : available_memory() / 10 * 8),
      free_memory_(memory_),
      most_jobs_(options.jobs_at_once) {
  if (inventory) add_cards(options, *inventory);
}

void Resources::add_cards(const BatchOptions& options, const DeviceInventory& inventory) {
  const std::vector<int>& named = options.backend.devices;
  for (const int index : named) {
    if (index >= std::ssize(inventory.gpus) && !inventory.gpus.empty())
      throw InputError("there is no cuda:{}; 'twinvox devices' lists the cards", index);
  }
  std::vector<DeviceInfo> devices(inventory.gpus.size());
  std::ranges::transform(inventory.gpus, devices.begin(), &ListedGpu::info);
  gpu_fault_ = inventory.fault;
  for (const int index : ranked(devices)) {
    const ListedGpu& gpu = inventory.gpus[index];
    if (!named.empty() && std::ranges::count(named, index) == 0) continue;
    // A card that is busy or full now may be free by the time that a job tries it.
    if (gpu.fault && gpu.fault->kind != FaultKind::device_busy && gpu.fault->kind != FaultKind::out_of_memory) {
      gpu_fault_ = gpu.fault;
      continue;
    }
    const int64_t bytes =
        std::min(gpu.free_bytes.value_or(gpu.info.total_bytes), options.gpu_memory.value_or(gpu.info.total_bytes));
    cards_.push_back({gpu.info, bytes, bytes});
  }
  const auto is_taken = [&](const Card& card) { return inventory.gpus[card.info.index].fault.has_value(); };
  if (!std::ranges::all_of(cards_, is_taken)) std::erase_if(cards_, is_taken);
  if (!cards_.empty()) gpu_fault_.reset();
  for (Card& card : cards_) {
    const int64_t fitting =
        std::min(threads_ / threads_for_a_gpu_job / std::ssize(cards_), card.bytes / (4 * gibibyte));
    const int64_t slots =
        most_jobs_ ? divide_up(*most_jobs_, std::ssize(cards_)) : std::clamp<int64_t>(fitting, 1, most_jobs_on_a_card);
    card.slots = card.info.compute_mode == "default" ? static_cast<int>(slots) : 1;
  }
}

int64_t Resources::free_slots() const {
  int64_t slots = 0;
  for (const Card& card : cards_) slots += std::max(0, card.slots - card.jobs);
  return slots;
}

bool Resources::find_card(int64_t buffers, int64_t waiting, Grant& grant) const {
  for (size_t index = 0; index < cards_.size(); ++index) {
    const Card& card = cards_[index];
    if (card.jobs >= card.slots || (grant.card && cards_[*grant.card].jobs <= card.jobs)) continue;
    const int64_t sharers = std::min<int64_t>(card.slots - card.jobs, divide_up(waiting, std::ssize(cards_)));
    const int64_t bytes = std::max(std::min(buffers + driver_card_bytes, card.bytes), card.free_bytes / sharers);
    if (bytes > card.free_bytes) continue;
    grant.card = index;
    grant.gpu_memory = bytes;
  }
  return grant.card.has_value();
}

std::optional<Grant> Resources::take(const Examination& job, int64_t waiting, bool alone) {
  const bool uses_card = job.wants_gpu && !gpu_fault_ && !cards_.empty();
  const int64_t likely = job.likely_bytes + process_bytes + (uses_card ? driver_host_bytes : 0);
  const int64_t least = std::min(memory_, alone ? memory_ : job.own_memory > 0 ? job.own_memory : likely);
  int64_t room =
      uses_card ? free_slots() : most_jobs_.value_or(free_threads_ / std::clamp(job.own_threads, 1, threads_));
  if (most_jobs_) room = std::min<int64_t>(room, *most_jobs_ - jobs_);
  const int64_t sharers = std::min({waiting, room, free_memory_ / std::max<int64_t>(least, 1)});
  if (sharers < 1) return std::nullopt;

  Grant grant{.threads = job.own_threads > 0 ? job.own_threads
                                             : static_cast<int>(std::max<int64_t>(1, free_threads_ / sharers)),
              .memory = job.own_memory > 0 ? least : free_memory_ / sharers};
  if (uses_card) {
    if (!find_card(job.likely_bytes, sharers, grant)) return std::nullopt;
    ++cards_[*grant.card].jobs;
    cards_[*grant.card].free_bytes -= grant.gpu_memory;
  }
  ++jobs_;
  free_threads_ -= grant.threads;
  free_memory_ -= grant.memory;
  return grant;
}

std::optional<std::string> Resources::give_back(const Grant& grant, const Outcome& outcome) {
  --jobs_;
  free_threads_ += grant.threads;
  free_memory_ += grant.memory;
  if (!grant.card) return std::nullopt;
  Card& card = cards_[*grant.card];
  --card.jobs;
  card.free_bytes += grant.gpu_memory;
  if (outcome.backend == "cuda") card.failures_in_a_row = 0;
  if (!card_failed(outcome) || ++card.failures_in_a_row < failures_to_give_up || card.slots == 0) return std::nullopt;
  card.slots = 0;
  const Fault fault{FaultKind::other, "earlier jobs",
                    fmt::format("{} failed {} jobs in a row", label_of(card.info), failures_to_give_up),
                    "Their logs say why"};
  if (std::ranges::all_of(cards_, [](const Card& each) { return each.slots == 0; })) gpu_fault_ = fault;
  return fault.cause + ", and gets no more. " + fault.remedy;
}

void Resources::write_into(Order& order, const Grant& grant) const {
  order.threads = grant.threads;
  order.memory = grant.memory;
  order.gpu_fault = gpu_fault_.value_or(Fault());
  if (!grant.card) return;
  const Card& card = cards_[*grant.card];
  order.backend.devices = {card.info.index};
  order.backend.all_devices = false;
  if (grant.gpu_memory < card.bytes) order.gpu_memory = grant.gpu_memory;
}

std::string Resources::description() const {
  return fmt::format("{}, {} and {}", counted(threads_, "thread"), format_bytes(memory_),
                     counted(cards_.size(), "GPU"));
}

}  // namespace twinvox::batch
