#include "operation/gpu_session.h"

#include <unistd.h>

#include <mutex>
#include <utility>

#include "backend/cards.h"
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

/// What the buffers of one of a card's `sharers` could get now.
int64_t usable_bytes(Backend& card, int64_t sharers) {
  // Allocations are rounded up, and kernels take memory as they are loaded.
  return left_for_buffers(card.free_device_bytes() / 16 * 15, 32 * mebibyte) / sharers;
}

/// What a user's limit of `gpu_bytes` leaves for buffers.
int64_t allowed_bytes(const Backend& card, int64_t gpu_bytes, Monitor& monitor) {
  const int64_t allowed = left_for_buffers(gpu_bytes, card.context_bytes() + 16 * mebibyte);
  if (allowed + card.context_bytes() > gpu_bytes) {
    monitor.note(fmt::format("--gpu-memory cannot cover the driver's own {}; buffers get {}",
                             format_bytes(card.context_bytes()), format_bytes(allowed)));
  }
  return allowed;
}

}  // namespace

GpuSession::GpuSession(const CardAddress& address, Probe known_answer, std::function<void(const Event&)> tell)
    : plugin_(address.plugin), known_answer_(std::move(known_answer)), tell_(std::move(tell)) {
  cards_.push_back(open(address, tell_));
}

GpuSession::Card GpuSession::open(const CardAddress& address, const std::function<void(const Event&)>& tell) const {
  const Stopwatch clock;
  tell(message::Pulse{"loading the plug-in"});
  Plugin& plugin = load_plugin(address.plugin);
  tell(message::Loaded{plugin.info(), ""});
  tell(message::Pulse{"starting the driver"});
  tell(message::Loaded{plugin.info(), plugin.driver_version()});
  const std::vector<DeviceInfo> devices = plugin.devices();
  const int chosen = address.device == best_device ? ranked(devices).front() : address.device;
  if (chosen >= std::ssize(devices)) {
    throw BackendError({FaultKind::no_device, "selecting the device",
                        fmt::format("there is no cuda:{}; the last card is cuda:{}", chosen, devices.size() - 1),
                        "'twinvox devices' lists the cards"});
  }
  tell(message::Listed{devices, chosen});
  tell(message::Pulse{"creating a context"});
  Card card{devices[chosen], {devices, chosen}, plugin.open(chosen)};
  tell(message::Pulse{"known-answer check"});
  if (const ProbeResult result = run(known_answer_, *card.backend); !result.passed()) {
    throw BackendError(
        {FaultKind::wrong_answer, "known-answer check",
         fmt::format("the GPU's answer to a small problem differs from the CPU's by {:.1e}", result.difference),
         "The card or its driver is faulty; run 'twinvox devices --self-test', and have it checked"});
  }
  tell(message::Ready{card.backend->free_device_bytes(), clock.seconds()});
  card.checked_activity = card.backend->activity();
  return card;
}

bool GpuSession::serves(const CardAddress& address) const {
  const auto& [devices, chosen] = cards_.front().listed;
  return address.plugin == plugin_ &&
         (address.device == best_device ? ranked(devices).front() : address.device) == chosen;
}

void GpuSession::continue_with(std::function<void(const Event&)> tell) {
  tell_ = std::move(tell);
  tell_(cards_.front().listed);
}

void GpuSession::open_partners(std::span<const CardAddress> partners) {
  const auto tell_pulses = [this](const Event& event) {
    if (std::holds_alternative<message::Pulse>(event)) tell_(event);
  };
  cards_.resize(1 + partners.size());
  on_each_card(partners.size(), [&](size_t card) {
    if (card > 0) cards_[card] = open(partners[card - 1], tell_pulses);
  });
}

std::uint64_t GpuSession::activity() const {
  std::uint64_t sum = 0;
  for (const Card& card : cards_) sum += card.backend->activity();
  return sum;
}

int64_t GpuSession::peak_device_bytes() const {
  int64_t most = 0;
  for (const Card& card : cards_) most = std::max(most, card.backend->peak_device_bytes());
  return most;
}

std::string GpuSession::label() const {
  std::vector<std::string> labels;
  for (const Card& card : cards_) {
    if (labels.empty() || card.backend->activity() != card.checked_activity) labels.push_back(label_of(card.info));
  }
  return joined_labels(labels);
}

void GpuSession::compute(Operation& operation, Range units, const GpuBudget& budget, Monitor& monitor, Store& store) {
  const auto sharers = [&](const Card& card) {
    return budget.sharers *
           std::ranges::count_if(cards_, [&](const Card& other) { return other.info.index == card.info.index; });
  };
  std::vector<Partner> shares;
  shares.reserve(cards_.size());
  for (const Card& card : cards_) {
    const int64_t allowed = budget.gpu_bytes > 0
                                ? allowed_bytes(*card.backend, budget.gpu_bytes / sharers(card), monitor)
                                : std::numeric_limits<int64_t>::max();
    shares.push_back({*card.backend, allowed});
  }
  const auto fit_to_free_memory = [&] {
    on_each_card(cards_.size() - 1, [&](size_t card) {
      auto& [backend, bytes] = shares[card];
      bytes = std::min(bytes, usable_bytes(backend, sharers(cards_[card])));
    });
  };
  const Partner& first = shares.front();
  const int64_t first_allowed = first.device_bytes;
  fit_to_free_memory();
  bool has_explained = first.device_bytes == first_allowed;
  const int64_t host_bytes = host_buffer_budget(budget.host_bytes);
  RetryMonitor attempt(monitor, [&] {
    if (std::exchange(has_explained, true)) return;
    tell_(message::Shrank{{FaultKind::out_of_memory, "planning",
                           fmt::format("the GPU has only {} of free memory to use", format_bytes(first.device_bytes)),
                           "Stopping other programs on the card may speed things up"},
                          label_of(cards_.front().info)});
  });
  for (bool has_failed = false;;) {
    try {
      const Limits limits{{host_bytes, first.device_bytes}, budget.frequent_checkpoints};
      for (const Range rest : attempt.unfinished(units))
        operation.compute(rest, {first.backend, limits, attempt, store, std::span(shares).subspan(1)});
      return;
    } catch (const BackendError& error) {
      const size_t card = card_of(error);
      int64_t& bytes = shares[card].device_bytes;
      if (error.fault().kind != FaultKind::out_of_memory || error.fault().stage == "planning" || bytes == 0) throw;
      fit_to_free_memory();
      bytes /= 2;
      if (!std::exchange(has_failed, true)) tell_(message::Shrank{error.fault(), label_of(cards_[card].info)});
      has_explained = true;
    }
  }
}

std::unique_ptr<GpuSession> IdleSessions::take(const CardAddress& address, const Probe& known_answer,
                                               const std::function<void(const GpuSession::Event&)>& tell) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(idle_, [&](const auto& session) { return session->serves(address); });
  if (found == idle_.end()) {
    lock.unlock();
    auto opened = std::make_unique<GpuSession>(address, known_answer, tell);
    opener_ = getpid();
    return opened;
  }
  std::unique_ptr<GpuSession> session = std::move(*found);
  idle_.erase(found);
  session->continue_with(tell);
  return session;
}

void IdleSessions::keep(std::unique_ptr<GpuSession> session) {
  session->continue_with([](const GpuSession::Event&) {});
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(session));
}

}  // namespace twinvox
