#include "tests/support/program.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "core/monitor.h"
#include "operation/plugins.h"

namespace twinvox::test {
namespace {

struct Status {
  std::string name;
  char state = 'X';
  int parent = 0;
};

Status status_of(const std::string& process) {
  Status status;
  int id = 0;
  std::ifstream("/proc/" + process + "/stat") >> id >> status.name >> status.state >> status.parent;
  return status;
}

}  // namespace

Process::Process(const Path& folder, const std::string& command) {
  const Path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  // With exec, signals reach the program itself; env lets the command start with variables.
  std::string script =
      fmt::format("cd '{}'; PATH='{}':$PATH; exec >'{}' 2>'{}' env {}", folder.string(), programs.string(),
                  (streams_ / "out").string(), (streams_ / "err").string(), command);
  std::string shell = "sh", flag = "-c";
  const std::array<char*, 4> arguments{shell.data(), flag.data(), script.data(), nullptr};
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  EXPECT_EQ(posix_spawnp(&id_, "sh", nullptr, &attributes, arguments.data(), environ), 0);
  posix_spawnattr_destroy(&attributes);
}

Process::~Process() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

int Process::worker() const {
  int found = 0;
  wait_until([&] {
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator("/proc")) {
      const Status status = status_of(entry.path().filename());
      if (status.parent == id_ && status.name == "(twinvox-worker)") found = std::stoi(entry.path().filename());
    }
    return found != 0;
  });
  return found;
}

Outcome Process::wait() {
  int status = 0;
  waitpid(id_, &status, 0);
  id_ = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), streams_.read("out"), streams_.read("err")};
}

char state_of(int process) { return status_of(std::to_string(process)).state; }

void wait_until(const std::function<bool()>& condition) {
  for (const Stopwatch clock; !condition(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (clock.seconds() > 60) throw std::runtime_error("what the test waits for never happened");
  }
}

Path test_module(const std::string& name) { return module_folder().parent_path() / "twinvox-test" / name; }

Outcome InFolder::succeed(const std::string& command) const {
  Outcome outcome = run(command);
  EXPECT_EQ(outcome.code, 0) << command << "\n" << outcome.out << outcome.err;
  return outcome;
}

void InFolder::make_scan() const {
  succeed("twinvox geometry -n 36 --sdd 1500 --proj_iso_x 90 -o g.xml");
  succeed("twinvox phantom projections -g g.xml --size 40,48 --spacing 8 -o p.mha --backend cpu");
  succeed(fdk + " -o expected.mha --backend cpu");
}

}  // namespace twinvox::test
