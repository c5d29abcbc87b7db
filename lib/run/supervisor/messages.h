#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <variant>

#include "operation/gpu_session.h"

// What a supervisor and its worker tell each other. Both are the same executable, so nothing here is a stored format.

namespace twinvox {

namespace message {

enum class Purpose { job, examine, self_test };

/// To the worker, first.
struct Start {
  Purpose purpose = Purpose::job;
  std::string plugin;
  int device = best_device;
  int threads = 1;
};

/// To the worker: compute these units.
struct Assign {
  std::string workspace;
  Range units;
  GpuBudget budget;
  // These count only in a worker's first assignment.
  std::vector<CardAddress> partners;
  int threads = 0;  ///< If not zero, it replaces the number that the worker started with.
};

struct Tested {
  std::vector<ProbeResult> results;
};

struct Said {
  std::string text;
  bool is_warning = false;
};

struct Finished {
  Range units;
  std::string device;
};

/// The assignment is over; unless a Failed follows, it is complete.
struct Spent {
  std::map<std::string, double> stage_seconds;
  Memory peak;
  bool complete = false;
};

/// The GPU failed, and the worker ends.
struct Failed {
  static constexpr int unknown_card = -1;

  Fault fault;
  int card = unknown_card;  ///< Which of the worker's cards it was, as a CardError counts them.
};

/// The job failed, and would on any backend.
struct Aborted {
  std::string text;
  bool is_input_error = false;
};

}  // namespace message

using Message = std::variant<message::Start, message::Assign, message::Pulse, message::Loaded, message::Listed,
                             message::Ready, message::Tested, message::Said, message::Shrank, message::Finished,
                             message::Spent, message::Failed, message::Aborted>;

/// One end of a socket. Any thread may send; one receives.
class Channel {
 public:
  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  ~Channel();

  int descriptor() const { return descriptor_; }
  /// A peer that is gone shows when receiving.
  void send(const Message& message);
  /// The next message. Without one, is_closed() tells whether more may come.
  std::optional<Message> receive(bool wait);
  bool is_closed() const { return closed_; }

 private:
  int descriptor_;
  std::mutex sending_;
  std::string received_;
  bool closed_ = false;
};

}  // namespace twinvox
