#pragma once

#include <atomic>
#include <optional>

#include "io/job/workspace.h"
#include "run/interrupts.h"
#include "run/workspace/claim.h"

namespace twinvox {

/// A workspace that this process has to itself, and removes when it is done or interrupted.
class ClaimedFolder {
 public:
  /// Keeps what an earlier run left there. Throws an InputError if another run is using it.
  explicit ClaimedFolder(const Path& folder);
  ClaimedFolder(const ClaimedFolder&) = delete;
  ClaimedFolder& operator=(const ClaimedFolder&) = delete;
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
