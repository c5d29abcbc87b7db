#include "api/values.h"

namespace twinvox::v1 {

void check_between(const char* name, double value, double low, double high) {
  if (!(value >= low && value <= high)) refuse("{} is {:g}; give a value from {:g} to {:g}", name, value, low, high);
}

void check_length(const char* name, std::size_t length, std::int64_t needed) {
  if (std::cmp_not_equal(length, needed)) refuse("{} has {} elements, and the sizes call for {}", name, length, needed);
}

void check_apart(std::span<const std::byte> input, std::span<const std::byte> output) {
  const std::less<> is_before;
  if (is_before(input.data(), output.data() + output.size()) && is_before(output.data(), input.data() + input.size()))
    refuse("the output overlaps the input; give it an array of its own");
}

std::string lasting_harm_of(const Fault& fault) {
  using enum FaultKind;
  if (fault.kind != kernel_fault && fault.kind != watchdog && fault.kind != hardware_fault) return {};
  return ". The fault has spoiled the card's context, which all CUDA code in this process shares, PyTorch and CuPy "
         "too. Arrays on the card are lost; restart the process to use it again";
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

RunOptions RunOptions::with_memory(std::int64_t bytes) const {
  if (bytes < 1) refuse("the limit on memory is {}; give a positive number of bytes", bytes);
  return Hidden::changed(*this, [&](Values& values) { values.memory = bytes; });
}

RunOptions RunOptions::with_progress(std::function<void(double)> progress) const {
  return Hidden::changed(*this, [&](Values& values) { values.progress = std::move(progress); });
}

RunOptions RunOptions::with_checkpoints(const std::string& folder) const {
  if (folder.empty()) refuse("the folder for checkpoints has no name; give one");
  return Hidden::changed(*this, [&](Values& values) { values.checkpoints = folder; });
}

RunOptions RunOptions::with_stream(void* stream, bool waits) const {
  constexpr std::uintptr_t per_thread_stream = 2;
  if (reinterpret_cast<std::uintptr_t>(stream) == per_thread_stream)
    refuse("cudaStreamPerThread means another stream on the library's threads; create a stream, and give that");
  return Hidden::changed(*this, [&](Values& values) { values.stream = stream, values.waits = waits; });
}

Backend Report::backend() const { return Hidden::values_of(*this).backend; }
std::string Report::device() const { return Hidden::values_of(*this).device; }
std::vector<Fallback> Report::fallbacks() const { return Hidden::values_of(*this).fallbacks; }
std::vector<std::string> Report::warnings() const { return Hidden::values_of(*this).warnings; }
std::vector<std::string> Report::fallback_warnings() const { return Hidden::values_of(*this).fallback_warnings; }
std::vector<std::string> Report::notes() const { return Hidden::values_of(*this).notes; }
std::map<std::string, double> Report::figures() const { return Hidden::values_of(*this).figures; }

}  // namespace twinvox::v1
