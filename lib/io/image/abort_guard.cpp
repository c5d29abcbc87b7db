#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <ctime>
#include <mutex>

#include "core/error.h"
#include "io/image/formats.h"

namespace twinvox {
namespace {

thread_local sigjmp_buf* way_out = nullptr;

/// The signals are ours only while some call is guarded, since the library's caller may have handlers of its own.
constexpr std::array guarded_signals{SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGTRAP, SIGVTALRM};
std::array<struct sigaction, NSIG> earlier_actions{};
std::mutex guards_mutex;
int guards = 0;

void leave_guarded_call(int signal) {
  if (way_out != nullptr) siglongjmp(*way_out, 1);
  sigaction(signal, &earlier_actions[signal], nullptr);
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
    if (const std::scoped_lock lock(guards_mutex); guards++ == 0)
      for (const int signal : guarded_signals) sigaction(signal, &action, &earlier_actions[signal]);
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
    if (const std::scoped_lock lock(guards_mutex); --guards == 0)
      for (const int signal : guarded_signals) sigaction(signal, &earlier_actions[signal], nullptr);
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
