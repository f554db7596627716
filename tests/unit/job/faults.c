/*
 * Fails the Nth call of each kind, for each N of a small job. The Makefile has the linker send the program's
 * calls to the wrappers below. Leaks of memory are for LeakSanitizer to see, when each test ends.
 */
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cachepipe/fs/protocol.h"
#include "trial.h"

enum kind {
	ALLOCATE,
	THREAD,
	OPEN,
	READ,
	WRITE,
	CLOSE,
	MAKE,
	RENAME,
	STAMP,
	KINDS
};

static const struct {
	const char *name;
	int cause;
	bool may_last; /* It is also tried with every call from the Nth on failing. */
} kinds[KINDS] = {
	[ALLOCATE] = { "allocation", ENOMEM, false }, [THREAD] = { "thread start", EAGAIN, true },
	[OPEN] = { "open", EMFILE, false },           [READ] = { "read", EIO, false },
	[WRITE] = { "write", ENOSPC, true },          [CLOSE] = { "close", EIO, false },
	[MAKE] = { "mkdir or link", ENOSPC, true },   [RENAME] = { "rename", EIO, false },
	[STAMP] = { "chmod or utimens", EIO, false },
};

/* Written only while no job runs. */
static struct fault {
	enum kind kind;
	unsigned nth; /* 0 for none. */
	bool lasts;
} fault;

static atomic_uint calls;

/* A small allocation that fails ends the process, which the command-line tests try. */
static _Thread_local bool is_in_small_allocation;

void *__real_memory_new(size_t count, size_t size), *__wrap_memory_new(size_t count, size_t size);
void *__real_memory_resize(void *old, size_t count, size_t size);
void *__wrap_memory_resize(void *old, size_t count, size_t size);

void *__wrap_memory_new(size_t count, size_t size)
{
	is_in_small_allocation = true;

	void *memory = __real_memory_new(count, size);

	is_in_small_allocation = false;
	return memory;
}

void *__wrap_memory_resize(void *old, size_t count, size_t size)
{
	is_in_small_allocation = true;

	void *memory = __real_memory_resize(old, count, size);

	is_in_small_allocation = false;
	return memory;
}

static bool is_due(enum kind kind)
{
	if (is_in_small_allocation)
		return false;

	unsigned call = fault.nth > 0 && kind == fault.kind ? ++calls : 0;

	if (call == 0 || (fault.lasts ? call < fault.nth : call != fault.nth))
		return false;
	errno = kinds[kind].cause;
	return true;
}

#define WRAP(name, kind, type, failure, parameters, arguments)                                               \
	type __real_##name parameters;                                                                       \
	type __wrap_##name parameters;                                                                       \
	type __wrap_##name parameters                                                                        \
	{                                                                                                    \
		return is_due(kind) ? (failure) : __real_##name arguments;                                   \
	}

/* clang-format off */
WRAP(malloc, ALLOCATE, void *, NULL, (size_t size), (size))
WRAP(calloc, ALLOCATE, void *, NULL, (size_t count, size_t size), (count, size))
WRAP(realloc, ALLOCATE, void *, NULL, (void *old, size_t size), (old, size))
WRAP(reallocarray, ALLOCATE, void *, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(fdopendir, ALLOCATE, DIR *, NULL, (int fd), (fd))
WRAP(pthread_create, THREAD, int, EAGAIN, (pthread_t *id, void *how, void *(*run)(void *), void *on), (id, how, run, on))
WRAP(open64, OPEN, int, -1, (const char *name, int flags, mode_t mode), (name, flags, mode))
WRAP(openat64, OPEN, int, -1, (int at, const char *name, int flags, mode_t mode), (at, name, flags, mode))
WRAP(mkostemp64, OPEN, int, -1, (char *name, int flags), (name, flags))
WRAP(pread64, READ, ssize_t, -1, (int fd, void *data, size_t size, off_t offset), (fd, data, size, offset))
WRAP(readlinkat, READ, ssize_t, -1, (int at, const char *name, char *text, size_t size), (at, name, text, size))
WRAP(write, WRITE, ssize_t, -1, (int fd, const void *data, size_t size), (fd, data, size))
WRAP(pwrite64, WRITE, ssize_t, -1, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
WRAP(ftruncate64, WRITE, int, -1, (int fd, off_t size), (fd, size))
WRAP(close, CLOSE, int, (__real_close(fd), errno = EIO, -1), (int fd), (fd))
WRAP(mkdir, MAKE, int, -1, (const char *name, mode_t mode), (name, mode))
WRAP(mkdirat, MAKE, int, -1, (int at, const char *name, mode_t mode), (at, name, mode))
WRAP(symlinkat, MAKE, int, -1, (const char *text, int at, const char *name), (text, at, name))
WRAP(linkat, MAKE, int, -1, (int a, const char *from, int b, const char *to, int how), (a, from, b, to, how))
WRAP(link, RENAME, int, -1, (const char *from, const char *to), (from, to))
WRAP(rename, RENAME, int, -1, (const char *from, const char *to), (from, to))
WRAP(renameat, RENAME, int, -1, (int a, const char *from, int b, const char *to), (a, from, b, to))
WRAP(renameat2, RENAME, int, -1, (int a, const char *from, int b, const char *to, int how), (a, from, b, to, how))
WRAP(fchmod, STAMP, int, -1, (int fd, mode_t mode), (fd, mode))
WRAP(fchmodat, STAMP, int, -1, (int at, const char *name, mode_t mode, int how), (at, name, mode, how))
WRAP(futimens, STAMP, int, -1, (int fd, const struct timespec *times), (fd, times))
/* clang-format on */

struct scene {
	const char *name;
	void (*command)(const struct trial *, struct report *);
	bool over_a_tree;
	unsigned uncalled; /* A bit for each kind of call that this job need not make. */
	struct trial trial;
	unsigned long before, after;
	unsigned outcomes[ERROR_CANCELLED + 1];
};

static unsigned count_names(const char *path)
{
	DIR *directory = opendir(path);
	unsigned count = 0;

	while (directory && readdir(directory))
		count++;
	must(!directory || closedir(directory));
	return count;
}

static void reset(const struct scene *scene)
{
	trial_remove(scene->command == trial_save ? "store" : "to");
	if (scene->over_a_tree)
		trial_plant("to", true);
	if (scene->trial.save.overwrite) {
		must(mkdir("store", 0755));
		trial_write("store/key.tar.zst", "old", 3);
	}
}

static unsigned long observe(const struct scene *scene)
{
	const struct timespec epoch[2] = { 0 };

	if (scene->command != trial_save)
		return trial_fingerprint("to");
	utimensat(AT_FDCWD, "store/key.tar.zst", epoch, 0);
	return trial_fingerprint("store");
}

static bool is_marked(void)
{
	return access("to/a/" MARKER_NAME, F_OK) == 0 || access("to/b/" MARKER_NAME, F_OK) == 0;
}

/* What is wrong with the state that a job left, or NULL. */
static const char *judge(struct scene *scene, enum error_kind kind)
{
	if (kind == ERROR_NONE)
		return observe(scene) == scene->after ? NULL : "it succeeded with the wrong result";
	if (kind == ERROR_CORRUPT || kind == ERROR_USAGE)
		return "it blames the archive or the caller";
	if (kind != ERROR_PARTIAL)
		return observe(scene) == scene->before ? NULL : "it failed, and changed something";
	if (!scene->over_a_tree || !is_marked())
		return "it failed half-way, and left no marker";
	if (trial_run(&scene->trial, trial_restore).kind != ERROR_NONE || observe(scene) != scene->after)
		return "the next restore did not heal it";
	return NULL;
}

/* False if the job has fewer calls. */
static bool try(struct scene *scene, struct fault wanted)
{
	unsigned descriptors = count_names("/proc/self/fd"), neighbours = count_names(".");

	calls = 0;
	fault = wanted;

	struct report report;

	scene->command(&scene->trial, &report);
	fault.nth = 0;

	bool worked = report.result == REPORT_HIT || report.result == REPORT_SAVED;
	enum error_kind kind = worked ? ERROR_NONE : report.error.kind;
	const char *wrong = !worked && (report.result != REPORT_ERROR || !kind) ? "it failed without an error"
			    : count_names("/proc/self/fd") != descriptors       ? "it leaked a descriptor"
										: judge(scene, kind);

	if (kind == ERROR_NONE || kind == ERROR_PARTIAL || !scene->over_a_tree)
		reset(scene);
	if (!wrong && count_names(".") != neighbours)
		wrong = "it left a file beside the destination";
	require(!wrong, "%s, %s %u%s: %s (%s)", scene->name, kinds[wanted.kind].name, wanted.nth,
		wanted.lasts ? " and on" : "", wrong, report.error.message);
	scene->outcomes[kind] += calls >= wanted.nth;
	return calls >= wanted.nth;
}

static void open_scene(struct scene *scene)
{
	trial_enter();
	trial_save_sample();
	trial_open(&scene->trial, scene->command == trial_save ? "from" : "to");
}

/* Returns how many faults fired. A kind that never does is one whose calls have slipped past the wrappers. */
static unsigned try_each_call(struct scene *scene, enum kind kind, bool lasts)
{
	unsigned stride = SANITIZED && trial_rounds == 1 ? 4 : 1, fired = 0;

	for (unsigned nth = 1; try(scene, (struct fault){ kind, nth, lasts });
	     nth += 1 + trial_random(2 * stride - 1))
		fired++;
	require(fired > 0 || (scene->uncalled & 1U << kind), "%s: no %s ever failed", scene->name,
		kinds[kind].name);
	return fired;
}

static void play(struct scene *scene)
{
	unsigned total = 0;

	reset(scene);
	ck_assert_str_eq(trial_run(&scene->trial, scene->command).message, "");
	scene->after = observe(scene);
	reset(scene);
	scene->before = observe(scene);
	ck_assert(scene->before != scene->after);
	for (unsigned round = 0; round < trial_rounds; round++) {
		scene->trial.agent.workers = 1 + (round + 1) % 4;
		for (enum kind kind = 0; kind < KINDS; kind++)
			for (int lasts = 0; lasts <= kinds[kind].may_last; lasts++)
				total += try_each_call(scene, kind, lasts);
	}
	printf("# %s: %u faults, of which %u were got over and %u left a marker\n", scene->name, total,
	       scene->outcomes[ERROR_NONE], scene->outcomes[ERROR_PARTIAL]);
	ck_assert_uint_gt(scene->outcomes[ERROR_FAILED], 20);
	trial_close(&scene->trial);
}

START_TEST(a_save_publishes_a_whole_archive_or_nothing)
{
	struct scene scene = { .name = "save",
			       .command = trial_save,
			       .uncalled = 1U << STAMP | 1U << RENAME };

	open_scene(&scene);
	play(&scene);
}
END_TEST

START_TEST(so_does_one_that_overwrites)
{
	struct scene scene = { .name = "save with --overwrite",
			       .command = trial_save,
			       .uncalled = 1U << STAMP };

	open_scene(&scene);
	scene.trial.save.overwrite = true;
	play(&scene);
}
END_TEST

START_TEST(a_restore_into_nothing_gives_the_tree_or_nothing)
{
	struct scene scene = { .name = "restore into nothing", .command = trial_restore };

	open_scene(&scene);
	play(&scene);
}
END_TEST

START_TEST(a_merge_is_whole_or_not_begun_or_marked)
{
	struct scene scene = { .name = "split merge with --clean",
			       .command = trial_restore,
			       .over_a_tree = true };

	open_scene(&scene);
	scene.trial.restore.clean = true;
	scene.trial.restore.split = RESTORE_SPLIT_AUTO;
	play(&scene);
}
END_TEST

START_TEST(so_is_the_merge_of_a_foreign_archive)
{
	struct scene scene = { .name = "foreign merge", .command = trial_restore, .over_a_tree = true };
	char *tar[] = { "tar", "--posix", "-Sczf", "store/key.tar.zst", "-C", "from", "a", "b", NULL };
	pid_t child;
	int status;

	open_scene(&scene);
	must(posix_spawnp(&child, tar[0], NULL, NULL, tar, environ) || waitpid(child, &status, 0) < 0 ||
	     status);
	scene.trial.cache.paths.count = 0;
	play(&scene);
}
END_TEST

START_TEST(so_is_the_merge_of_an_incremental_cache)
{
	struct scene scene = { .name = "incremental merge", .command = trial_restore, .over_a_tree = true };

	open_scene(&scene);
	trial_save_incrementally();
	play(&scene);
}
END_TEST

UNIT_MAIN("faults", a_save_publishes_a_whole_archive_or_nothing, so_does_one_that_overwrites,
	  a_restore_into_nothing_gives_the_tree_or_nothing, a_merge_is_whole_or_not_begun_or_marked,
	  so_is_the_merge_of_a_foreign_archive, so_is_the_merge_of_an_incremental_cache)
