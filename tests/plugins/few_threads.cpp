// Preloaded, this lets only TWINVOX_TEST_THREADS threads run beside the first, as `ulimit -u` does for all but root.

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <memory>

namespace {

std::atomic<long> running = 0;

struct Start {
  void* (*function)(void*);
  void* argument;
};

void* run_and_count(void* given) {
  const std::unique_ptr<Start> start(static_cast<Start*>(given));
  void* const result = start->function(start->argument);
  --running;
  return result;
}

}  // namespace

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                              void* argument) {
  static const auto create = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  if (++running <= std::strtol(std::getenv("TWINVOX_TEST_THREADS"), nullptr, 10))
    return create(thread, attributes, run_and_count, new (std::nothrow) Start{function, argument});
  --running;
  return EAGAIN;
}
