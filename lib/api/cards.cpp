#include "api/cards.h"

#include <unistd.h>

#include "api/values.h"
#include "ct/probes.h"

namespace twinvox::v1 {

IdleSessions& idle_sessions() {
  // Never destroyed, since CUDA may have shut down by then.
  static auto* const sessions = new IdleSessions;
  return *sessions;
}

bool is_forked_after_call() {
  static const pid_t first_caller = getpid();
  return getpid() != first_caller;
}

std::optional<Fault> fault_of_fork() {
  if (const pid_t opener = idle_sessions().opener(); opener == 0 || opener == getpid()) return std::nullopt;
  return Fault{FaultKind::other, "starting the driver", "this process was forked after its parent had started CUDA",
               "To use the GPU, start it afresh, as Python's start method 'spawn' does"};
}

std::shared_ptr<SharedCard> SharedCard::open(int index, RunLog& log) {
  if (const std::optional<Fault> fault = fault_of_fork()) throw twinvox::BackendError(*fault);
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<SharedCard>> cards;
  const std::scoped_lock lock(mutex);
  if (std::shared_ptr<SharedCard> card = cards[index].lock()) return card;
  const RunSettings settings{.backend = {BackendChoice::Kind::cuda, {index}}};
  std::unique_ptr<GpuSession> session =
      InProcessGpus(settings, ct::known_answer(), idle_sessions(), log).take_session();
  if (session->backend().caller_memory() == nullptr) refuse("cuda:{} holds no arrays; give them on the host", index);
  auto card = std::make_shared<SharedCard>(std::move(session), index);
  cards[index] = card;
  return card;
}

SharedCard::SharedCard(std::unique_ptr<GpuSession> session, int index) : session_(std::move(session)), index_(index) {}

SharedCard::~SharedCard() {
  release_on(*this, [this] {
    scratch_ = {};
    memory().wait();  // After a fault this throws, and the session is not kept.
    idle_sessions().keep(std::move(session_));
  });
}

void SharedCard::check_holds(std::span<const float> samples, const std::string& name) const {
  if (!memory().holds(&samples.front()) || !memory().holds(&samples.back()))
    refuse("{} does not lie in the memory of cuda:{}; give the card that holds it", name, index_);
}

bool SharedCard::all_finite(std::span<const float> samples) {
  const std::scoped_lock lock(mutex_);
  return std::isfinite(backend().loops("checking the samples").sum(std::ssize(samples), Magnitude{samples.data()}));
}

float* SharedCard::scratch(int64_t floats) {
  if (floats <= scratch_floats_) return scratch_.data();
  scratch_ = {}, scratch_floats_ = 0;
  try {
    scratch_ = Buffer<float>(backend().loops("allocating memory"), floats);
  } catch (const twinvox::BackendError& error) {
    if (error.fault().kind != FaultKind::out_of_memory) throw;
    return nullptr;
  }
  scratch_floats_ = floats;
  return scratch_.data();
}

void release_on(const SharedCard& card, const std::function<void()>& release) noexcept {
  // The future keeps any error, since nothing can be done about a card that fails now.
  std::async(std::launch::async, [&] {
    card.backend().loops("freeing memory");
    release();
  }).wait();
}

}  // namespace twinvox::v1
