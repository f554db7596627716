#include "cachepipe/job/scope.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/base/os/files.h"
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

static void find_own(struct scope *scope, const struct agent *agent, int stream)
{
	/* The archive may be a file in the tree, as in `cachepipe save - . > cache.tar.zst`. */
	const struct os_alias alias = os_alias_of(stream);

	add_own(scope, store_has(agent->store, STORE_PIPE) ? alias.path : store_local_path(agent->store));
	add_own(scope, agent->state_directory);
	add_own(scope, agent->local_cache);
	for (size_t i = 0; i < agent->fallback_store_count; i++)
		add_own(scope, store_local_path(agent->fallback_stores[i]));
	for (size_t i = 0; i < COUNT_OF(agent->outputs); i++)
		add_own(scope, agent->outputs[i]);
	add_own(scope, agent->trust.key_file);
	add_own(scope, agent->encryption.key_file);
}

bool scope_add_rules(struct pattern_rules *rules, const struct strings *lines, struct error *error)
{
	for (size_t i = 0; i < lines->count; i++)
		if (!pattern_rules_add(rules, lines->items[i], error))
			return false;
	return true;
}

static bool add_withheld(struct scope *scope, const struct cache *cache, struct error *error)
{
	CLEANUP(strings_free) struct strings lines = { 0 };

	return places_excludes(&scope->places, &cache->paths, &cache->withheld, &lines, error) &&
	       scope_add_rules(&scope->excludes, &lines, error);
}

bool scope_find(struct scope *scope, const struct agent *agent, const struct cache *cache, int stream,
		struct error *error)
{
	*scope = (struct scope){ 0 };
	if (!places_find(&scope->places, agent->directory, error) ||
	    !places_excludes(&scope->places, &cache->paths, &cache->excludes, &scope->exclude_lines, error) ||
	    !scope_add_rules(&scope->excludes, &scope->exclude_lines, error) ||
	    !add_withheld(scope, cache, error) ||
	    !unit_rules_init(&scope->units, &scope->places, &cache->units, cache->is_one_unit, error))
		return false;
	find_own(scope, agent, stream);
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
