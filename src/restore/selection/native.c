#include "restore/selection/selection.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"

/* How many of the PATHs to add a refusal spells out. */
#define OUTSIDE_SHOWN 8

/* The first of `count` ordered items, each starting with a name, that does not come before `name`. */
static size_t first_from(const char *name, const void *items, size_t count, size_t size)
{
	size_t low = 0;

	while (count > 0) {
		size_t half = count / 2;
		bool before = name_compare_indirect((const char *)items + (low + half) * size, &name) < 0;

		low += before ? half + 1 : 0;
		count = before ? count - half - 1 : half;
	}
	return low;
}

static bool add_matched(struct selection *selection, const char *name, const char *glob, struct error *error)
{
	struct destination *destination = &selection->destination;
	char *top = places_glob_top(glob);
	bool ok = top || fail_memory(error);

	ok = ok && selection_add_target(selection, name, name_within(name, top) ? top : name, true, error);
	if (ok)
		destination->targets.items[destination->targets.count - 1].glob = glob;
	free(top);
	return ok;
}

static bool is_same(const char *path, const char *name)
{
	return strcmp(path, name) == 0;
}

static bool is_glob_above(const char *path, const char *name)
{
	return pattern_is_glob(path) && selection_match(path, name) > 0;
}

static bool is_above(const char *path, const char *name)
{
	return name_within(name, path) || (name_is_valid(name) && selection_match(path, name) > 0);
}

static bool is_wider(const char *path, const char *glob)
{
	return pattern_match(path, glob) && (strstr(path, "**") || !strstr(glob, "**"));
}

/* Only a save with --no-follow has a symlink that no wildcard matched. */
static bool is_named_symlink(const struct selection *selection, const struct header *header, const char *name)
{
	const struct header_path *saved = header_path_of(header, name);

	return saved && saved->kind == ENTRY_SYMLINK && asked_find(&selection->asked, name, is_same);
}

static bool add_named(struct selection *selection, const struct header *header, const char *name,
		      struct error *error)
{
	if (is_named_symlink(selection, header, name))
		return selection_add_unfollowed(selection, name, error);
	return selection_add_target(selection, name, name, true, error);
}

static bool choose_literal(struct selection *selection, const struct header *header, const char *name,
			   struct error *error)
{
	const struct header_path *paths = header->paths.items;

	if (!pattern_is_glob(name) && header_path_of(header, name))
		return add_named(selection, header, name, error);
	for (size_t i = first_from(name, paths, header->paths.count, sizeof(*paths));
	     i < header->paths.count && name_within(paths[i].name, name); i++)
		if (!selection_add_target(selection, paths[i].name, name, true, error))
			return false;
	return true;
}

static bool choose_glob(struct selection *selection, const struct header *header, const char *glob,
			struct error *error)
{
	const struct header_path *paths = header->paths.items;
	char *stem = strndup(glob, asked_stem(glob));
	bool ok = stem || fail_memory(error);

	/* The names that start with the stem stand together, and it has their place in the order. */
	if (ok && name_is_reserved(stem) != name_is_reserved(glob))
		*stem = '\0';
	for (size_t i = ok && *stem ? first_from(stem, paths, header->paths.count, sizeof(*paths)) : 0;
	     ok && i < header->paths.count && text_starts_with(paths[i].name, stem); i++)
		if (selection_match(glob, paths[i].name) > 0)
			ok = add_matched(selection, paths[i].name, glob, error);
	free(stem);
	return ok;
}

/* Whether the save would have taken `name` in, had it existed. */
static bool was_asked(const struct selection *selection, const struct header *header, const char *name)
{
	bool is_glob = pattern_is_glob(name);
	const struct header_path *saved = is_glob ? NULL : header_path_of(header, name);
	size_t named = saved ? strlen(saved->name) : 0;

	if ((saved && name[named] == '\0') || asked_find(&selection->asked, name, is_same))
		return true;

	bool within = saved || (!is_glob && asked_find(&selection->asked, name, is_above));

	/* What only the save excluded, the caller has not got. */
	return within && (!pattern_rules_cover(&selection->spared, name, named, true) ||
			  pattern_rules_cover(&selection->scope.excludes, name, named, true));
}

/*
 * Before a save, a glob stands for more than the saved paths that it matches, unless it narrows one of
 * theirs.
 */
static bool is_glob_served(const struct selection *selection, const char *glob)
{
	return !selection->job->will_save || asked_find(&selection->asked, glob, is_wider);
}

static size_t count_targets(const struct selection *selection)
{
	return selection->destination.targets.count;
}

/*
 * Chooses what the archive has under one of the names that a PATH may stand for, and says whether that serves
 * the PATH.
 */
static bool choose_name(struct selection *selection, const struct header *header, const char *name,
			bool *is_served, struct error *error)
{
	size_t before = count_targets(selection);

	if (!choose_literal(selection, header, name, error))
		return false;
	*is_served = was_asked(selection, header, name);
	if (pattern_is_glob(name)) {
		if (count_targets(selection) == before && !choose_glob(selection, header, name, error))
			return false;
		if (count_targets(selection) > before && is_glob_served(selection, name))
			*is_served = true;
		return true;
	}

	/* The save looked for it and found nothing, so --clean has to leave nothing there either. */
	bool was_absent = *is_served && count_targets(selection) == before;

	if (was_absent && selection->job->clean)
		return selection_add_target(selection, name, name, true, error);
	return true;
}

/* Tries a PATH's names in turn, up to the first that the archive knows anything of. */
static bool choose_request(struct selection *selection, const struct header *header, struct request *request,
			   struct error *error)
{
	size_t before = count_targets(selection);
	bool chose_some = false;

	for (size_t i = 0; i < request->names.count && !request->matched && !chose_some; i++) {
		if (!choose_name(selection, header, request->names.items[i], &request->matched, error))
			return false;
		chose_some = count_targets(selection) > before;
	}
	if (request->matched)
		return true;

	bool is_idle_glob = pattern_is_glob(request->typed) && !chose_some;

	warning(selection->job->warnings, "the archive was saved without the PATH '%s'%s", request->typed,
		is_idle_glob ? " (a glob matches the saved paths, not what is in them)" : "");
	selection->short_of_path = true;
	return true;
}

/* A saved path is followed as far as the save followed it. */
static bool add_saved(struct selection *selection, const struct header *header, const char *name,
		      struct error *error)
{
	const char *glob = asked_find(&selection->asked, name, is_glob_above);

	return glob ? add_matched(selection, name, glob, error) : add_named(selection, header, name, error);
}

static bool refuse_outside(const struct selection *selection, struct error *error)
{
	const struct destination *destination = &selection->destination;
	struct buffer list = { 0 };
	size_t outside = 0;
	bool ok = true;

	for (size_t i = 0; ok && i < destination->targets.count; i++) {
		const struct target *target = &destination->targets.items[i];

		if (path_within(target->path, selection->scope.places.work.resolved) ||
		    ++outside > OUTSIDE_SHOWN)
			continue;

		char *typed = name_typed(target->name);

		ok = (typed && buffer_printf(&list, " '%s'", typed)) || fail_memory(error);
		free(typed);
	}
	if (ok && outside > 0)
		ok = fail(error, ERROR_USAGE,
			  "the archive holds paths outside the working directory, or behind a symlink that "
			  "leads out of it; to restore them, name them as PATHs, "
			  "with any others that you want:%s%s",
			  buffer_text(&list),
			  outside > OUTSIDE_SHOWN ? " and more (see cachepipe inspect)" : "");
	buffer_free(&list);
	return ok;
}

static bool choose_all(struct selection *selection, const struct header *header, struct error *error)
{
	for (size_t i = 0; i < header->paths.count; i++)
		if (!cancel_check(selection->destination.cancel, error) ||
		    !add_saved(selection, header, header->paths.items[i].name, error))
			return false;
	return refuse_outside(selection, error);
}

static void drop_nested(struct destination *destination)
{
	struct target *targets = destination->targets.items;
	size_t kept = 0;

	if (destination->targets.count > 1)
		qsort(targets, destination->targets.count, sizeof(*targets), name_compare_indirect);
	for (size_t i = 0; i < destination->targets.count; i++) {
		if (kept > 0 && name_within(targets[i].name, targets[kept - 1].name)) {
			free(targets[i].name);
			free(targets[i].path);
		} else {
			targets[kept++] = targets[i];
		}
	}
	destination->targets.count = kept;
}

static bool same_lines(const struct strings *a, const struct strings *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++)
		if (strcmp(a->items[i], b->items[i]) != 0)
			return false;
	return a->count == b->count;
}

bool selection_choose(struct selection *selection, const struct header *header, struct error *error)
{
	const struct strings *own = &selection->scope.exclude_lines;

	selection->destination.excludes = &selection->spared;
	if (!asked_open(&selection->asked, &header->asked))
		return fail_memory(error);
	if (!scope_add_rules(&selection->spared, &header->excludes, error) ||
	    !scope_add_rules(&selection->spared, own, error))
		return false;
	if (selection->job->paths.count == 0 && !choose_all(selection, header, error))
		return false;
	for (size_t i = 0; i < selection->job->paths.count; i++)
		if (!choose_request(selection, header, &selection->requests[i], error))
			return false;
	drop_nested(&selection->destination);
	selection->excludes_more = own->count > 0 && !same_lines(own, &header->excludes);
	if (!selection->excludes_more)
		selection->destination.left_out = NULL;
	return true;
}

bool selection_is_whole(const struct selection *selection, const struct header *header)
{
	for (size_t i = 0; i < header->paths.count; i++) {
		const char *name = header->paths.items[i].name;
		const struct target *target = selection_target_of(selection, name);

		if (!target || strcmp(target->name, name) != 0)
			return false;
	}
	return true;
}

static bool may_have_hardlinks(const struct stats *stats, const char *path)
{
	const struct stats_row *row =
		name_find_top(path, stats->paths.items, stats->paths.count, sizeof(*row));

	return !row || row->hardlinks > 0;
}

bool selection_open_stage_dirs(struct selection *selection, const struct header *header,
			       const struct stats *stats, bool may_keep, struct error *error)
{
	/*
	 * Of a plain archive, what the caller excludes is staged for the sake of hard links, and taken out
	 * again.
	 */
	bool stages_excluded = selection->excludes_more && !(header->features & HEADER_INCREMENTAL);

	for (size_t i = 0; i < selection->destination.targets.count; i++) {
		struct target *target = &selection->destination.targets.items[i];
		const struct header_path *saved = header_path_of(header, target->name);
		const char *path = saved ? saved->name : target->name;

		/* A hard link to a file that the caller excludes would give it a new name. */
		target->may_keep = may_keep && !stages_excluded && access(target->path, F_OK) == 0;
		if ((target->stage_dir = selection_stage_dir_of(selection, target->name)))
			continue;
		if (!array_grow(&selection->zones))
			return fail_memory(error);
		if (!destination_open_stage_dir(&selection->destination, target, error))
			return false;
		selection->zones.items[selection->zones.count++] = (struct zone){
			.name = may_have_hardlinks(stats, path) ? path : target->name,
			.stage_dir = target->stage_dir,
		};
	}
	return true;
}

struct stage_dir *selection_stage_dir_of(const struct selection *selection, const char *name)
{
	const struct zone *zone =
		name_find_top(name, selection->zones.items, selection->zones.count, sizeof(*zone));

	return zone ? zone->stage_dir : NULL;
}

const struct target *selection_target_of(const struct selection *selection, const char *name)
{
	const struct destination *destination = &selection->destination;

	return name_find_top(name, destination->targets.items, destination->targets.count,
			     sizeof(struct target));
}

bool selection_overlaps(const struct selection *selection, const char *first_name, const char *last_name)
{
	const struct zone *zones = selection->zones.items;
	size_t next = first_from(first_name, zones, selection->zones.count, sizeof(*zones));

	return selection_stage_dir_of(selection, first_name) ||
	       (next < selection->zones.count && name_compare(zones[next].name, last_name) <= 0);
}
