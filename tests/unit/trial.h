/* For tests that run whole jobs by the thousand: a small tree, its fingerprint, and a job to run on it. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <zlib.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/restore/restore.h"
#include "cachepipe/save/save.h"
#include "fs/write/remove.h"
#include "sandbox.h"

/* Check writes to a file at each assertion that holds, which is too slow here. */
#define require(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))
#define must(call) require((call) == 0, "%s: %m", #call)

#define NOBODY 65534

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

static unsigned trial_rounds = 1, trial_seed = 1;
static int trial_home;

/* Before Check reads its settings. */
__attribute__((constructor)) static void trial_configure(void)
{
	const char *rounds = getenv("TEST_ROUNDS"), *seed = getenv("TEST_SEED");

	if (seed && *seed)
		trial_seed = (unsigned)strtoul(seed, NULL, 10);
	if (rounds && *rounds) {
		trial_rounds = (unsigned)strtoul(rounds, NULL, 10);
		setenv("CK_TIMEOUT_MULTIPLIER", rounds, 1);
	}
}

static inline void trial_remove(const char *name)
{
	must(!remove_tree(trial_home, name, name, true, &(struct removal){ 0 }));
}

static inline void trial_leave(void)
{
	remove_tree(trial_home, "from", "from", true, &(struct removal){ 0 });
	remove_tree(trial_home, "to", "to", true, &(struct removal){ 0 });
}

/* Enters a sandbox, as a user to whom permissions apply. */
static inline void trial_enter(void)
{
	if (geteuid() == 0)
		must(setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY) || prctl(PR_SET_DUMPABLE, 1));
	umask(022);

	/* A disk makes these tests ten times slower. */
	if (access("/dev/shm", W_OK) == 0)
		snprintf(sandbox, sizeof(sandbox), "/dev/shm/cachepipe.XXXXXX");
	sandbox_enter();
	trial_home = open(".", O_PATH | O_CLOEXEC);
	must(trial_home < 0 || atexit(trial_leave));
}

static inline unsigned trial_random(unsigned limit)
{
	return (unsigned)rand_r(&trial_seed) % limit;
}

static inline void trial_write(const char *path, const void *data, size_t size)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	must(fd < 0 || write(fd, data, size) != (ssize_t)size || ftruncate(fd, (off_t)size) || close(fd));
}

static inline int trial_stamp(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	const struct timespec time = { 1000000000 + place->base, (long)strlen(path) };

	(void)status, (void)kind;
	return utimensat(AT_FDCWD, path, (struct timespec[]){ time, time }, AT_SYMLINK_NOFOLLOW);
}

/* Makes `root`/a and `root`/b, in several frames. The old version collides with the new in every way. */
static inline void trial_plant(const char *root, bool old)
{
	static char large[80000];
	const char *text = old ? "old" : "newer";

	memset(large, text[0], sizeof(large));
	must(mkdir(root, 0755) || chdir(root) || mkdir("a", 0755) || mkdir("b", 0755));
	must(mkdir("a/shut", 0755) || mkdir(old ? "a/x" : "a/y", 0555));
	trial_write("a/large", large, sizeof(large));
	trial_write(old ? "a/y" : "a/x", text, strlen(text));
	trial_write(old ? "a/shut/stays" : "a/shut/new", text, strlen(text));
	trial_write("b/file", text, strlen(text));
	trial_write("b/lookalike", text, 3);
	trial_write("b/same", "same", 4);
	trial_write("b/holes", text, strlen(text));
	must(truncate("b/holes", 20000) || link("a/large", "a/shut/link") || symlink(text, "b/symlink"));
	must(chmod("a/shut", 0555) || chmod("b", 0555) || chmod("b/file", 0666));
	must(nftw(".", trial_stamp, 8, FTW_PHYS) || chdir(sandbox));
}

static struct trial_print {
	unsigned long sum;
	size_t skip;
} trial_print;

static inline int trial_add_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	static unsigned char data[100000];
	int fd = S_ISREG(status->st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t size = fd >= 0          ? read(fd, data, sizeof(data))
		       : kind == FTW_SL ? readlink(path, (char *)data, 99)
					: 0;
	const long facts[] = { status->st_mode, status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
			       kind == FTW_D ? 0 : status->st_size,
			       kind == FTW_D ? 0 : (long)status->st_nlink };
	const char *name = path + trial_print.skip;
	unsigned long sum = crc32(0, (const unsigned char *)name, (unsigned)strlen(name));

	if (fd >= 0)
		close(fd);
	if (place->level > 0)
		trial_print.sum +=
			crc32(crc32(sum, (const unsigned char *)facts, sizeof(facts)), data, (unsigned)size);
	return size < 0;
}

/* Covers the names, kinds, modes, times, link counts and bytes of all that is below `root`. */
static inline unsigned long trial_fingerprint(const char *root)
{
	trial_print = (struct trial_print){ .skip = strlen(root) };
	must(access(root, F_OK) == 0 && nftw(root, trial_add_entry, 8, FTW_PHYS));
	return trial_print.sum;
}

/* A job on the PATHs "a" and "b" and the store "store". Never moved, and closed by `trial_close`. */
struct trial {
	struct agent agent;
	struct cache cache;
	struct save_request save;
	struct restore_request restore;
	struct job job;
	struct job_progress progress;
	struct cancel cancel;
	struct store_config config;
};

static inline void trial_open(struct trial *trial, const char *directory)
{
	static char *paths[] = { "a", "b" };
	struct error error;

	*trial = (struct trial){ .config.stall_timeout = 15 * SECOND, .restore.split_granularity = 1 };
	cancel_init(&trial->cancel, NULL);
	trial->agent = (struct agent){
		.store = store_open("store", &trial->config, &error),
		.directory = directory,
		.level = 1,
		.frame_size = AGENT_MIN_FRAME_SIZE,
		.workers = 2,
		.memory = 64 * MIB,
		.spill_directory = ".",
		.spill_limit = UINT64_MAX,
		.max_entries = AGENT_DEFAULT_MAX_ENTRIES,
		.max_bytes = AGENT_DEFAULT_MAX_BYTES,
		.cancel = &trial->cancel,
	};
	trial->cache = (struct cache){
		.key = "key",
		.paths = { .items = paths, .count = COUNT_OF(paths) },
	};
	trial->job = (struct job){ &trial->agent, &trial->cache, 1, &trial->progress };
	require(trial->agent.store, "%s", error.message);
}

static inline void trial_close(struct trial *trial)
{
	store_close(trial->agent.store);
	cancel_destroy(&trial->cancel);
}

static inline void trial_save(const struct trial *trial, struct report *report)
{
	struct saved saved = save(&trial->job, &trial->save, report);

	saved_free(&saved);
}

static inline void trial_restore(const struct trial *trial, struct report *report)
{
	struct restored restored = restore(&trial->job, &trial->restore, report);

	restored_free(&restored);
}

/* Gives the job's error, whose kind is ERROR_NONE if it did what it is for. */
static inline struct error trial_run(const struct trial *trial,
				     void (*command)(const struct trial *, struct report *))
{
	struct report report;

	command(trial, &report);
	if (report.result == REPORT_HIT || report.result == REPORT_SAVED)
		return (struct error){ ERROR_NONE, "" };
	require(report.result == REPORT_ERROR && report.error.kind != ERROR_NONE && report.error.message[0],
		"the job ended with the result %d and the error '%s'", report.result, report.error.message);
	return report.error;
}

/* Plants "from", and saves it. */
static inline void trial_save_sample(void)
{
	struct trial trial;

	trial_plant("from", false);
	trial_open(&trial, "from");
	require(trial_run(&trial, trial_save).kind == ERROR_NONE, "cannot save the sample");
	trial_close(&trial);
}

/* Puts an incremental cache of "from" in the place of that archive. */
static inline void trial_save_incrementally(void)
{
	struct trial trial;

	trial_open(&trial, "from");
	trial.cache.incremental = trial.save.overwrite = true;
	require(trial_run(&trial, trial_save).kind == ERROR_NONE, "cannot save the sample incrementally");
	trial_close(&trial);
}

static inline void trial_read(const char *path, struct buffer *bytes)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd >= 0 && buffer_reserve(bytes, MIB) ? read(fd, bytes->data, MIB) : -1;

	must(size < 0 || close(fd));
	bytes->size = (size_t)size;
}
