#include "tests/support/backends.h"

#include "cpu/backend.h"
#include "operation/plugins.h"

namespace twinvox::test {
namespace {

Backend& gpu() {
  // Never destroyed: the CUDA runtime may be gone by then.
  static Backend* opened = [] {
    const auto plugins = find_plugins();
    if (plugins.empty()) throw BackendError(no_plugin_fault());
    return load_plugin(plugins.front()).open(0).release();
  }();
  return *opened;
}

}  // namespace

std::string why_no_gpu() {
  try {
    EXPECT_TRUE(gpu().is_gpu());
    return "";
  } catch (const BackendError& error) {
    EXPECT_EQ(std::getenv("TWINVOX_REQUIRE_GPU"), nullptr) << error.what();
    return error.what();
  }
}

void OnBackend::SetUp() {
  if (GetParam() == "cpu") return;
  TWINVOX_NEEDS_GPU();
}

Backend& OnBackend::backend_named(const std::string& name) {
  static const std::unique_ptr<Backend> processor = cpu::make_backend();
  return name == "cuda" ? gpu() : *processor;
}

}  // namespace twinvox::test
