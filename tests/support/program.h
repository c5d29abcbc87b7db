#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/data.h"

namespace twinvox::test {

struct Outcome {
  int code = 0;  ///< The exit code, or minus the signal that ended it.
  std::string out, err;
};

/// A shell command running in a folder, with the built twinvox on its PATH.
class Process {
 public:
  Process(const Path& folder, const std::string& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  int id() const { return id_; }
  /// The process of a GPU worker, once there is one.
  int worker() const;
  Outcome wait();

 private:
  Folder streams_;
  int id_ = 0;
};

/// The letter for a process's state in /proc, or 'X' if it is gone.
char state_of(int process);

/// Polls until the condition holds, and fails the test if it never does.
void wait_until(const std::function<bool()>& condition);

/// A plug-in or driver that is built for the tests.
Path test_module(const std::string& name);

/// A folder to run the program in.
class InFolder {
 protected:
  /// The start of a command whose GPU fails as asked (see tests/plugins/faulty_backend.h).
  static std::string with(const std::string& faults, const std::string& plugin = "libpretend-gpu.so") {
    return "TWINVOX_PLUGIN_PATH=" + test_module(plugin).string() + " TWINVOX_TEST_FAULT='" + faults + "' ";
  }
  Outcome run(const std::string& command) const { return Process(folder.path(), command).wait(); }
  /// Runs a command that must exit with 0.
  Outcome succeed(const std::string& command) const;
  nlohmann::json json_in(const std::string& name) const { return nlohmann::json::parse(folder.read(name)); }
  double difference(const std::string& found, const std::string& expected) const {
    return relative_l2(read_image(folder / found).samples, read_image(folder / expected).samples);
  }

  /// Simulates a small half-fan scan as g.xml and p.mha, and reconstructs it on the CPU as expected.mha.
  void make_scan() const;
  /// The command that reconstructs that scan, short of its output.
  const std::string fdk = "twinvox fdk -p . -r '^p.mha$' -g g.xml --size 30,32,28 --spacing 7";

  Folder folder;
};

}  // namespace twinvox::test
