#include <csetjmp>
#include <csignal>

#include "core/error.h"
#include "io/image/formats.h"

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

void read_guarded(const Path& path, const std::function<void()>& call) {
  std::signal(SIGABRT, leave_guarded_call);
  Guard guard;
  if (sigsetjmp(guard.jump, 1) != 0)
    throw InputError("{} is damaged or truncated; copy or export it again", path.string());
  call();
}

}  // namespace twinvox
