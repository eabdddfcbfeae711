#include "lib/Runtime/Machine.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace pw::runtime {
namespace {

using Limits = std::pair<int64_t, int64_t>;
constexpr int64_t none = INT64_MAX;

/// The cores and bytes of a machine that has these files.
Limits readFrom(const std::map<std::string, std::string> &files) {
  std::string root = testing::TempDir() + "pw-quota-XXXXXX";
  EXPECT_TRUE(mkdtemp(root.data()));
  for (const auto &[name, text] : files) {
    std::filesystem::path path = root + name;
    create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  Quota quota = readQuota(root.c_str());
  std::filesystem::remove_all(root);
  return {quota.cores, quota.bytes};
}

TEST(Quota, IsAbsentWithoutFilesOrLimits) {
  EXPECT_EQ(readFrom({}), Limits(none, none));
  EXPECT_EQ(readFrom({{"/proc/self/cgroup", "1:cpu:/\n0::/\nnonsense"},
                      {"/proc/self/mountinfo", " - cgroup2 "},
                      {"/sys/fs/cgroup/cpu.max", "max 100000"},
                      {"/sys/fs/cgroup/memory.max", "max"},
                      {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                      {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            Limits(none, none));
}

TEST(Quota, OfAContainerWithItsOwnNamespace) {
  EXPECT_EQ(readFrom({{"/proc/self/cgroup", "0::/"},
                      {"/sys/fs/cgroup/cpu.max", "50000 100000"},
                      {"/sys/fs/cgroup/memory.max", "1000"}}),
            Limits(1, 1000));
}

TEST(Quota, IsTheTightestOfNestedGroups) {
  EXPECT_EQ(readFrom({{"/proc/self/cgroup", "0::/pod/a:b/job"},
                      {"/sys/fs/cgroup/pod/cpu.max", "250000 100000"},
                      {"/sys/fs/cgroup/pod/memory.max", "3000"},
                      {"/sys/fs/cgroup/pod/a:b/cpu.max", "800000 100000"},
                      {"/sys/fs/cgroup/pod/a:b/memory.max", "2000"},
                      {"/sys/fs/cgroup/pod/a:b/job/memory.max", "max"},
                      {"/sys/fs/cgroup/pod/other/memory.max", "5"}}),
            Limits(3, 2000));
}

TEST(Quota, OfVersionOneIsFoundWhereItIsMounted) {
  EXPECT_EQ(
      readFrom(
          {{"/proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/a/job\n"
                                 "3:memory:/docker/a/job\n0::/"},
           {"/proc/self/mountinfo",
            "1 0 0:1 /docker/a /my\\040cpu rw shared:1 - cgroup cgroup "
            "rw,cpu,cpuacct\n"
            "2 0 0:2 /docker/a /mem rw - cgroup cgroup rw,memory\n"
            "3 0 0:2 /docker/ab /other rw - cgroup cgroup rw,memory"},
           {"/my cpu/job/cpu.cfs_quota_us", "200000"},
           {"/my cpu/job/cpu.cfs_period_us", "100000"},
           {"/mem/memory.limit_in_bytes", "4096"},
           {"/mem/job/memory.limit_in_bytes", "9223372036854771712"},
           {"/other/memory.limit_in_bytes", "5"}}),
      Limits(2, 4096));
}

} // namespace
} // namespace pw::runtime
