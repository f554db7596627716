/*
 * mypy compares a source's digest only if its size or its mtime, in whole seconds, has changed. A new clone
 * has new times, but for the two cases here.
 */
#include <sys/stat.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/name.h"
#include "project/built_in/built_in.h"

#define DAY_SECONDS (24 * 60 * 60)

static bool examine_source(const struct planner *planner, const char *name, struct stat *status)
{
	if (!text_ends_with(name, ".py") && !text_ends_with(name, ".pyi"))
		return false;

	AUTO_FREE char *path = name_join(planner->places.work.resolved, name);

	return stat(path, status) == 0;
}

/*
 * A job that sets its sources' times back, as for a reproducible build, may give each commit the same ones.
 */
static bool add_backdated_sources(struct planner *planner, struct planned *cache, struct strings *files,
				  struct error *error)
{
	struct stat status;

	(void)cache;
	if (!files_list(planner, error))
		return false;
	for (size_t i = 0; i < planner->files.count; i++)
		if (examine_source(planner, planner->files.items[i], &status) &&
		    status.st_mtime < status.st_ctime - DAY_SECONDS)
			strings_add(files, planner->files.items[i]);
	return true;
}

/* A job that starts after this save must not write its sources within the same second as this job did. */
static bool outwait_sources(struct planner *planner, struct planned *cache, struct error *objection)
{
	const int64_t lag = 20 * MILLISECOND; /* File systems use a coarser clock. */
	int64_t now = clock_wall() - lag;
	struct stat status;

	(void)cache;
	if (!files_list(planner, objection))
		return false;
	for (size_t i = 0; i < planner->files.count; i++) {
		if (examine_source(planner, planner->files.items[i], &status) &&
		    status.st_mtime == now / SECOND) {
			cancel_sleep(planner->context.cancel, SECOND - now % SECOND);
			break;
		}
	}
	return true;
}

const struct built_in built_in_mypy = {
	.name = "mypy",
	.add_to_key = add_backdated_sources,
	.before_save = outwait_sources,
};
