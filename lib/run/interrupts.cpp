#include "run/interrupts.h"

#include <unistd.h>

#include <csignal>
#include <set>
#include <thread>

namespace twinvox {
namespace {

struct Registry {
  std::recursive_mutex mutex;
  std::set<const OnInterrupt*> entries;
};

// Never destroyed, since a signal may come while the process exits.
Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

void await_interrupt(sigset_t signals) {
  int signal = 0;
  sigwait(&signals, &signal);
  const auto held = hold_interrupts();
  for (const OnInterrupt::Phase phase : {OnInterrupt::Phase::stop_workers, OnInterrupt::Phase::remove_files}) {
    for (const OnInterrupt* entry : registry().entries) {
      if (entry->phase == phase) entry->clean_up();
    }
  }
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  raise(signal);
  _exit(128 + signal);  // The first process of a container does not die of the signal.
}

}  // namespace

void handle_interrupts() {
  // These become errors of the write that caused them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // An inherited "ignore" would hide how a worker ended.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM}) {
    struct sigaction current{};
    sigaction(signal, nullptr, &current);
    if (current.sa_handler != SIG_IGN) sigaddset(&signals, signal);  // Respects nohup.
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(await_interrupt, signals).detach();
}

std::unique_lock<std::recursive_mutex> hold_interrupts() { return std::unique_lock(registry().mutex); }

OnInterrupt::OnInterrupt(Phase when, std::function<void()> action) : phase(when), clean_up(std::move(action)) {
  const auto held = hold_interrupts();
  registry().entries.insert(this);
}

OnInterrupt::~OnInterrupt() {
  const auto held = hold_interrupts();
  registry().entries.erase(this);
}

}  // namespace twinvox
