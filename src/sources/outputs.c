#include "sources/outputs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/listing.h"
#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/read/saved_path.h"

bool outputs_is_own_name(const char *leaf)
{
	return text_starts_with(leaf, ".cachepipe-");
}

/* One that cannot be listed may hold anything. */
static bool is_empty_directory(const char *path)
{
	struct listing listing = { 0 };
	bool is_empty = listing_read_path(&listing, path) || errno == ENOENT;

	for (size_t i = 0; is_empty && i < listing.count; i++)
		is_empty = outputs_is_own_name(listing.items[i].name);
	listing_free(&listing);
	return is_empty;
}

static bool add_found(struct outputs *outputs, const struct saved_path *found, const char *top)
{
	if (found->kind != ENTRY_DIRECTORY || !is_empty_directory(found->path)) {
		outputs->are_filled = true;
		outputs->are_filled_outside |= !path_within(found->path, top);
	}
	return strings_add(&outputs->paths, found->path) && strings_add(&outputs->paths, found->spelled);
}

static bool add_asked(struct outputs *outputs, const struct places *places, const char *name,
		      struct error *error)
{
	char *path = places_path(places, name, error);
	bool ok = path && (strings_add(&outputs->paths, path) || fail_memory(error));

	free(path);
	return ok;
}

bool outputs_find(struct outputs *outputs, const struct places *places, const struct strings *typed,
		  const char *top, struct cancel *cancel, struct error *error)
{
	const struct pattern_rules no_rules = { 0 };
	const struct strings no_paths = { 0 };
	struct saved_paths found = { .excludes = &no_rules, .own = &no_paths, .cancel = cancel };
	bool ok = saved_paths_find(&found, places, typed, error);

	for (size_t i = 0; ok && i < found.count; i++)
		ok = add_found(outputs, &found.items[i], top) || fail_memory(error);
	for (size_t i = 0; ok && i < found.asked.count; i++)
		ok = add_asked(outputs, places, found.asked.items[i], error);
	saved_paths_free(&found);
	return ok;
}

void outputs_free(struct outputs *outputs)
{
	strings_free(&outputs->paths);
}
