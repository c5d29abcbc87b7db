#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>

#include "io/file/file.h"
#include "io/job/workspace.h"
#include "run/interrupts.h"

namespace twinvox {

/// Has a folder to this process alone, also where locks fail or cover only one node.
///
/// Besides locking the file `lock`, a holder leaves a file whose name says which process it is, and touches it every
/// second. A claim from this machine lasts as long as its process. One from elsewhere lasts as long as it is touched,
/// which needs no agreement between clocks. A holder that finds its claim gone ends its process at once.
class Claim {
 public:
  static constexpr std::chrono::seconds usual_patience{20};

  /// Throws an InputError with the text `refusal` if another process has the folder. It waits up to `patience` for a
  /// sign of life from another machine.
  Claim(const Path& folder, const std::string& refusal, std::chrono::milliseconds patience = usual_patience);
  ~Claim();

  /// Whether a file of the folder is one of those above.
  static bool owns(const Path& file);
  /// Ends the process if another has taken the folder over, as it may while this one is suspended.
  void confirm() const;

 private:
  void withdraw();

  File lock_;
  Path file_;
  std::jthread heartbeat_;
};

/// A workspace that this process has to itself, and removes when it is done or interrupted.
class ClaimedFolder {
 public:
  /// Keeps what an earlier run left there. Throws an InputError if another run is using it.
  explicit ClaimedFolder(const Path& folder);
  ~ClaimedFolder();

  const Workspace& workspace() const { return workspace_; }
  void empty() const;
  /// Before anything is published from it. See Claim::confirm().
  void confirm() const { claim_->confirm(); }
  /// Whether the folder outlasts this object.
  void keep(bool kept) { kept_ = kept; }

 private:
  void release();

  Workspace workspace_;
  std::optional<Claim> claim_;
  std::atomic<bool> kept_ = true;
  OnInterrupt on_interrupt_;
};

}  // namespace twinvox
