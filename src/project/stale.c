/*
 * Telling what was made under another key. An agent that is kept between jobs still has what earlier jobs
 * made. Its tools may go on trusting that, but a save must not pass it on to other agents under today's key.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/job/state_file.h"
#include "project/built_in/built_in.h"
#include "project/facts.h"

/* Reaches the packages in .venv/lib/python3/site-packages. */
#define DEEPEST 4

#define FOLDER "makers"
#define DIGITS 32

static int64_t changed_at(const struct stat *status)
{
	return status->st_ctim.tv_sec * SECOND + status->st_ctim.tv_nsec;
}

static bool has_changed_since(int parent, const char *name, int64_t moment, int depth)
{
	struct stat status;

	if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	if (changed_at(&status) >= moment)
		return true;

	int fd = depth < DEEPEST ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
	struct listing listing = { 0 };
	bool is_listed = fd >= 0 && listing_read(&listing, fd), found = false;

	for (size_t i = 0; is_listed && !found && i < listing.count; i++)
		found = has_changed_since(fd, listing.items[i].name, moment, depth + 1);
	listing_free(&listing);
	io_close(fd);
	return found;
}

/* The key's file that changed last, and when; or NULL. */
static const char *find_newest_file(const struct planner *planner, const struct planned *cache,
				    int64_t *moment)
{
	const char *newest = NULL;
	struct error ignored;
	struct stat status;

	for (size_t i = 0; i < cache->files.count; i++) {
		char *path = paths_resolve(planner, cache->files.items[i], &ignored);

		if (path && stat(path, &status) == 0 && changed_at(&status) > *moment) {
			*moment = changed_at(&status);
			newest = cache->files.items[i];
		}
		free(path);
	}
	return newest;
}

/*
 * Whatever installs changes the tree, and so gives something near its top a later ctime than the lock file's.
 */
const char *stale_since(const struct planner *planner, const struct planned *cache)
{
	int64_t moment = 0;
	const char *newest = find_newest_file(planner, cache, &moment);
	bool is_there = false;

	for (size_t i = 0; newest && i < cache->paths.count; i++) {
		struct error ignored;
		AUTO_FREE char *path = paths_resolve(planner, cache->paths.items[i], &ignored);
		struct stat status;

		if (!path || lstat(path, &status) != 0)
			continue;
		if (has_changed_since(AT_FDCWD, path, moment, 0))
			return NULL;
		is_there = true;
	}
	return is_there ? newest : NULL;
}

int64_t stale_checkout_time(const struct planner *planner)
{
	AUTO_FREE char *head = text_printf("%s/.git/HEAD", planner->top ? planner->top : "");
	struct stat status;

	return planner->top && stat(head, &status) == 0 ? changed_at(&status) : 0;
}

/* What the state directory says of the results in a set of paths. */
struct maker {
	char tools[DIGITS +
		   1]; /* A digest of the facts under which all were made; empty if they are mixed. */
	char system[DIGITS + 1]; /* The same without the variables. */
	int64_t time;
};

static struct maker describe_maker(const struct planned *cache)
{
	json_auto_t *facts = json_loads(cache->facts, 0, NULL);
	json_t *tools = json_object_get(facts, "tools"), *fact;
	struct maker maker = { .time = clock_wall() };
	const char *label;
	void *next;

	facts_digest(tools, DIGITS, maker.tools);
	json_object_foreach_safe(tools, next, label, fact) if (*label == '$') json_object_del(tools, label);
	facts_digest(tools, DIGITS, maker.system);
	return maker;
}

static bool read_maker(const struct agent *agent, const char *name, struct maker *maker)
{
	CLEANUP(buffer_free) struct buffer part = { 0 };
	int fd = state_file_open(agent, FOLDER, name);
	bool is_read = fd >= 0 && state_file_read_part(fd, &part) && part.size == sizeof(*maker);

	io_close(fd);
	if (is_read)
		memcpy(maker, part.data, sizeof(*maker));
	return is_read;
}

/* Files at the top, such as a README, are no results. */
static bool holds_result_older_than(const struct planner *planner, const struct planned *cache,
				    int64_t moment)
{
	CLEANUP(strings_free) struct strings paths = { 0 };
	struct stat status;

	built_in_match(planner, cache, "*/**", &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (lstat(paths.items[i], &status) == 0 && !S_ISDIR(status.st_mode) &&
		    changed_at(&status) < moment)
			return true;
	return false;
}

bool stale_check_results(const struct planner *planner, const struct planned *cache)
{
	struct maker now = describe_maker(cache), earlier = { 0 };
	json_auto_t *place = facts_new();
	char name[DIGITS + 1];
	struct error ignored;

	for (size_t i = 0; i < cache->paths.count; i++) {
		AUTO_FREE char *path = paths_resolve(planner, cache->paths.items[i], &ignored);

		facts_add_text(place, path ? path : "", "", false);
	}
	facts_digest(place, DIGITS, name);

	bool is_known = read_maker(planner->request.agent, name, &earlier);

	if (is_known && strcmp(earlier.tools, now.tools) == 0)
		return true;

	/*
	 * What this job's own steps have made is sound, even with other variables, since it would use that
	 * without a cache too. Once the system has changed, though, none of it is.
	 */
	int64_t job_start = stale_checkout_time(planner);
	bool has_system_changed =
		is_known && earlier.time >= job_start && strcmp(earlier.system, now.system) != 0;
	bool is_sound = !holds_result_older_than(planner, cache, has_system_changed ? INT64_MAX : job_start);

	if (!is_sound)
		*now.tools = *now.system = '\0';
	state_file_write(planner->request.agent, FOLDER, name,
			 &(struct buffer){ .data = (uint8_t *)&now, .size = sizeof(now) }, 1);
	return is_sound;
}
