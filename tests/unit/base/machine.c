#include "cachepipe/base/os/machine.h"

#include <sched.h>
#include <sys/resource.h>

#include "cachepipe/base/buffer.h"
#include "sandbox.h"

#define CGROUP "sys/fs/cgroup/"

int __real_open64(const char *path, int flags, mode_t mode);
int __wrap_open64(const char *path, int flags, mode_t mode);

/* The program finds /proc and /sys in the sandbox, which is the working directory. */
int __wrap_open64(const char *path, int flags, mode_t mode)
{
	return __real_open64(path + (*path == '/'), flags, mode);
}

static unsigned allowed_cores(void)
{
	cpu_set_t mask;

	ck_assert_int_eq(sched_getaffinity(0, sizeof(mask), &mask), 0);
	return (unsigned)CPU_COUNT(&mask);
}

static void pretend(const char *membership)
{
	sandbox_enter();
	sandbox_put("proc/self/cgroup", membership);
	sandbox_put("proc/meminfo", "MemTotal: 99999999 kB\nMemAvailable:    8388608 kB\n");
}

START_TEST(without_a_quota_the_affinity_mask_counts)
{
	cpu_set_t one;

	pretend("0::/\n");
	sandbox_put(CGROUP "cpu.max", "max 100000\n");
	ck_assert_uint_eq(machine_cores(), allowed_cores());
	sandbox_put(CGROUP "cpu.max", "900000000 100000\n");
	ck_assert_uint_eq(machine_cores(), allowed_cores());
	CPU_ZERO(&one);
	CPU_SET((size_t)sched_getcpu(), &one);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(one), &one), 0);
	ck_assert_uint_eq(machine_cores(), 1);
}
END_TEST

START_TEST(a_quota_on_an_ancestor_caps_the_cores_and_rounds_up)
{
	pretend("0::/pod/job\n");
	sandbox_put(CGROUP "pod/job/cpu.max", "max 100000\n");
	sandbox_put(CGROUP "pod/cpu.max", "20000 100000\n");
	ck_assert_uint_eq(machine_cores(), 1);
	sandbox_put(CGROUP "pod/cpu.max", "150000 100000\n");
	ck_assert_uint_eq(machine_cores(), allowed_cores() > 1 ? 2 : 1);
}
END_TEST

START_TEST(v1_limits_are_found_where_only_the_containers_group_is_mounted)
{
	pretend("0::/other\n5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n");
	sandbox_put(CGROUP "cpu/cpu.cfs_quota_us", "-1\n");
	sandbox_put(CGROUP "cpu/cpu.cfs_period_us", "100000\n");
	ck_assert_uint_eq(machine_cores(), allowed_cores());
	sandbox_put(CGROUP "cpu/cpu.cfs_quota_us", "100000\n");
	sandbox_put(CGROUP "memory/memory.limit_in_bytes", "134217728\n");
	ck_assert_uint_eq(machine_cores(), 1);
	ck_assert_uint_eq(machine_memory(), 128 * MIB);
}
END_TEST

START_TEST(the_least_memory_limit_of_any_level_counts)
{
	pretend("0::/pod/job\n");
	sandbox_put(CGROUP "pod/job/memory.max", "max\n");
	ck_assert_uint_gt(machine_memory(), 128 * MIB);
	sandbox_put(CGROUP "pod/memory.max", "134217728\n");
	ck_assert_uint_eq(machine_memory(), 128 * MIB);
	sandbox_put(CGROUP "pod/job/memory.high", "67108864\n");
	ck_assert_uint_eq(machine_memory(), 64 * MIB);
}
END_TEST

START_TEST(page_cache_counts_as_free)
{
	pretend("0::/\n");
	sandbox_put(CGROUP "memory.max", "134217728\n");
	sandbox_put(CGROUP "memory.current", "134217728\n");
	ck_assert(machine_memory_is_short(0));
	sandbox_put(CGROUP "memory.stat", "anon 1\ninactive_file 50331648\nactive_file 16777216\n");
	ck_assert(!machine_memory_is_short(50 * MIB));
	ck_assert(machine_memory_is_short(60 * MIB));
}
END_TEST

START_TEST(page_cache_counts_as_free_under_v1)
{
	pretend("3:memory:/job\n");
	sandbox_put(CGROUP "memory/job/memory.limit_in_bytes", "134217728\n");
	sandbox_put(CGROUP "memory/job/memory.usage_in_bytes", "134217728\n");
	sandbox_put(CGROUP "memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 67108864\n");
	ck_assert(!machine_memory_is_short(50 * MIB));
	ck_assert(machine_memory_is_short(60 * MIB));
}
END_TEST

START_TEST(a_full_machine_is_short_without_any_cgroup)
{
	pretend("");
	ck_assert(!machine_memory_is_short(MIB));
	ck_assert(machine_memory_is_short(UINT64_MAX));
	sandbox_put("proc/meminfo", "MemAvailable: 2048 kB\n");
	ck_assert(machine_memory_is_short(MIB));
}
END_TEST

START_TEST(a_machine_without_proc_still_answers)
{
	sandbox_enter();
	ck_assert_uint_eq(machine_cores(), allowed_cores());
	ck_assert(!machine_memory_is_short(MIB));
}
END_TEST

START_TEST(the_descriptor_limit_is_the_soft_one)
{
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 128 }), 0);
	ck_assert_uint_eq(machine_descriptors(), 64);
}
END_TEST

UNIT_MAIN("machine", without_a_quota_the_affinity_mask_counts,
	  a_quota_on_an_ancestor_caps_the_cores_and_rounds_up,
	  v1_limits_are_found_where_only_the_containers_group_is_mounted,
	  the_least_memory_limit_of_any_level_counts, page_cache_counts_as_free,
	  page_cache_counts_as_free_under_v1, a_full_machine_is_short_without_any_cgroup,
	  a_machine_without_proc_still_answers, the_descriptor_limit_is_the_soft_one)
