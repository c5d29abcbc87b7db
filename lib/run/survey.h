#pragma once

#include <filesystem>

#include "run/messages.h"

namespace twinvox {

struct SurveyedPlugin {
  std::filesystem::path path;
  PluginInfo info;
  std::optional<Fault> fault;  ///< Why it found no card.
};

struct SurveyedGpu {
  DeviceInfo info;
  std::filesystem::path plugin;  ///< The one that works, or else the last one tried.
  std::optional<std::int64_t> free_bytes;
  std::string known_answer = "not run";
  std::optional<Fault> fault;  ///< Why it is unusable.
  std::vector<ProbeResult> self_test;

  bool failed_self_test() const;
};

/// What this machine can compute on.
struct Survey {
  std::string processor, vector_instructions;
  int threads = 0;
  std::int64_t available_bytes = 0;
  std::string driver_version;
  std::vector<SurveyedPlugin> plugins;
  std::vector<SurveyedGpu> gpus;
  std::optional<Fault> fault;  ///< Why no card is listed.
};

/// Tries every plug-in and card in worker processes, so that no driver can crash or hang the caller.
Survey survey_devices(bool with_self_test, double timeout);

std::string text_of(const Survey& survey);
std::string json_of(const Survey& survey);

}  // namespace twinvox
