#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>
#include <utility>

#include "backend/cards.h"
#include "core/parallel.h"
#include "ct/probes.h"
#include "io/file/file.h"
#include "operation/host.h"
#include "run/self_test.h"
#include "run/supervisor/messages.h"
#include "run/supervisor/supervisor.h"

namespace twinvox {
namespace {

/// Sends the supervisor what a job reports, and pulses for as long as any GPU or the host gets anything done.
class Relay final : public Monitor {
 public:
  Relay(Channel& channel, const GpuSession& session) : channel_(channel), session_(session) {
    std::thread([this] { pulse_forever(); }).detach();
  }

  void advance(double units) override { advanced_ += units; }
  void finished(Range units) override { channel_.send(message::Finished{units, session_.label()}); }
  void note(const std::string& text) override { channel_.send(message::Said{text, false}); }
  void warn(const std::string& text) override { channel_.send(message::Said{text, true}); }
  void add_seconds(const std::string& stage, double seconds) override {
    const std::scoped_lock lock(mutex_);
    stage_seconds_[stage] += seconds;
    ++events_;
  }

  void send_spent(bool complete) {
    const std::scoped_lock lock(mutex_);
    channel_.send(message::Spent{
        std::exchange(stage_seconds_, {}), {peak_resident_bytes(), session_.peak_device_bytes()}, complete});
  }

 private:
  [[noreturn]] void pulse_forever() {
    std::pair<std::uint64_t, std::string> last;
    for (;;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      const std::pair now(session_.activity() + events_, session_.backend().stage());
      const double advanced = advanced_.exchange(0);
      if (std::exchange(last, now) != now || advanced > 0 || host_is_working())
        channel_.send(message::Pulse{now.second, advanced});
    }
  }

  Channel& channel_;
  const GpuSession& session_;
  std::atomic<double> advanced_ = 0;
  std::atomic<std::uint64_t> events_ = 0;
  std::mutex mutex_;
  std::map<std::string, double> stage_seconds_;
};

/// The supervisor decides what an interrupt means, and a worker never outlives it.
void submit_to_supervisor() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "twinvox-worker");
  for (const int signal : {SIGINT, SIGHUP, SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  unsetenv("CUDA_DEVICE_WAITS_ON_EXCEPTION");  // It would turn a fault into a hang.
}

/// Sends the exception being handled, and ends without unwinding: after a fault, any CUDA call may hang.
[[noreturn]] void fail(Channel& channel) {
  try {
    throw;
  } catch (const BackendError& error) {
    channel.send(message::Failed{error.fault(), static_cast<int>(card_of(error))});
  } catch (const std::bad_alloc&) {
    channel.send(message::Failed{{FaultKind::out_of_memory, "allocating host memory",
                                  "the GPU worker ran out of host memory", "Lower --memory"}});
  } catch (const InputError& error) {
    channel.send(message::Aborted{error.what(), true});
  } catch (const std::exception& error) {
    channel.send(message::Aborted{error.what(), false});
  }
  _exit(1);
}

[[noreturn]] void serve_assignments(Channel& channel, GpuSession& session,
                                    std::future<std::unique_ptr<Job>>& building) {
  std::optional<Relay> relay;
  std::unique_ptr<Job> job;
  try {
    while (const std::optional<Message> received = channel.receive(true)) {
      const auto& [workspace, units, budget, partners, threads] = std::get<message::Assign>(*received);
      if (!job) {
        session.open_partners(partners);  // Before the relay's thread watches the cards.
        const HostStage stage(relay.emplace(channel, session), "read");
        job = building.get();
        if (threads > 0) set_thread_count(affordable_threads(threads));
      }
      job->work_in(Workspace(workspace));
      session.compute(*job, units, budget, *relay, job->store());
      throw_late_write_error();
      relay->send_spent(true);
    }
  } catch (const std::exception&) {
    if (relay) relay->send_spent(false);
    fail(channel);
  }
  _exit(0);
}

}  // namespace

void serve_as_worker(const MakeJob& make_job) {
  submit_to_supervisor();
  Channel channel(worker_descriptor);
  const std::optional<Message> first = channel.receive(true);
  if (!first) _exit(1);
  const auto start = std::get<message::Start>(*first);
  set_thread_count(affordable_threads(start.threads));

  std::future<std::unique_ptr<Job>> building;
  if (start.purpose == message::Purpose::job) {
    building = std::async(std::launch::async, [&] {
      std::unique_ptr<Job> job = make_job();
      job->preload();
      return job;
    });
  }
  try {
    GpuSession session({start.plugin, start.device}, ct::known_answer(), [&](const GpuSession::Event& event) {
      std::visit([&](const auto& message) { channel.send(message); }, event);
    });
    if (start.purpose == message::Purpose::job) serve_assignments(channel, session, building);
    channel.send(message::Pulse{"self-test"});
    channel.send(message::Tested{start.purpose == message::Purpose::self_test ? self_test(session.backend())
                                                                              : std::vector<ProbeResult>()});
    _exit(0);
  } catch (const std::exception&) {
    fail(channel);
  }
}

}  // namespace twinvox
