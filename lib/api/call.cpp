#include "api/call.h"

#include <dlfcn.h>

#include <future>

#include "api/checks.h"
#include "api/hidden.h"
#include "core/parallel.h"
#include "cpu/backend.h"
#include "run/gpu_session.h"
#include "run/host.h"
#include "run/plugins.h"

namespace twinvox::v1 {

struct RunOptions::Values {
  Backend backend = Backend::automatic;
  int device = best_device;
  int threads = 0;
  int64_t gpu_bytes = 0;
};

struct Report::Values {
  Backend backend = Backend::cpu;
  std::string device;
  std::vector<Fallback> fallbacks;
  std::vector<std::string> warnings;
};

namespace {

/// Found while the library is loaded, since its name may be relative to a folder that the caller later leaves.
const Path plugin_folder = [] {
  Dl_info library{};
  dladdr(&plugin_folder, &library);
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored).parent_path() / "twinvox";
}();

/// Lets a GpuSession do work that has no files.
class WorkAsJob final : public Job {
 public:
  explicit WorkAsJob(const Work& work) : work_(work) {}

  const JobOutline& outline() const override { return outline_; }
  bool can_resume(const Workspace&, const RangeSet&) const override { return false; }
  std::uint32_t checksum(const Workspace&, Range) const override { return 0; }
  void prepare(const Workspace&, const Limits&, Monitor&) override {}
  void compute(twinvox::Backend& backend, Range units, const Workspace&, const Limits& limits,
               Monitor& monitor) override {
    work_.compute(backend, units, limits, monitor);
  }
  void finish(const Workspace&, Monitor&) override {}

 private:
  const Work& work_;
  JobOutline outline_;
};

/// Takes some work to the GPU and, with what is left, to the CPU.
class Attempts final : public Monitor {
 public:
  Attempts(const Work& work, const RunOptions& options) : work_(work), options_(options) {}

  Report run() {
    for (const std::string& warning : work_.findings.warnings) warn(warning);
    const Backend wanted = Hidden::values_of(options_).backend;
    if (const std::optional<Fault> fault = wanted == Backend::cpu ? std::nullopt : try_plugins()) {
      if (wanted == Backend::cuda) throw BackendError(describe(*fault));
      fell_back(*fault, "cpu");
    }
    for (const Range units : unfinished()) {
      backend_ = Backend::cpu;
      device_ = processor_name();
      work_.compute(*cpu::make_backend(), units, {{host_buffer_budget(host_limit()), 0}}, *this);
    }
    return Hidden::changed(Report(), [&](auto& values) { values = {backend_, device_, fallbacks_, warnings_}; });
  }

  void finished(Range units) override {
    const std::scoped_lock lock(mutex_);
    finished_.add(units);
  }

  void warn(const std::string& text) override {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::count(warnings_, text) == 0) warnings_.push_back(text);
  }

 private:
  static int64_t host_limit() { return resident_bytes() + available_memory() / 10 * 8; }
  std::vector<Range> unfinished() const { return finished_.missing_from({0, work_.units}); }

  void fell_back(const Fault& fault, const char* action) {
    const std::scoped_lock lock(mutex_);
    fallbacks_.push_back({name_of(fault.kind), action, describe(fault)});
  }

  /// Returns the fault that ended the last try, if none succeeded.
  std::optional<Fault> try_plugins() {
    const std::vector<Path> plugins = find_plugins(plugin_folder);
    for (const Path& plugin : plugins) {
      try {
        compute_with(plugin);
        return std::nullopt;
      } catch (const twinvox::BackendError& error) {
        using enum FaultKind;
        const FaultKind kind = error.fault().kind;
        const bool another_may_work =
            kind == bad_plugin || kind == old_driver || kind == wrong_architecture || kind == wrong_answer;
        if (!another_may_work || &plugin == &plugins.back()) return error.fault();
        fell_back(error.fault(), "other_plugin");
      }
    }
    return no_plugin_fault(plugin_folder);
  }

  void compute_with(const Path& plugin) {
    const auto& chosen = Hidden::values_of(options_);
    GpuSession session({.plugin = plugin.string(), .device = chosen.device}, [this](const Message& told) {
      if (const auto* listed = std::get_if<message::Listed>(&told)) device_ = label_of(listed->devices[listed->chosen]);
      if (const auto* shrank = std::get_if<message::Shrank>(&told)) fell_back(shrank->fault, "smaller_pieces");
    });
    backend_ = Backend::cuda;
    WorkAsJob job(work_);
    for (const Range units : unfinished())
      session.compute(job, {.units = units, .host_bytes = host_limit(), .gpu_bytes = chosen.gpu_bytes}, *this);
  }

  const Work& work_;
  const RunOptions& options_;
  std::mutex mutex_;
  RangeSet finished_;
  Backend backend_ = Backend::cpu;
  std::string device_;
  std::vector<Fallback> fallbacks_;
  std::vector<std::string> warnings_;
};

/// The count also limits the caller's own use of oneTBB, so it must not outlast the call.
class ThreadsForCall {
 public:
  explicit ThreadsForCall(int count) {
    set_thread_count(affordable_threads(count > 0 ? count : default_thread_count()));
  }
  ThreadsForCall(const ThreadsForCall&) = delete;
  ThreadsForCall& operator=(const ThreadsForCall&) = delete;
  ~ThreadsForCall() { set_thread_count(before_); }

 private:
  int before_ = thread_count();
};

}  // namespace

Report call(const RunOptions& options, const std::function<Work()>& prepare) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  const auto compute = [&] {
    const ThreadsForCall threads(Hidden::values_of(options).threads);
    const Work work = prepare();
    return Attempts(work, options).run();
  };
  try {
    // CUDA's current device belongs to a thread, so a thread of our own leaves the caller's alone.
    return std::async(std::launch::async, compute).get();
  } catch (const twinvox::InputError& error) {
    throw InputError(error.what());
  }
}

const char* version() { return TWINVOX_VERSION; }

RunOptions RunOptions::with_backend(Backend backend) const {
  return Hidden::changed(*this, [&](Values& values) { values.backend = backend; });
}

RunOptions RunOptions::with_device(int index) const {
  check_between("the device", index, 0, 9999);
  return Hidden::changed(*this, [&](Values& values) { values.device = index; });
}

RunOptions RunOptions::with_threads(int count) const {
  check_between("the number of threads", count, 1, 1024);
  return Hidden::changed(*this, [&](Values& values) { values.threads = count; });
}

RunOptions RunOptions::with_gpu_memory(std::int64_t bytes) const {
  if (bytes < 1) refuse("the limit on GPU memory is {}; give a positive number of bytes", bytes);
  return Hidden::changed(*this, [&](Values& values) { values.gpu_bytes = bytes; });
}

Backend Report::backend() const { return Hidden::values_of(*this).backend; }
std::string Report::device() const { return Hidden::values_of(*this).device; }
std::vector<Fallback> Report::fallbacks() const { return Hidden::values_of(*this).fallbacks; }
std::vector<std::string> Report::warnings() const { return Hidden::values_of(*this).warnings; }

}  // namespace twinvox::v1
