#pragma once

#include <string>

namespace twinvox {

/// Loads libtwinvox-NAME.so for good, and returns its function twinvox_NAME. Libraries that few runs need lie behind
/// such modules, so that the others do not wait for them to load.
void* module_entry(const std::string& name);

/// The module's table of calls.
template <typename Table>
const Table& load_module(const std::string& name) {
  static const Table* const table = reinterpret_cast<const Table* (*)()>(module_entry(name))();
  return *table;
}

}  // namespace twinvox
