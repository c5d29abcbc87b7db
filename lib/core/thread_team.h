#pragma once

#include <atomic>
#include <future>
#include <memory>

namespace twinvox {

/// Ends the work of a team that was told to stop.
class Stopped : public std::exception {};

/// Threads of its own for one computation among several in a process. It can be stopped between any two tasks.
class ThreadTeam {
 public:
  explicit ThreadTeam(int threads);
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ~ThreadTeam();

  /// Null if this thread works for none.
  static ThreadTeam* current();

  int size() const { return size_; }
  /// Any thread may call it.
  void stop() { is_stopped_ = true; }
  void throw_if_stopped() const {
    if (is_stopped_) throw Stopped();
  }
  /// Calls `runner` so many times, side by side.
  void run(int runners, const std::function<void()>& runner);

  /// While it lasts, this thread works for a team.
  class Membership {
   public:
    explicit Membership(ThreadTeam* team);
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;
    ~Membership();

   private:
    ThreadTeam* before_;
  };

 private:
  struct Arena;
  int size_;
  std::unique_ptr<Arena> arena_;
  std::atomic<bool> is_stopped_ = false;
};

/// Starts a thread that works for a team, by default for the same one as this thread.
template <typename Task>
auto in_background(Task task, ThreadTeam* team = ThreadTeam::current()) {
  return std::async(std::launch::async, [task = std::move(task), team] {
    const ThreadTeam::Membership membership(team);
    return task();
  });
}

}  // namespace twinvox
