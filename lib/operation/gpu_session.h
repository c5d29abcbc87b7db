#pragma once

#include <mutex>
#include <variant>

#include "backend/plugin.h"
#include "operation/operation.h"
#include "operation/probe.h"

namespace twinvox {

/// Stands for the fastest card where an index is expected.
inline constexpr int best_device = -1;

namespace message {

/// A sign of life.
struct Pulse {
  std::string stage;
  double advanced = 0;
};

struct Loaded {
  PluginInfo plugin;
  std::string driver_version;
};

struct Listed {
  std::vector<DeviceInfo> devices;
  int chosen = 0;
};

/// The card has given the known answer.
struct Ready {
  std::int64_t free_bytes = 0;
  double seconds = 0;
};

struct Shrank {
  Fault fault;
  std::string device;
};

}  // namespace message

/// What one session may use.
struct GpuBudget {
  std::int64_t host_bytes = 0;
  std::int64_t gpu_bytes = 0;  ///< The user's limit; 0 for none.
  int sharers = 1;             ///< The sessions on this card.
  bool frequent_checkpoints = false;
};

/// A card, and the file of the plug-in through which it is used.
struct CardAddress {
  std::string plugin;
  int device = best_device;
};

/// One card, and perhaps partners of it, opened and checked in this process, computing in pieces that fit them.
class GpuSession {
 public:
  using Event = std::variant<message::Pulse, message::Loaded, message::Listed, message::Ready, message::Shrank>;

  /// `tell` hears each step, and may be called from any thread. Throws a BackendError if the card is unusable, or its
  /// answer to the probe is not the CPU's.
  GpuSession(const CardAddress& address, Probe known_answer, std::function<void(const Event&)> tell);

  /// Whether opening this address would give the same card through the same plug-in.
  bool serves(const CardAddress& address) const;
  /// For another run, which hears of the card as if it had just been opened.
  void continue_with(std::function<void(const Event&)> tell);

  /// Opens and checks more cards, of which `tell` hears only pulses. Throws a CardError if one is unusable.
  void open_partners(std::span<const CardAddress> partners);

  /// Of the first card.
  Backend& backend() const { return *cards_.front().backend; }
  /// Grows whenever any card completes something.
  std::uint64_t activity() const;
  /// The most that buffers have held on one card.
  std::int64_t peak_device_bytes() const;
  /// Names the first card, and the partners that have computed anything.
  std::string label() const;

  /// Halves a card's pieces whenever its memory runs out, until none is left to halve.
  void compute(Operation& operation, Range units, const GpuBudget& budget, Monitor& monitor, Store& store);

 private:
  struct Card {
    DeviceInfo info;
    message::Listed listed;
    std::unique_ptr<Backend> backend;
    std::uint64_t checked_activity = 0;  // That of the known-answer check.
  };

  Card open(const CardAddress& address, const std::function<void(const Event&)>& tell) const;

  std::string plugin_;
  Probe known_answer_;
  std::function<void(const Event&)> tell_;
  std::vector<Card> cards_;
};

/// Keeps sound sessions from one run to the next, so that a process opens and checks a card once. Any thread may call.
class IdleSessions {
 public:
  /// Opens one if none is idle.
  std::unique_ptr<GpuSession> take(const CardAddress& address, const Probe& known_answer,
                                   const std::function<void(const GpuSession::Event&)>& tell);
  void keep(std::unique_ptr<GpuSession> session);
  /// The number of the process that has opened a card, which a forked child inherits; 0 if none has.
  int opener() const { return opener_; }

 private:
  std::atomic<int> opener_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<GpuSession>> idle_;
};

}  // namespace twinvox
