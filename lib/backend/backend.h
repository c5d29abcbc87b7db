#pragma once

#include <cstdint>
#include <limits>
#include <string>

namespace twinvox {

class CallerMemory;
class CtOperations;
class DwiOperations;
class Loops;
class RegistrationOperations;

/// Bytes on each side of the bus.
struct Memory {
  std::int64_t host = 0;
  std::int64_t device = 0;
};

/// What a computation may use.
struct Limits {
  Memory memory{std::numeric_limits<std::int64_t>::max(), std::numeric_limits<std::int64_t>::max()};
  bool frequent_checkpoints = false;  ///< Prefer more, smaller pieces, so that an interruption loses little.
  bool may_continue = true;           ///< Whether another backend or a later run could take up unfinished work.
};

/// One place to compute: the CPU, or one GPU. Its operations throw BackendError when it fails.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual bool is_gpu() const = 0;
  virtual CtOperations& ct() = 0;
  virtual DwiOperations& dwi() = 0;
  virtual RegistrationOperations& registration() = 0;
  /// Memory, and element-wise steps over it (backend/loops.h). Their faults are blamed on `stage`, which must be a
  /// literal, until the next call.
  virtual Loops& loops(const char* stage) = 0;
  /// Null on the CPU.
  virtual CallerMemory* caller_memory() { return nullptr; }

  /// Device memory that could be allocated now. It promises nothing: other processes share the card.
  virtual std::int64_t free_device_bytes() { return 0; }
  /// An estimate of what the driver holds for this process, besides its buffers.
  virtual std::int64_t context_bytes() const { return 0; }
  /// The most that buffers have held at once.
  virtual std::int64_t peak_device_bytes() const { return 0; }

  /// Grows whenever the device completes something. Any thread may ask, and it never blocks.
  virtual std::uint64_t activity() const { return 0; }
  /// What the device is working on, or last worked on. Any thread may ask, and it never blocks.
  virtual std::string stage() const { return "computing"; }
};

/// A card that shares the work of another, and the bytes that its buffers may take.
struct Partner {
  Backend& backend;
  std::int64_t device_bytes;
};

}  // namespace twinvox
