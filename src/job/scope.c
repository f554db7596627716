#include "cachepipe/job/scope.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"

static void add_own(struct scope *scope, const char *path)
{
	if (!path || strcmp(path, "-") == 0)
		return;

	AUTO_FREE char *absolute = path_absolute(path);
	AUTO_FREE char *resolved = absolute ? path_resolve(absolute) : NULL;

	/* A file that cannot be reached is in no tree, and will give its own error. */
	if (resolved)
		strings_add(&scope->own, resolved);
}

static void find_own(struct scope *scope, const struct job *job, int stream)
{
	char alias[32];

	/* As in `cachepipe save - . > cache.tar.zst`. */
	snprintf(alias, sizeof(alias), "/proc/self/fd/%d", stream);
	add_own(scope, store_has(job->store, STORE_PIPE) ? alias : store_local_path(job->store));
	add_own(scope, job->state_directory);
	add_own(scope, job->local_cache);
	for (size_t i = 0; i < job->fallback_store_count; i++)
		add_own(scope, store_local_path(job->fallback_stores[i]));
	for (size_t i = 0; i < COUNT_OF(job->outputs); i++)
		add_own(scope, job->outputs[i]);
	add_own(scope, job->trust.key_file);
	add_own(scope, job->encryption.key_file);
}

bool scope_add_rules(struct pattern_rules *rules, const struct strings *lines, struct error *error)
{
	for (size_t i = 0; i < lines->count; i++)
		if (!pattern_rules_add(rules, lines->items[i], error))
			return false;
	return true;
}

static bool add_withheld(struct scope *scope, const struct job *job, struct error *error)
{
	CLEANUP(strings_free) struct strings lines = { 0 };

	return places_excludes(&scope->places, &job->paths, &job->withheld, &lines, error) &&
	       scope_add_rules(&scope->excludes, &lines, error);
}

bool scope_find(struct scope *scope, const struct job *job, int stream, struct error *error)
{
	*scope = (struct scope){ 0 };
	if (!places_find(&scope->places, job->directory, error) ||
	    !places_excludes(&scope->places, &job->paths, &job->excludes, &scope->exclude_lines, error) ||
	    !scope_add_rules(&scope->excludes, &scope->exclude_lines, error) ||
	    !add_withheld(scope, job, error) ||
	    !unit_rules_init(&scope->units, &scope->places, &job->units, job->is_one_unit, error))
		return false;
	find_own(scope, job, stream);
	return true;
}

void scope_free(struct scope *scope)
{
	places_free(&scope->places);
	strings_free(&scope->exclude_lines);
	pattern_rules_free(&scope->excludes);
	unit_rules_free(&scope->units);
	strings_free(&scope->own);
}
