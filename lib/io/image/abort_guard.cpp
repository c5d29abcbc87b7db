#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <ctime>

#include "core/error.h"
#include "io/image/formats.h"

namespace twinvox {
namespace {

thread_local sigjmp_buf* way_out = nullptr;

void leave_guarded_call(int signal) {
  if (way_out != nullptr) siglongjmp(*way_out, 1);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// Lets the handler run even if endless recursion has used up this thread's stack.
struct SpareStack {
  SpareStack() {
    const stack_t stack{.ss_sp = bytes.data(), .ss_size = bytes.size()};
    sigaltstack(&stack, &earlier);
  }
  ~SpareStack() { sigaltstack(&earlier, nullptr); }

  std::vector<char> bytes = std::vector<char>(64 << 10);
  stack_t earlier{};
};

class Guard {
 public:
  explicit Guard(int most_seconds) {
    thread_local const SpareStack spare;
    struct sigaction action{};
    action.sa_handler = leave_guarded_call;
    action.sa_flags = SA_ONSTACK;
    for (const int signal : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGTRAP, SIGVTALRM}) sigaction(signal, &action, nullptr);
    sigevent event{.sigev_signo = SIGVTALRM, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    has_timer_ = most_seconds > 0 && timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
    const itimerspec limit{.it_value = {.tv_sec = most_seconds}};
    if (has_timer_) timer_settime(timer_, 0, &limit, nullptr);
    way_out = &jump;
  }
  ~Guard() {
    if (has_timer_) timer_delete(timer_);
    way_out = nullptr;
  }

  sigjmp_buf jump{};

 private:
  timer_t timer_{};
  bool has_timer_;
};

}  // namespace

void read_guarded(const Path& path, const std::function<void()>& call, int most_seconds) {
  Guard guard(most_seconds);
  if (sigsetjmp(guard.jump, 1) != 0)
    throw InputError("{} is damaged or truncated; copy or export it again", path.string());
  call();
}

}  // namespace twinvox
