#include "operation/host.h"

#include <gtest/gtest.h>

#include "core/text.h"
#include "tests/support/program.h"

namespace twinvox::test {
namespace {

TEST(Host, KeepsToTheTightestCgroupAboveIt) {
  for (const char* name : {"OMP_NUM_THREADS", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"}) unsetenv(name);
  const Folder root;
  root.write("proc/meminfo", "MemTotal: 99999999 kB\nMemAvailable: 8388608 kB\n");
  EXPECT_EQ(available_memory(root.path()), 8 * gibibyte);

  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/memory.max", "1000000\n");
  root.write("sys/fs/cgroup/job/memory.current", "700000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 200000\nactive_file 50000\n");
  root.write("sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  EXPECT_EQ(available_memory(root.path()), 550000);
  root.write("sys/fs/cgroup/job/memory.high", "900000\n");
  EXPECT_EQ(available_memory(root.path()), 450000);
  EXPECT_EQ(default_thread_count(root.path()), 1);

  root.write("proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/slurm\n");
  root.write("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "4096\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(available_memory(root.path()), 4096);
  EXPECT_EQ(default_thread_count(root.path()), 1);

  setenv("OMP_NUM_THREADS", "7,2", 1);
  EXPECT_EQ(default_thread_count(root.path()), 7);
  unsetenv("OMP_NUM_THREADS");
}

class LimitedRun : public testing::Test, protected InFolder {};

TEST_F(LimitedRun, KeepsToTheMemoryOfASlurmJobOrAUlimit) {
  make_scan();
  const std::string command =
      " twinvox fdk -p . -r '^p.mha$' -g g.xml --size 320 --spacing 0.6 --backend cpu --threads 2 --report r.json -o "
      "v.mha";
  const auto peak_under = [&](const std::string& limit) {
    succeed(limit + command);
    return json_in("r.json")["peak_memory"]["host_bytes"].get<int64_t>();
  };
  ASSERT_GT(peak_under("SLURM_MEM_PER_NODE=0"), 80 * mebibyte);
  for (const char* limit :
       {"SLURM_MEM_PER_NODE=72", "SLURM_MEM_PER_CPU=24 SLURM_CPUS_ON_NODE=3", "prlimit --data=75497472"})
    EXPECT_LE(peak_under(limit), 72 * mebibyte) << limit;
}

TEST_F(LimitedRun, UsesAsManyThreadsAsCanStart) {
  const std::string command = "LD_PRELOAD=" + test_module("libfew-threads.so").string() +
                              " twinvox phantom volume --size 128 --backend cpu --threads 32 -o v.mha";
  EXPECT_THAT(succeed("TWINVOX_TEST_THREADS=99 " + command).err, testing::HasSubstr("32 threads"));
  EXPECT_THAT(succeed("TWINVOX_TEST_THREADS=12 " + command).err, testing::ContainsRegex(", [2-9] threads"));
  EXPECT_THAT(succeed("TWINVOX_TEST_THREADS=4 " + command).err, testing::HasSubstr("1 thread)"));
}

}  // namespace
}  // namespace twinvox::test
