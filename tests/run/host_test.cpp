#include "operation/host.h"

#include <gtest/gtest.h>

#include "core/text.h"
#include "tests/support/data.h"

namespace twinvox::test {
namespace {

TEST(Host, KeepsToTheTightestCgroupAboveIt) {
  unsetenv("OMP_NUM_THREADS");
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

}  // namespace
}  // namespace twinvox::test
