#include "io/abort_guard.h"

#include <csetjmp>
#include <csignal>

namespace twinvox {
namespace {

thread_local sigjmp_buf* way_out = nullptr;

// If this returns, abort() ends the process as usual.
void leave_guarded_call(int /*signal*/) {
  if (way_out != nullptr) siglongjmp(*way_out, 1);
}

struct Guard {
  Guard() { way_out = &jump; }
  ~Guard() { way_out = nullptr; }
  sigjmp_buf jump{};
};

}  // namespace

bool runs_without_abort(const std::function<void()>& call) {
  std::signal(SIGABRT, leave_guarded_call);
  Guard guard;
  if (sigsetjmp(guard.jump, 1) != 0) return false;
  call();
  return true;
}

}  // namespace twinvox
