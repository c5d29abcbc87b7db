#pragma once

#include <chrono>
#include <optional>
#include <thread>

#include "io/file/file.h"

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
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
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

}  // namespace twinvox
