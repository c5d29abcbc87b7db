// A libcuda.so.1 that misbehaves as TWINVOX_TEST_DRIVER says.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

std::string_view behaviour() {
  const char* name = std::getenv("TWINVOX_TEST_DRIVER");
  return name == nullptr ? "" : name;
}

__attribute__((constructor)) void misbehave_on_loading() {
  if (behaviour() == "abort") {
    std::fputs("fake driver: giving up\n", stderr);
    std::abort();
  }
  if (behaviour() == "segfault") std::raise(SIGSEGV);
  if (behaviour() == "exit") _exit(0);
  while (behaviour() == "hang") pause();
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int cuDriverGetVersion(int* version) {
  constexpr int stub_library = 34;
  if (behaviour() == "stub") return stub_library;
  *version = 11040;
  return 0;
}
