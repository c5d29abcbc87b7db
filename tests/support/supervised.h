#pragma once

#include "tests/support/program.h"

namespace twinvox::test {

/// A small scan, reconstructed in four slabs of two batches under faults (see tests/plugins/faulty_backend.h).
class Supervised : public testing::Test, protected InFolder {
 protected:
  /// One call to start, and two batches and a download for each slab.
  static constexpr int backend_calls = 13;

  void SetUp() override { make_scan(); }

  /// Runs the reconstruction, which must give the CPU's volume and tell the user of each fallback.
  nlohmann::json survive(const std::string& variables, const std::string& options = "") const {
    std::filesystem::remove(folder / "v.mha");
    const Outcome outcome = succeed(variables + " " + reconstruction + " " + options);
    EXPECT_LE(difference("v.mha", "expected.mha"), 1e-5);
    nlohmann::json report = json_in("r.json");
    for (const auto& fallback : report["fallbacks"]) {
      for (const char* part : {"cause", "stage", "remedy"})
        EXPECT_THAT(outcome.err, testing::HasSubstr(fallback[part]));
    }
    EXPECT_EQ(slices_on(report, "cpu") + slices_on(report, "cuda") + slices_on(report, "checkpoint"), 32);
    return report;
  }

  static int slices_on(const nlohmann::json& report, const std::string& backend) {
    int slices = 0;
    for (const auto& piece : report["pieces"]) slices += piece["backend"] == backend ? piece["count"].get<int>() : 0;
    return slices;
  }

  /// "kind>action" for each fallback.
  static std::vector<std::string> fallbacks_of(const nlohmann::json& report) {
    std::vector<std::string> steps;
    for (const auto& fallback : report["fallbacks"])
      steps.push_back(fallback["kind"].get<std::string>() + ">" + fallback["action"].get<std::string>());
    return steps;
  }

  const std::string reconstruction = fdk + " --divisions 4 --subsetsize 18 -o v.mha --report r.json";
};

}  // namespace twinvox::test
