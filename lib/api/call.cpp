#include "api/call.h"

#include <dlfcn.h>

#include <future>

#include "core/finite.h"
#include "core/parallel.h"
#include "ct/probes.h"
#include "operation/host.h"
#include "operation/runner.h"

namespace twinvox::v1 {

struct RunOptions::Values : RunSettings {
  std::optional<int> wanted_threads;
};

struct Report::Values {
  Backend backend = Backend::cpu;
  std::string device;
  std::vector<Fallback> fallbacks;
  std::vector<std::string> warnings;
};

namespace {

/// Found while the library is loaded, since its name may be relative to a folder that the caller later leaves.
const std::filesystem::path plugin_folder = [] {
  Dl_info library{};
  dladdr(&plugin_folder, &library);
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored).parent_path() / "twinvox";
}();

Report report_from(const RunRecord& record) {
  return Hidden::changed(Report(), [&](auto& values) {
    const Place& last = record.pieces.back().place;
    values.backend = last.backend == "cpu" ? Backend::cpu : Backend::cuda;
    values.device = values.backend == Backend::cpu ? processor_name() : last.device;
    for (const auto& [fault, device, reaction] : record.fallbacks)
      values.fallbacks.push_back({name_of(fault.kind), name_of(reaction), describe(fault)});
    values.warnings = record.findings.warnings;
  });
}

Report run_in_process(Operation& operation, const Findings& findings, const RunSettings& settings) {
  Display nowhere;
  RunLog log(nowhere);
  std::unique_ptr<Gpus> gpus;
  if (settings.backend.kind != BackendChoice::Kind::cpu)
    gpus = in_process_gpus(settings, plugin_folder, ct::known_answer(), log);
  announce(operation.outline(), findings, settings, log);
  log.begin(operation.outline().units, {});
  MemoryStore store;
  run(operation, store, settings, gpus.get(), log);
  return report_from(log.record());
}

/// The count also limits the caller's own use of oneTBB, so it must not outlast the call.
class ThreadsForCall {
 public:
  explicit ThreadsForCall(int count) { set_thread_count(count); }
  ThreadsForCall(const ThreadsForCall&) = delete;
  ThreadsForCall& operator=(const ThreadsForCall&) = delete;
  ~ThreadsForCall() { set_thread_count(before_); }

 private:
  int before_ = thread_count();
};

}  // namespace

void check_between(const char* name, double value, double low, double high) {
  if (!(value >= low && value <= high)) refuse("{} is {:g}; give a value from {:g} to {:g}", name, value, low, high);
}

void check_length(const char* name, std::size_t length, std::int64_t needed) {
  if (std::cmp_not_equal(length, needed)) refuse("{} has {} elements, and the sizes call for {}", name, length, needed);
}

void check_finite(const char* name, std::span<const float> values) {
  const std::vector<Range> parts = split({0, std::ssize(values)}, 1 << 20);
  parallel_for(std::ssize(parts), [&](int64_t index) {
    const std::span<const float> part = values.subspan(parts[index].begin, parts[index].size());
    if (all_finite(part)) return;
    const float& bad = *std::ranges::find_if_not(part, [](float value) { return std::isfinite(value); });
    refuse("{}[{}] is {}, which would spoil the whole result; replace such values", name, &bad - values.data(), bad);
  });
}

void check_apart(std::span<const float> input, std::span<const float> output) {
  const std::less<> is_before;
  if (is_before(input.data(), output.data() + output.size()) && is_before(output.data(), input.data() + input.size()))
    refuse("the output overlaps the input; give it an array of its own");
}

Report call(const RunOptions& options, const std::function<Operation&(Findings&)>& make) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  const auto compute = [&] {
    const auto& given = Hidden::values_of(options);
    RunSettings settings = given;
    settings.threads = affordable_threads(given.wanted_threads.value_or(default_thread_count()));
    const ThreadsForCall threads(settings.threads);
    Findings findings;
    return run_in_process(make(findings), findings, settings);
  };
  try {
    // CUDA's current device belongs to a thread, so a thread of our own leaves the caller's alone.
    return std::async(std::launch::async, compute).get();
  } catch (const twinvox::InputError& error) {
    throw InputError(error.what());
  } catch (const twinvox::BackendError& error) {
    throw BackendError(error.what());
  }
}

const char* version() { return TWINVOX_VERSION; }

RunOptions RunOptions::with_backend(Backend backend) const {
  using enum BackendChoice::Kind;
  return Hidden::changed(*this, [&](Values& values) {
    values.backend.kind = backend == Backend::cpu ? cpu : backend == Backend::cuda ? cuda : automatic;
  });
}

RunOptions RunOptions::with_device(int index) const {
  check_between("the device", index, 0, 9999);
  return Hidden::changed(*this, [&](Values& values) { values.backend.devices = {index}; });
}

RunOptions RunOptions::with_threads(int count) const {
  check_between("the number of threads", count, 1, 1024);
  return Hidden::changed(*this, [&](Values& values) { values.wanted_threads = count; });
}

RunOptions RunOptions::with_gpu_memory(std::int64_t bytes) const {
  if (bytes < 1) refuse("the limit on GPU memory is {}; give a positive number of bytes", bytes);
  return Hidden::changed(*this, [&](Values& values) { values.gpu_memory = bytes; });
}

Backend Report::backend() const { return Hidden::values_of(*this).backend; }
std::string Report::device() const { return Hidden::values_of(*this).device; }
std::vector<Fallback> Report::fallbacks() const { return Hidden::values_of(*this).fallbacks; }
std::vector<std::string> Report::warnings() const { return Hidden::values_of(*this).warnings; }

}  // namespace twinvox::v1
