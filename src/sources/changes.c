#include "sources/changes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/table.h"
#include "cachepipe/fs/path/path.h"
#include "sources/record.h"

/* What has been found out about a source, besides whether it is changed. */
struct findings {
	bool is_replaced;     /* The record has something else under its name. */
	bool is_followed;     /* A symlink whose target has been marked. */
	bool has_lost_file;   /* A directory from which, or from below which, a file is gone. */
	bool has_all_changed; /* It is changed, and so is all below it. */
};

/* A file that is gone. */
struct lost_file {
	size_t directory; /* The nearest that is left. */
	uint64_t suffix;
};

struct comparison {
	struct source_list *list;
	const struct source_scope *scope;
	int64_t newest, now;
	struct findings *findings; /* One for each source. */
	struct {
		struct lost_file *items;
		size_t count, capacity;
	} losses;
	const struct source_file *stray;
};

void changes_mark_all(struct source_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		list->items[i].is_changed = true;
}

static size_t index_of(const struct comparison *comparison, const struct source_file *source)
{
	return (size_t)(source - comparison->list->items);
}

/* A hash of what follows the last dot in a name, or 0 if nothing does. */
static uint64_t suffix_of(const char *path)
{
	const char *leaf = name_leaf(path), *dot = strrchr(leaf, '.');

	return dot && dot != leaf ? name_hash(dot, strlen(dot), 0) : 0;
}

static bool is_as_recorded(const struct source_file *source, const struct recorded *recorded)
{
	static const uint8_t unread[DIGEST_SIZE];

	return source->kind == recorded->kind && source->mode == recorded->mode &&
	       memcmp(source->digest, recorded->digest, DIGEST_SIZE) == 0 &&
	       memcmp(source->digest, unread, DIGEST_SIZE) != 0;
}

/* Notes that the file at `path` is gone, and overwrites `path`. */
static void note_loss(struct comparison *comparison, char *path)
{
	uint64_t suffix = suffix_of(path);
	const struct source_file *directory = NULL;

	if (source_scope_leaves_out(comparison->scope, path))
		return;
	while (!directory && strcmp(path, "/") != 0) {
		path_to_parent(path);
		directory = source_list_find(comparison->list, path);
	}
	if (!directory)
		return;

	size_t index =
		directory->kind == ENTRY_DIRECTORY ? index_of(comparison, directory) : directory->parent;

	*array_add(&comparison->losses) = (struct lost_file){ index, suffix };
	comparison->findings[index].has_lost_file = true;
}

/* The recorded name is only ever looked up in the source list, so it cannot lead anywhere else. */
static void compare_one(struct comparison *comparison, const char *root, const struct recorded *recorded)
{
	AUTO_FREE char *path = name_join(root, recorded->name);
	struct source_file *source = source_list_find(comparison->list, path);
	bool was_file = recorded->kind == ENTRY_FILE || recorded->kind == ENTRY_SYMLINK;
	bool is_gone =
		was_file && (!source || source->kind == ENTRY_DIRECTORY || source->kind == ENTRY_SPECIAL);

	if (source) {
		bool is_same = is_as_recorded(source, recorded);

		/* A source with a time in the future would look newer than whatever is built from it here. */
		source->is_changed = !is_same || recorded->mtime > comparison->now;
		source->recorded_time = recorded->mtime;
		comparison->findings[index_of(comparison, source)].is_replaced = !is_same;
	}
	if (is_gone)
		note_loss(comparison, path);
}

/* Where the root of this name is on this agent, as a new string. */
static char *locate(const struct source_scope *scope, const char *name, struct error *error)
{
	AUTO_FREE char *spelled = places_path(&scope->common.places, name, error);

	if (!spelled)
		return NULL;

	char *path = path_resolve(spelled);

	/* A root that cannot be reached holds no source, so any spelling of it will do. */
	return path ? path : text_copy(spelled);
}

static bool compare(struct comparison *comparison, const struct buffer *record, struct error *error)
{
	struct record_reader reader;
	struct recorded recorded;
	const char *root_name = NULL;
	char *root = NULL;
	bool ok = true;

	record_open(&reader, record);
	while (ok && record_next(&reader, &recorded)) {
		if (recorded.root != root_name) {
			free(root);
			root_name = recorded.root;
			root = locate(comparison->scope, root_name, error);
		}
		ok = root && cancel_check(comparison->scope->job->agent->cancel, error);
		if (ok)
			compare_one(comparison, root, &recorded);
	}
	free(root);
	return ok && record_check(&reader, error);
}

static void mark_children(const struct comparison *comparison, size_t directory)
{
	struct source_file *sources = comparison->list->items;

	for (size_t child = directory + 1; child < sources[directory].end; child = sources[child].end)
		sources[child].is_changed = true;
}

/* Returns false if the table cannot grow. */
static bool set_add(struct table *set, uint64_t high, uint64_t low)
{
	uint64_t *value = table_at(set, high, low);

	if (value)
		*value = 1;
	return value != NULL;
}

/* Finds the suffixes of the files that are gone and have left no sibling of their kind. */
static bool find_lonely_suffixes(const struct comparison *comparison, struct table *suffixes)
{
	const struct source_list *list = comparison->list;
	struct table left = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < list->count; i++) {
		const struct source_file *source = &list->items[i];

		if (source->kind != ENTRY_DIRECTORY && comparison->findings[source->parent].has_lost_file)
			ok = set_add(&left, source->parent, suffix_of(source->path));
	}
	for (size_t i = 0; ok && i < comparison->losses.count; i++) {
		const struct lost_file *loss = &comparison->losses.items[i];

		if (loss->suffix != 0 && !table_has(&left, loss->directory, loss->suffix))
			ok = set_add(suffixes, 0, loss->suffix);
	}
	table_free(&left);
	return ok;
}

static bool spread_losses(const struct comparison *comparison, struct error *error)
{
	const struct source_list *list = comparison->list;
	struct table suffixes = { 0 };
	bool ok = find_lonely_suffixes(comparison, &suffixes) || fail_memory(error);

	for (size_t i = 0; ok && i < list->count; i++) {
		if (comparison->findings[i].has_lost_file)
			mark_children(comparison, i);
		if (table_has(&suffixes, 0, suffix_of(list->items[i].path)))
			list->items[i].is_changed = true;
	}
	table_free(&suffixes);
	return ok;
}

static void mark_all_below(const struct comparison *comparison, const struct source_file *top)
{
	size_t first = index_of(comparison, top);

	if (comparison->findings[first].has_all_changed)
		return;
	for (size_t i = first; i < top->end; i++) {
		comparison->list->items[i].is_changed = true;
		comparison->findings[i].has_all_changed = true;
	}
}

/*
 * Whether a build that reads `target`, which is no source, could take it for what it has already built from.
 */
static bool may_look_old(const struct comparison *comparison, const char *target)
{
	struct stat status;

	if (source_scope_leaves_out(comparison->scope, target))
		return true;
	if (lstat(target, &status) != 0)
		return false;
	return S_ISDIR(status.st_mode) || stamp_of(&status).mtime <= comparison->newest;
}

static void follow(struct comparison *comparison, const struct source_file *link)
{
	char *target = path_resolve(link->path);

	if (!target)
		return; /* No build can follow the link either. */

	const struct source_file *source = source_list_find(comparison->list, target);

	if (source)
		mark_all_below(comparison, source);
	else if (may_look_old(comparison, target) &&
		 comparison->findings[index_of(comparison, link)].is_replaced)
		comparison->stray = link;
	else if (may_look_old(comparison, target))
		mark_children(comparison, link->parent); /* As for a file that is gone: a glob may find it. */
	free(target);
}

/* A directory that one symlink leads to may hold more of them. */
static void follow_links(struct comparison *comparison)
{
	const struct source_list *list = comparison->list;

	for (bool has_followed = true; has_followed;) {
		has_followed = false;
		for (size_t i = 0; i < list->count; i++) {
			const struct source_file *source = &list->items[i];

			if (source->kind != ENTRY_SYMLINK || !source->is_changed ||
			    comparison->findings[i].is_followed)
				continue;
			comparison->findings[i].is_followed = has_followed = true;
			follow(comparison, source);
		}
	}
}

bool changes_find(struct source_list *list, const struct source_scope *scope, const struct buffer *record,
		  int64_t newest, const struct source_file **stray, struct error *error)
{
	struct comparison comparison = { .list = list,
					 .scope = scope,
					 .newest = newest,
					 .now = clock_wall(),
					 .findings = memory_new(list->count + 1, sizeof(struct findings)) };

	changes_mark_all(list);

	bool ok = compare(&comparison, record, error) && spread_losses(&comparison, error);

	if (ok)
		follow_links(&comparison);

	*stray = comparison.stray;
	free(comparison.losses.items);
	free(comparison.findings);
	return ok;
}

/* A restore works in the directories above its PATHs, so their ctimes prove nothing. */
static bool leads_to_outputs(const struct source_scope *scope, const struct source_file *directory)
{
	for (size_t i = 0; i < scope->left_out.count; i++)
		if (path_within(scope->left_out.items[i], directory->path))
			return true;
	return false;
}

static bool is_backdated(const struct source_file *source, const struct registry *registry)
{
	if (source->stamp.ctime <= source->stamp.mtime)
		return false;

	int64_t since = registry_watched_since(registry, source->path);

	if (since == 0 || source->stamp.ctime <= since)
		return false;
	return source->kind != ENTRY_DIRECTORY || !leads_to_outputs(registry->scope, source);
}

void changes_find_backdated(struct source_list *list, const struct registry *registry)
{
	for (size_t i = 0; i < list->count; i++) {
		struct source_file *source = &list->items[i];

		source->backdated_at = source->parent == i ? 0 : list->items[source->parent].backdated_at;
		if (source->parent != i && source->stamp.ctime > source->backdated_at &&
		    is_backdated(source, registry))
			source->backdated_at = source->stamp.ctime;
	}
}
