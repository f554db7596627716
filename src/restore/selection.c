/*
 * A selection turns the caller's PATHs into the targets of a destination. An archive of ours lists its saved
 * paths in its header, so its targets are chosen before any entry is read. Another tool's tar lists nothing,
 * so its targets are discovered as its entries pass. This file has what both need, and then each in turn.
 */
#include "restore/selection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/table.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/read/saved_path.h"

/* The length of a PATH's stem. */
static size_t asked_stem(const char *path)
{
	size_t length = strcspn(path, "*?[\\");

	/* A final "**" may match nothing at all, and then takes its slash along. */
	if (length > 0 && path[length - 1] == '/')
		length--;
	return length == 1 && path[0] == '.' ? 0 : length;
}

/* Indexes `paths`, which must outlive the index. False means out of memory. */
static bool asked_open(struct asked *asked, const struct strings *paths)
{
	asked->paths = paths;
	asked->next = memory_new(paths->count + 1, sizeof(*asked->next));
	for (size_t i = paths->count; i-- > 0;) {
		size_t stem = asked_stem(paths->items[i]);
		uint64_t *first = table_at_name(&asked->by_stem, paths->items[i], stem);

		if (!first)
			return false;
		asked->next[i] = (size_t)*first;
		*first = i + 1;
		if (stem > asked->longest_stem)
			asked->longest_stem = stem;
	}
	return true;
}

static void asked_free(struct asked *asked)
{
	table_free(&asked->by_stem);
	free(asked->next);
	*asked = (struct asked){ 0 };
}

/* A PATH whose stem starts `name` and for which `suits` holds; or NULL. */
static const char *asked_find(const struct asked *asked, const char *name,
			      bool (*suits)(const char *path, const char *name))
{
	const size_t longest = strnlen(name, asked->longest_stem);

	for (size_t stem = 0; stem <= longest; stem++)
		for (size_t i = (size_t)table_find_name(&asked->by_stem, name, stem); i > 0;
		     i = asked->next[i - 1])
			if (suits(asked->paths->items[i - 1], name))
				return asked->paths->items[i - 1];
	return NULL;
}

static bool check_cleanable(const struct selection *selection, const char *path, struct error *error)
{
	const struct places *places = &selection->scope.places;
	bool holds_work = path_within(places->work.resolved, path);

	if (!selection->request->clean ||
	    !(holds_work || (places->home.resolved && path_within(places->home.resolved, path))))
		return true;
	return fail(error, ERROR_USAGE, "--clean refuses %s, which is or holds the %s directory", path,
		    holds_work ? "working" : "home");
}

/* A PATH that --clean refuses is refused before the lookup, so that the mistake shows on a miss too. */
static bool check_argument(const struct selection *selection, const char *name, struct error *error)
{
	if (!selection->request->clean)
		return true;

	AUTO_FREE char *spelled = places_path(&selection->scope.places, name, error);

	if (!spelled)
		return false;

	AUTO_FREE char *path = path_resolve(spelled);

	return !path || check_cleanable(selection, path, error);
}

bool selection_open(struct selection *selection, const struct job *job, const struct restore_request *request,
		    struct cancel *cancel, struct error *error)
{
	*selection = (struct selection){ .job = job, .request = request };
	if (!scope_find(&selection->scope, job->agent, job->cache, STDIN_FILENO, error))
		return false;
	selection->destination = (struct destination){
		.clean = request->clean,
		.sets_owners = job->cache->keep_owners && geteuid() == 0,
		.units = request->keep_existing ? &selection->scope.units : NULL,
		.excludes = &selection->scope.excludes,
		.left_out = &selection->scope.exclude_lines,
		.own = &selection->scope.own,
		.kept.lock = PTHREAD_MUTEX_INITIALIZER,
		.workers = 1,
		.cancel = cancel,
		.warnings = job->agent->warnings,
	};
	selection->arguments = memory_new(job->cache->paths.count + 1, sizeof(*selection->arguments));
	for (size_t i = 0; i < job->cache->paths.count; i++) {
		struct path_argument *argument = &selection->arguments[i];

		argument->typed = job->cache->paths.items[i];
		if (!places_names(&selection->scope.places, argument->typed, &argument->names, error) ||
		    !check_argument(selection, argument->names.items[0], error))
			return false;
	}
	return true;
}

void selection_free(struct selection *selection)
{
	destination_free(&selection->destination);
	for (size_t i = 0; selection->arguments && i < selection->job->cache->paths.count; i++)
		strings_free(&selection->arguments[i].names);
	free(selection->arguments);
	free(selection->staged_roots.items);
	pattern_rules_free(&selection->spared);
	asked_free(&selection->asked);
	table_free(&selection->targets_by_name);
	scope_free(&selection->scope);
}

/* A PATH that cannot be read has no marker that a build could trip over, and is no reason to fail. */
static bool check_marker(const struct agent *agent, const struct scope *scope, char *path,
			 struct error *error)
{
	const struct pattern_rules none = { 0 };
	struct saved_paths found = { .excludes = &none, .own = &scope->own, .cancel = agent->cancel };

	errno = 0;

	bool ok = saved_paths_find_settled(&found, &scope->places,
					   &(struct strings){ .items = &path, .count = 1 }, error);
	bool is_unreadable = !ok && error->kind == ERROR_FAILED && errno != ENOMEM;

	saved_paths_free(&found);
	return ok || is_unreadable;
}

static bool check_markers(const struct job *job, const struct scope *scope, struct error *error)
{
	for (size_t i = 0; i < job->cache->paths.count; i++)
		if (!check_marker(job->agent, scope, job->cache->paths.items[i], error))
			return false;

	/* Without PATHs or an archive, the likely places must do. */
	return job->cache->paths.count > 0 ||
	       (check_marker(job->agent, scope, ".", error) && check_marker(job->agent, scope, "*", error));
}

bool selection_check_markers(const struct job *job, struct error *error)
{
	struct scope scope;
	bool ok = scope_find(&scope, job->agent, job->cache, STDIN_FILENO, error) &&
		  check_markers(job, &scope, error);

	scope_free(&scope);
	return ok;
}

bool selection_covers_all(const struct selection *selection, const struct header *header)
{
	const struct job *job = selection->job;
	const struct pattern_rules none = { 0 };
	struct saved_paths found = { .excludes = &none,
				     .own = &selection->scope.own,
				     .no_follow = true,
				     .cancel = job->agent->cancel };
	CLEANUP(strings_free) struct strings asked = { 0 };
	struct error ignored;

	for (size_t i = 0; job->cache->paths.count == 0 && i < header->asked.count; i++)
		*array_add(&asked) = name_typed(header->asked.items[i]);

	bool covers = saved_paths_find(&found, &selection->scope.places,
				       job->cache->paths.count > 0 ? &job->cache->paths : &asked, &ignored);
	for (size_t i = 0; covers && i < found.count; i++)
		covers = selection_target_of(selection, found.items[i].name);
	saved_paths_free(&found);
	return covers;
}

static bool add_resolved(struct selection *selection, const char *name, const char *top, bool follows_top,
			 bool is_path, struct error *error)
{
	AUTO_FREE char *spelled = places_path(&selection->scope.places, top, error);

	if (!spelled)
		return false;

	AUTO_FREE char *resolved = follows_top ? path_resolve(spelled) : path_resolve_parent(spelled);
	struct stat status;

	if (!resolved)
		return fail_errno(error, "cannot restore to %s", spelled);

	bool is_followed = follows_top && strcmp(name, top) == 0;
	const struct target target = {
		.name = text_copy(name),
		.path = name_join(resolved, name_within(name, top)),
		.is_path = is_path,
		.through_symlink = is_followed && lstat(spelled, &status) == 0 && S_ISLNK(status.st_mode),
	};

	destination_add(&selection->destination, target);
	return check_cleanable(selection, target.path, error);
}

/* Makes `name` a target. Symlinks are followed at and above `top`, which holds it, and none below. */
static bool add_target(struct selection *selection, const char *name, const char *top, bool is_path,
		       struct error *error)
{
	bool follows_top = !selection->job->cache->no_follow || strcmp(name, top) != 0;

	return add_resolved(selection, name, top, follows_top, is_path, error);
}

/* The same for a PATH that stands for itself even if it is a symlink. */
static bool add_unfollowed(struct selection *selection, const char *name, struct error *error)
{
	return add_resolved(selection, name, name, false, true, error);
}

/* The length of the shortest leading part of `name` that a glob matches, or 0. */
static size_t match_length(const char *glob, const char *name)
{
	char part[NAME_LIMIT + 1];

	if (name_is_reserved(glob) != name_is_reserved(name) || strcmp(name, ".") == 0)
		return 0;
	for (const char *end = name; *end != '\0';) {
		end = strchrnul(end + 1, '/');

		size_t length = (size_t)(end - name);

		*(char *)mempcpy(part, name, length) = '\0';
		if (name_is_reserved(part) == name_is_reserved(glob) && pattern_match(glob, part))
			return length;
	}
	return 0;
}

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
	AUTO_FREE char *top = places_glob_top(glob);

	bool ok = add_target(selection, name, name_within(name, top) ? top : name, true, error);

	if (ok)
		destination->targets.items[destination->targets.count - 1].glob = glob;
	return ok;
}

static bool is_same(const char *path, const char *name)
{
	return strcmp(path, name) == 0;
}

static bool is_glob_above(const char *path, const char *name)
{
	return pattern_is_glob(path) && match_length(path, name) > 0;
}

static bool is_above(const char *path, const char *name)
{
	return name_within(name, path) || (name_is_valid(name) && match_length(path, name) > 0);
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
		return add_unfollowed(selection, name, error);
	return add_target(selection, name, name, true, error);
}

static bool choose_literal(struct selection *selection, const struct header *header, const char *name,
			   struct error *error)
{
	const struct header_path *paths = header->paths.items;

	if (!pattern_is_glob(name) && header_path_of(header, name))
		return add_named(selection, header, name, error);
	for (size_t i = first_from(name, paths, header->paths.count, sizeof(*paths));
	     i < header->paths.count && name_within(paths[i].name, name); i++)
		if (!add_target(selection, paths[i].name, name, true, error))
			return false;
	return true;
}

static bool choose_glob(struct selection *selection, const struct header *header, const char *glob,
			struct error *error)
{
	const struct header_path *paths = header->paths.items;
	AUTO_FREE char *stem = text_copy_part(glob, asked_stem(glob));

	if (name_is_reserved(stem) != name_is_reserved(glob))
		*stem = '\0';

	/* The names that start with the stem stand together, where the stem itself would in their order. */
	size_t first = *stem ? first_from(stem, paths, header->paths.count, sizeof(*paths)) : 0;

	for (size_t i = first; i < header->paths.count && text_starts_with(paths[i].name, stem); i++)
		if (match_length(glob, paths[i].name) > 0 &&
		    !add_matched(selection, paths[i].name, glob, error))
			return false;
	return true;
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

	/* A name that the save excluded and the caller does not is missing from what the caller asked for. */
	return within && (!pattern_rules_cover(&selection->spared, name, named, true) ||
			  pattern_rules_cover(&selection->scope.excludes, name, named, true));
}

/*
 * Before a save, a glob stands for more than the saved paths that it matches, unless it narrows one of
 * theirs.
 */
static bool is_glob_served(const struct selection *selection, const char *glob)
{
	return !selection->request->will_save || asked_find(&selection->asked, glob, is_wider);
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

	if (was_absent && selection->request->clean)
		return add_target(selection, name, name, true, error);
	return true;
}

/* Tries a PATH's names in turn, up to the first that the archive knows anything of. */
static bool choose_argument(struct selection *selection, const struct header *header,
			    struct path_argument *argument, struct error *error)
{
	size_t before = count_targets(selection);
	bool chose_some = false;

	for (size_t i = 0; i < argument->names.count && !argument->matched && !chose_some; i++) {
		if (!choose_name(selection, header, argument->names.items[i], &argument->matched, error))
			return false;
		chose_some = count_targets(selection) > before;
	}
	if (argument->matched)
		return true;

	bool is_idle_glob = pattern_is_glob(argument->typed) && !chose_some;

	warning(selection->job->agent->warnings, "the archive was saved without the PATH '%s'%s",
		argument->typed,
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
	CLEANUP(buffer_free) struct buffer list = { 0 };
	size_t outside = 0;

	for (size_t i = 0; i < destination->targets.count; i++) {
		const struct target *target = &destination->targets.items[i];

		if (path_within(target->path, selection->scope.places.work.resolved) ||
		    ++outside > OUTSIDE_SHOWN)
			continue;

		AUTO_FREE char *typed = name_typed(target->name);

		buffer_printf(&list, " '%s'", typed);
	}
	if (outside == 0)
		return true;
	return fail(error, ERROR_USAGE,
		    "the archive holds paths outside the working directory, or behind a symlink that "
		    "leads out of it; to restore them, name them as PATHs, "
		    "with any others that you want:%s%s",
		    buffer_text(&list), outside > OUTSIDE_SHOWN ? " and more (see cachepipe inspect)" : "");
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
	if (selection->job->cache->paths.count == 0 && !choose_all(selection, header, error))
		return false;
	for (size_t i = 0; i < selection->job->cache->paths.count; i++)
		if (!choose_argument(selection, header, &selection->arguments[i], error))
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
		if (!destination_open_stage_dir(&selection->destination, target, error))
			return false;
		*array_add(&selection->staged_roots) = (struct staged_root){
			.name = may_have_hardlinks(stats, path) ? path : target->name,
			.stage_dir = target->stage_dir,
		};
	}
	return true;
}

struct stage_dir *selection_stage_dir_of(const struct selection *selection, const char *name)
{
	const struct staged_root *root = name_find_top(name, selection->staged_roots.items,
						       selection->staged_roots.count, sizeof(*root));

	return root ? root->stage_dir : NULL;
}

const struct target *selection_target_of(const struct selection *selection, const char *name)
{
	const struct destination *destination = &selection->destination;

	return name_find_top(name, destination->targets.items, destination->targets.count,
			     sizeof(struct target));
}

bool selection_overlaps(const struct selection *selection, const char *first_name, const char *last_name)
{
	const struct staged_root *staged_roots = selection->staged_roots.items;
	size_t next =
		first_from(first_name, staged_roots, selection->staged_roots.count, sizeof(*staged_roots));

	return selection_stage_dir_of(selection, first_name) ||
	       (next < selection->staged_roots.count &&
		name_compare(staged_roots[next].name, last_name) <= 0);
}

/* The target that an entry falls under: the first `length` bytes of `name`. */
struct candidate {
	const char *name;
	size_t length;
	const char *glob; /* The glob that matched the name, if one did. */
};

static struct candidate match_one(const char *asked, const char *name)
{
	if (name_within(name, asked))
		return (struct candidate){ .name = asked, .length = strlen(asked) };
	return (struct candidate){ name, pattern_is_glob(asked) ? match_length(asked, name) : 0, asked };
}

static struct candidate match_requests(struct selection *selection, const char *name)
{
	struct candidate best = { 0 };

	for (size_t i = 0; i < selection->job->cache->paths.count; i++) {
		struct path_argument *argument = &selection->arguments[i];

		for (size_t j = 0; j < argument->names.count; j++) {
			struct candidate found = match_one(argument->names.items[j], name);

			argument->matched |= found.length > 0;
			if (found.length > 0 && (best.length == 0 || found.length < best.length))
				best = found;
		}
	}
	return best;
}

static bool refuse_foreign_name(const char *name, struct error *error)
{
	char *typed = name_typed(name);

	error_set(error, ERROR_USAGE,
		  "the archive holds '%s', outside the working directory; to restore it, name it as a PATH",
		  typed ? typed : name);
	free(typed);
	return false;
}

/* An archive that starts with "." is the working directory. In any other, each top-level name is a target. */
static struct candidate match_anything(const struct selection *selection, const char *name)
{
	bool too_late = strcmp(name, ".") == 0 && selection->destination.targets.count > 0;

	return (struct candidate){ .name = name, .length = too_late ? 0 : strcspn(name, "/"), .glob = "*" };
}

static bool add_discovered(struct selection *selection, struct candidate candidate, struct error *error)
{
	struct destination *destination = &selection->destination;
	AUTO_FREE char *name = text_copy_part(candidate.name, candidate.length);
	AUTO_FREE char *top = candidate.glob ? places_glob_top(candidate.glob) : text_copy(name);
	bool ok = add_target(selection, name, name_within(name, top) ? top : name,
			     selection->job->cache->paths.count > 0, error) &&
		  destination_open_stage_dir(
			  destination, &destination->targets.items[destination->targets.count - 1], error);

	if (ok)
		destination->targets.items[destination->targets.count - 1].glob = candidate.glob;
	return ok;
}

bool selection_discover(struct selection *selection, const struct entry *entry, struct stage_dir **stage_dir,
			struct error *error)
{
	const struct destination *destination = &selection->destination;
	bool has_paths = selection->job->cache->paths.count > 0;

	*stage_dir = NULL;
	if (pattern_rules_cover(&selection->scope.excludes, entry->name, 0, entry->kind == ENTRY_DIRECTORY))
		return true;
	if (!has_paths && name_is_reserved(entry->name))
		return refuse_foreign_name(entry->name, error);
	if (has_paths || destination->targets.count == 0 ||
	    !name_within(entry->name, destination->targets.items[selection->last_target].name)) {
		struct candidate candidate = (has_paths ? match_requests(selection, entry->name)
							: match_anything(selection, entry->name));

		if (candidate.length == 0)
			return true;

		uint64_t *known =
			table_at_name(&selection->targets_by_name, candidate.name, candidate.length);

		if (!known)
			return fail_memory(error);
		if (*known == 0 && !add_discovered(selection, candidate, error))
			return false;
		if (*known == 0)
			*known = destination->targets.count;
		selection->last_target = (size_t)*known - 1;
	}
	*stage_dir = destination->targets.items[selection->last_target].stage_dir;
	return true;
}

void selection_warn_unmatched(const struct selection *selection)
{
	for (size_t i = 0; i < selection->job->cache->paths.count; i++)
		if (!selection->arguments[i].matched)
			warning(selection->job->agent->warnings, "the archive has nothing at '%s'",
				selection->arguments[i].typed);
}
