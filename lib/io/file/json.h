#pragma once

#include <nlohmann/json.hpp>

namespace twinvox {

using Json = nlohmann::ordered_json;

/// File names need not be UTF-8, and must not stop a report from being written.
inline std::string json_text(const auto& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// With the replacement character for each byte that is not UTF-8.
inline std::string valid_utf8(std::string_view text) { return Json::parse(json_text(Json(text))).get<std::string>(); }

}  // namespace twinvox
