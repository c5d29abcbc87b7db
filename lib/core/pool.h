#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace twinvox {

/// Lends up to `most` reusable items to threads, longest idle first, and makes each when it is first wanted.
template <typename Item>
class Pool {
 public:
  struct GiveBack {
    Pool* pool;
    void operator()(Item* item) const { pool->give_back(item); }
  };
  using Loan = std::unique_ptr<Item, GiveBack>;

  Pool(int most, std::function<std::unique_ptr<Item>()> make) : unmade_(most), make_(std::move(make)) {}

  /// Waits if every item is on loan.
  Loan borrow() {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [&] { return unmade_ > 0 || !idle_.empty(); });
    if (unmade_ > 0 && idle_.size() < 2) {
      Loan made(make_().release(), {this});
      --unmade_;
      return made;
    }
    Loan loan(idle_.front().release(), {this});
    idle_.pop_front();
    return loan;
  }

 private:
  void give_back(Item* item) {
    const std::scoped_lock lock(mutex_);
    idle_.emplace_back(item);
    returned_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable returned_;
  std::deque<std::unique_ptr<Item>> idle_;
  int unmade_;
  std::function<std::unique_ptr<Item>()> make_;
};

}  // namespace twinvox
