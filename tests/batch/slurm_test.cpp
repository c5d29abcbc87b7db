#include <arpa/inet.h>
#include <fmt/format.h>
#include <netdb.h>
#include <pwd.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/batch/batches.h"

namespace twinvox::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

/// Slurm listens where the machine's name leads, and this cluster lets anyone run anything.
bool host_name_is_loopback() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  const addrinfo wanted{.ai_family = AF_INET};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.data(), nullptr, &wanted, &found) != 0) return false;
  const bool is_loopback = ntohl(reinterpret_cast<sockaddr_in*>(found->ai_addr)->sin_addr.s_addr) >> 24 == 127;
  freeaddrinfo(found);
  return is_loopback;
}

std::array<int, 2> two_free_ports() {
  const std::array sockets{socket(AF_INET, SOCK_STREAM, 0), socket(AF_INET, SOCK_STREAM, 0)};
  std::array<int, 2> ports{};
  std::ranges::transform(sockets, ports.begin(), [](int descriptor) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    EXPECT_EQ(bind(descriptor, reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin_port);
  });
  std::ranges::for_each(sockets, close);
  return ports;
}

/// A controller and a node of four processors, on loopback, for as long as the test lasts.
class Slurm : public Batches {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists("/usr/sbin/slurmctld") || !std::filesystem::exists("/usr/sbin/slurmd")) {
      ASSERT_EQ(std::getenv("TWINVOX_REQUIRE_TOOLS"), nullptr) << "Slurm is not installed";
      GTEST_SKIP() << "scripts/tools.sh installs Slurm";
    }
    if (!host_name_is_loopback()) GTEST_SKIP() << "the host name does not lead to loopback";
    make_scan();
    const auto [controller_port, node_port] = two_free_ports();
    cluster_.write("slurm.conf",
                   fmt::format(R"(ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={1}
SlurmdPort={2}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={3}
SlurmdUser={3}
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
StateSaveLocation={0}
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/controller.pid
SlurmdPidFile={0}/node.pid
NodeName=node NodeAddr=127.0.0.1 CPUs=4
PartitionName=other Nodes=node Default=YES State=DOWN
PartitionName=ours Nodes=node
)",
                               cluster_.path().string(), controller_port, node_port, getpwuid(getuid())->pw_name));
    controller_.emplace(cluster_.path(), on_cluster + "/usr/sbin/slurmctld -D");
    node_.emplace(cluster_.path(), on_cluster + "/usr/sbin/slurmd -D -N node");
  }

  void TearDown() override {
    if (!node_) return;
    if (HasFailure()) {
      run(on_cluster + "scancel --user=$(id -un)");
      std::this_thread::sleep_for(std::chrono::seconds(2));
    }
    for (Process* daemon : {&*node_, &*controller_}) kill(daemon->id(), SIGKILL);
    SCOPED_TRACE(node_->wait().err + controller_->wait().err);
    EXPECT_FALSE(HasFailure());
  }

  void await_empty_queue() const {
    wait_until([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      return succeed(on_cluster + "squeue --noheader").out.empty();
    });
  }

  Folder cluster_;
  std::optional<Process> controller_, node_;
  const std::string on_cluster = "SLURM_CONF=" + (cluster_ / "slurm.conf").string() + " ";
  const std::string submit =
      on_cluster + "twinvox batch jobs.json --slurm --sbatch '--partition=ours --time=2 -J \"a b\"' ";
};

TEST_F(Slurm, RunsJobsInOrderAndJoinsSlabsIntoTheSingleRunsVolume) {
  succeed(fdk + " --divisions 4 --backend cpu -o four.mha");
  const std::string output = "$(touch ran)'\".mha";
  list({projections_job(hostile, output), fdk_job("bad", "bad.mha", {}, "absent.mha"), projections_job("scan", "q.mha"),
        fdk_job("volume", "v.mha", {}, "q.mha")});
  EXPECT_THAT(run(on_cluster + "twinvox batch jobs.json --slurm --sbatch=--partition=absent").err,
              AllOf(HasSubstr("sbatch refused"), HasSubstr("invalid partition")));
  const Outcome submitted = run(submit + "--backend cpu --split 4 --html page.html");
  EXPECT_EQ(submitted.code, 2);
  ASSERT_THAT(submitted.err, HasSubstr("with 4 jobs"));
  await_empty_queue();

  EXPECT_THAT(column("status"), ElementsAre("done", "failed", "done", "done", "done", "done", "done", "done"));
  EXPECT_TRUE(folder.read("v.mha") == folder.read("four.mha"));
  EXPECT_LE(difference("v.mha", "expected.mha"), 1e-6);
  EXPECT_EQ(rows()[0]["name"], hostile);
  EXPECT_THAT(folder.names(), ElementsAre(output, "expected.mha", "four.mha", "g.xml", "jobs.batch", "jobs.json",
                                          "p.mha", "page.html", "q.mha", "v.mha"));
  EXPECT_THAT(run(submit + "--split 4").out, HasSubstr("1 failed, 3 skipped"));
}

TEST_F(Slurm, ARequeuedJobResumesFromItsCheckpoint) {
  list({fdk_job("a", "v.mha", {"--divisions=4", "--subsetsize=18", "--report=r.json"})});
  // The first attempt hangs in its last slab. The second has too little left to get as far.
  succeed(with("hang@0:12") + submit + "--backend cuda --gpu-timeout 100");
  wait_until([&] { return has("v.mha.checkpoint/checkpoint.json"); });
  EXPECT_THAT(run(submit).err, HasSubstr("still on Slurm"));
  const std::string array = succeed(on_cluster + "squeue --noheader --states=running --format=%i").out;
  succeed(on_cluster + "scontrol requeue " + array);
  EXPECT_FALSE(has("v.mha"));

  await_empty_queue();
  EXPECT_THAT(column("status"), Each("done"));
  EXPECT_GT(slices_on(json_in("r.json"), "checkpoint"), 0);
  EXPECT_EQ(json_in("r.json")["backend"], "cuda");
  EXPECT_LE(difference("v.mha", "expected.mha"), 1e-5);
}

TEST_F(Slurm, WaitingGivesTheExitCodeOfAJobThatFailsOnItsNode) {
  succeed("twinvox phantom volume --size 30,32,28 --spacing 7 --backend cpu -o phantom.mha");
  list({job("differs", {"compare", "expected.mha", "phantom.mha"})});
  EXPECT_EQ(run(submit + "--wait").code, 1);
  EXPECT_THAT(folder.read("jobs.batch/logs/differs.log"), HasSubstr("FAIL"));
}

TEST_F(Slurm, AJobWhoseNumberNeverCameIsNotSubmittedAgain) {
  list({fdk_job("a", "v.mha")});
  folder.write("bin/sbatch", "#!/bin/sh\n/usr/bin/sbatch \"$@\" >/dev/null\necho Socket timed out; exit 1\n");
  succeed("chmod +x bin/sbatch");
  // The default partition is down, so the job stays in the queue.
  const std::string command = on_cluster + "twinvox batch jobs.json --slurm";
  EXPECT_THAT(run("PATH=$PWD/bin:$PATH " + command).err, HasSubstr("Socket timed out"));
  EXPECT_THAT(run("SQUEUE_STATES=RUNNING " + command).err, HasSubstr("still on Slurm"));
  succeed(on_cluster + "scancel --user=$(id -un)");
  await_empty_queue();
  succeed(command);
}

/// Stand-ins that log their arguments, and answer as a site with several clusters and small arrays.
class OtherSites : public Batches {
 protected:
  void SetUp() override {
    make_scan();
    list({fdk_job("a", "a.mha"), fdk_job("b", "b.mha"), fdk_job("c", "c.mha")});
    const auto install = [&](const std::string& name, const std::string& body) {
      folder.write("bin/" + name, fmt::format("#!/bin/sh\necho \"$*\" >>{}.log\n{}\n", name, body));
    };
    install("scontrol", "echo \"MaxArraySize            = $MOST\"");
    install("sbatch", "echo \"$(wc -l <sbatch.log);far\"");
    install("squeue", "echo \"$SAID\"; exit $CODE");
    succeed("chmod +x bin/*");
  }

  const std::string submit = " PATH=$PWD/bin:$PATH twinvox batch jobs.json --slurm --sbatch '-M near,far'";
};

TEST_F(OtherSites, ArraysKeepToTheSitesLimitAndToOneCluster) {
  succeed("MOST=2" + submit);
  EXPECT_THAT(folder.read("scontrol.log"), HasSubstr("--clusters=far show config"));
  EXPECT_THAT(folder.read("sbatch.log"),
              AllOf(HasSubstr("--array=0-1 --parsable"), HasSubstr("--array=0-0 --clusters=far"),
                    HasSubstr("--dependency=afterany:1:2 --clusters=far")));
  succeed("rm sbatch.log");
  succeed("MOST=0 CODE=0" + submit);
  EXPECT_THAT(folder.read("sbatch.log"), AllOf(testing::Not(HasSubstr("--array")), HasSubstr("afterany:1:2:3 ")));
}

TEST_F(OtherSites, OnlyAClearAnswerLetsABatchBeSubmittedAgain) {
  succeed("MOST=9" + submit);
  const std::string first = folder.read("sbatch.log");
  EXPECT_THAT(run("SAID=2 CODE=0" + submit).err, HasSubstr("scancel --clusters=far 1 2"));
  EXPECT_THAT(folder.read("squeue.log"), AllOf(HasSubstr("--clusters=far"), HasSubstr("--jobs=1,2")));
  EXPECT_THAT(run("SAID='Socket timed out' CODE=1" + submit).err, HasSubstr("cannot tell"));
  EXPECT_EQ(folder.read("sbatch.log"), first);
  succeed("SAID='error: Invalid job id specified' CODE=1" + submit);
  EXPECT_NE(folder.read("sbatch.log"), first);
}

}  // namespace
}  // namespace twinvox::test
