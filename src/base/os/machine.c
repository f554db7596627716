/*
 * A limit may be set on our cgroup or on any above it, so each question is put to every level up to the root
 * of the mount. Levels that are not there are passed over: a container without a cgroup namespace is told its
 * full path, but has only its own group mounted. Finding a limit allocates nothing, since it is
 * asked for when memory is short.
 */
#include "cachepipe/base/os/machine.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/text/textfile.h"

#define UNLIMITED UINT64_MAX
#define TEXT_SIZE 8192
#define MOST_CPUS 8192

/* Memory is short once less than a sixteenth of it, or this, would be left. */
#define RESERVE (64 * MIB)

struct cgroup {
	char directory[PATH_MAX];
	size_t mount_length;
	bool v1;
};

/* A file that cannot be read is empty. */
static char *read_text(const char *directory, const char *name, char text[TEXT_SIZE])
{
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), "%s/%s", directory, name);
	int fd = length < PATH_MAX ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t size = fd < 0 ? 0 : io_read(fd, text, TEXT_SIZE - 1);

	io_close(fd);
	text[size < 0 ? 0 : size] = '\0';
	return text;
}

/* "max", "-1" and nothing at all give `otherwise`. */
static uint64_t number_or(const char *text, uint64_t otherwise)
{
	text += strspn(text, " \t");
	return isdigit((unsigned char)*text) ? strtoull(text, NULL, 10) : otherwise;
}

static uint64_t read_number(const struct cgroup *group, const char *name, uint64_t otherwise)
{
	char text[TEXT_SIZE];

	return number_or(read_text(group->directory, name, text), otherwise);
}

/* The number on the line that starts with `label`. */
static uint64_t field_or(const char *text, const char *label, uint64_t otherwise)
{
	for (const char *at = text; (at = strstr(at, label)); at++)
		if (at == text || at[-1] == '\n')
			return number_or(at + strlen(label), otherwise);
	return otherwise;
}

static bool is_listed(char *list, const char *word)
{
	while (list)
		if (strcmp(strsep(&list, ","), word) == 0)
			return true;
	return false;
}

/* Lines read "4:cpu,cpuacct:/path" for v1 and "0::/path" for v2, which has the controllers that v1 lacks. */
static void find_cgroup(struct cgroup *group, const char *controller)
{
	char text[TEXT_SIZE];
	char *rest = read_text("/proc/self", "cgroup", text);
	const char *path = "";

	group->v1 = false;
	while (rest && !group->v1) {
		char *line = strsep(&rest, "\n");

		strsep(&line, ":");

		char *controllers = strsep(&line, ":");

		if (line && (!*controllers || (group->v1 = is_listed(controllers, controller))))
			path = line;
	}
	if (strcmp(path, "/") == 0 || text_starts_with(path, "/.."))
		path = "";
	snprintf(group->directory, PATH_MAX, "/sys/fs/cgroup/%s", group->v1 ? controller : ".");
	group->mount_length = strlen(group->directory);
	snprintf(group->directory + group->mount_length, PATH_MAX - group->mount_length, "%s", path);
}

static bool climb(struct cgroup *group)
{
	char *slash = strrchr(group->directory + group->mount_length, '/');

	if (slash)
		*slash = '\0';
	return slash != NULL;
}

/* Rounded up: a quota of one and a half cores keeps two workers busy for most of the time. */
static uint64_t core_quota(const struct cgroup *group)
{
	char text[TEXT_SIZE];
	uint64_t quota =
		number_or(read_text(group->directory, group->v1 ? "cpu.cfs_quota_us" : "cpu.max", text), 0);

	if (quota == 0)
		return UNLIMITED;

	uint64_t period =
		group->v1 ? read_number(group, "cpu.cfs_period_us", 0) : number_or(strchrnul(text, ' '), 0);

	return period ? (quota - 1) / period + 1 : UNLIMITED;
}

unsigned machine_cores(void)
{
	cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
	long allowed = sched_getaffinity(0, sizeof(mask), mask) == 0 ? CPU_COUNT_S(sizeof(mask), mask)
								     : sysconf(_SC_NPROCESSORS_ONLN);
	uint64_t cores = allowed > 1 ? (uint64_t)allowed : 1;
	struct cgroup group;

	find_cgroup(&group, "cpu");
	do
		cores = least(cores, core_quota(&group));
	while (climb(&group));
	return (unsigned)cores;
}

/* Past memory.high a process is not killed, but it crawls. */
static uint64_t memory_limit(const struct cgroup *group)
{
	if (group->v1)
		return read_number(group, "memory.limit_in_bytes", UNLIMITED);
	return least(read_number(group, "memory.max", UNLIMITED),
		     read_number(group, "memory.high", UNLIMITED));
}

static uint64_t memory_in_use(const struct cgroup *group)
{
	char text[TEXT_SIZE];
	const char *stat = read_text(group->directory, "memory.stat", text);
	uint64_t cache = field_or(stat, group->v1 ? "total_active_file " : "active_file ", 0) +
			 field_or(stat, group->v1 ? "total_inactive_file " : "inactive_file ", 0);
	uint64_t used = read_number(group, group->v1 ? "memory.usage_in_bytes" : "memory.current", 0);

	return used - least(used, cache);
}

static uint64_t physical_memory(void)
{
	long pages = sysconf(_SC_PHYS_PAGES);

	return pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : UNLIMITED;
}

/* What `ulimit` allows. */
static uint64_t process_memory(void)
{
	struct rlimit addresses, data;

	if (getrlimit(RLIMIT_AS, &addresses) != 0 || getrlimit(RLIMIT_DATA, &data) != 0)
		return UNLIMITED;

	rlim_t limit = least(addresses.rlim_cur, data.rlim_cur);

	return limit == RLIM_INFINITY ? UNLIMITED : limit;
}

uint64_t machine_memory(void)
{
	uint64_t memory = least(physical_memory(), process_memory());
	struct cgroup group;

	find_cgroup(&group, "memory");
	do
		memory = least(memory, memory_limit(&group));
	while (climb(&group));
	return memory;
}

static bool leaves_too_little(uint64_t total, uint64_t available, uint64_t more)
{
	return more > available || available - more < least(total / 16, RESERVE);
}

bool machine_memory_is_short(uint64_t more)
{
	char text[TEXT_SIZE];
	uint64_t physical = physical_memory();
	uint64_t available =
		field_or(read_text("/proc", "meminfo", text), "MemAvailable:", physical / KIB) * KIB;
	struct cgroup group;

	if (leaves_too_little(physical, available, more))
		return true;
	find_cgroup(&group, "memory");
	do {
		uint64_t limit = memory_limit(&group);

		if (limit < physical &&
		    leaves_too_little(limit, limit - least(limit, memory_in_use(&group)), more))
			return true;
	} while (climb(&group));
	return false;
}

bool machine_boot_id(char id[MACHINE_BOOT_ID_SIZE])
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	bool ok = fd >= 0 && io_read(fd, id, MACHINE_BOOT_ID_SIZE - 1) == MACHINE_BOOT_ID_SIZE - 1;

	id[ok ? MACHINE_BOOT_ID_SIZE - 1 : 0] = '\0';
	io_close(fd);
	return ok;
}

void machine_describe_processor(struct buffer *text)
{
	static const char *const labels[] = { "\nmodel name", "\nflags", "\nCPU part",
					      "\nFeatures",   "\nisa",   "\ncpu\t" };
	CLEANUP(buffer_free) struct buffer all = { 0 };

	/* On a machine with very many cores the reading stops early, with the first core's lines in hand. */
	textfile_read("/proc/cpuinfo", 4 * MIB, &all);
	for (size_t i = 0; i < COUNT_OF(labels); i++) {
		const char *line = strstr(buffer_text(&all), labels[i]);
		const char *value = line ? strchr(line, ':') : NULL;

		if (value)
			buffer_printf(text, "%.*s\n", (int)strcspn(value + 2, "\n"), value + 2);
	}
}

unsigned machine_descriptors(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? (unsigned)least(limit.rlim_cur, INT_MAX) : INT_MAX;
}

static int64_t nanoseconds(struct timeval time)
{
	return time.tv_sec * SECOND + time.tv_usec * (MILLISECOND / 1000);
}

struct machine_usage machine_usage(void)
{
	struct rusage usage;

	if (getrusage(RUSAGE_SELF, &usage) != 0)
		return (struct machine_usage){ 0 };
	return (struct machine_usage){ .cpu_time = nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime),
				       .sleeps = (uint64_t)usage.ru_nvcsw,
				       .preemptions = (uint64_t)usage.ru_nivcsw };
}
