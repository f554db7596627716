#include "restore/selection/selection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/read/saved_path.h"
#include "cachepipe/fs/write/add.h"

static bool check_cleanable(const struct selection *selection, const char *path, struct error *error)
{
	const struct places *places = &selection->scope.places;
	bool holds_work = path_within(places->work.resolved, path);

	if (!selection->job->clean ||
	    !(holds_work || (places->home.resolved && path_within(places->home.resolved, path))))
		return true;
	return fail(error, ERROR_USAGE, "--clean refuses %s, which is or holds the %s directory", path,
		    holds_work ? "working" : "home");
}

/* So that the mistake shows on a miss too, and not first on the day of a hit. */
static bool check_request(const struct selection *selection, const char *name, struct error *error)
{
	if (!selection->job->clean)
		return true;

	char *spelled = places_path(&selection->scope.places, name, error);
	char *path = spelled ? path_resolve(spelled) : NULL;
	bool ok = spelled && (!path || check_cleanable(selection, path, error));

	free(path);
	free(spelled);
	return ok;
}

bool selection_open(struct selection *selection, const struct job *job, struct cancel *cancel,
		    struct error *error)
{
	*selection = (struct selection){ .job = job };
	if (!scope_find(&selection->scope, job, STDIN_FILENO, error))
		return false;
	selection->destination = (struct destination){
		.clean = job->clean,
		.sets_owners = job->keep_owners && geteuid() == 0,
		.units = job->keep_existing ? &selection->scope.units : NULL,
		.excludes = &selection->scope.excludes,
		.left_out = &selection->scope.exclude_lines,
		.own = &selection->scope.own,
		.kept.lock = PTHREAD_MUTEX_INITIALIZER,
		.workers = 1,
		.cancel = cancel,
		.warnings = job->warnings,
	};
	selection->requests = calloc(job->paths.count + 1, sizeof(*selection->requests));
	if (!selection->requests)
		return fail_memory(error);
	for (size_t i = 0; i < job->paths.count; i++) {
		struct request *request = &selection->requests[i];

		request->typed = job->paths.items[i];
		if (!places_names(&selection->scope.places, request->typed, &request->names, error) ||
		    !check_request(selection, request->names.items[0], error))
			return false;
	}
	return true;
}

void selection_free(struct selection *selection)
{
	destination_free(&selection->destination);
	for (size_t i = 0; selection->requests && i < selection->job->paths.count; i++)
		strings_free(&selection->requests[i].names);
	free(selection->requests);
	free(selection->zones.items);
	pattern_rules_free(&selection->spared);
	asked_free(&selection->asked);
	table_free(&selection->targets_by_name);
	scope_free(&selection->scope);
}

/* A PATH that cannot be read has no marker that a build could trip over, and is no reason to fail. */
static bool check_marker(const struct job *job, const struct scope *scope, char *path, struct error *error)
{
	const struct pattern_rules none = { 0 };
	struct saved_paths found = { .excludes = &none, .own = &scope->own, .cancel = job->cancel };

	errno = 0;

	bool ok = saved_paths_find_settled(&found, &scope->places,
					   &(struct strings){ .items = &path, .count = 1 }, error);
	bool is_unreadable = !ok && error->kind == ERROR_FAILED && errno != ENOMEM;

	saved_paths_free(&found);
	return ok || is_unreadable;
}

static bool check_markers(const struct job *job, const struct scope *scope, struct error *error)
{
	for (size_t i = 0; i < job->paths.count; i++)
		if (!check_marker(job, scope, job->paths.items[i], error))
			return false;

	/* Without PATHs or an archive, the likely places must do. */
	return job->paths.count > 0 ||
	       (check_marker(job, scope, ".", error) && check_marker(job, scope, "*", error));
}

bool selection_check_markers(const struct job *job, struct error *error)
{
	struct scope scope;
	bool ok = scope_find(&scope, job, STDIN_FILENO, error) && check_markers(job, &scope, error);

	scope_free(&scope);
	return ok;
}

bool selection_is_occupied(const struct job *job)
{
	const struct pattern_rules none = { 0 };
	struct scope scope;
	struct saved_paths found = { .excludes = &none,
				     .own = &scope.own,
				     .may_be_missing = true,
				     .no_follow = job->no_follow,
				     .cancel = job->cancel };
	struct error ignored;
	bool is_occupied = false;

	/* Whatever makes this fail, the restore itself meets and reports. */
	if (scope_find(&scope, job, STDIN_FILENO, &ignored) && scope.units.is_one_unit &&
	    saved_paths_find(&found, &scope.places, &job->paths, &ignored))
		for (size_t i = 0; !is_occupied && i < found.count; i++)
			is_occupied = !add_is_vacant(found.items[i].path, &scope.own);
	saved_paths_free(&found);
	scope_free(&scope);
	return is_occupied;
}

static bool spell_asked(const struct header *header, struct strings *paths)
{
	bool ok = true;

	for (size_t i = 0; ok && i < header->asked.count; i++) {
		char *typed = name_typed(header->asked.items[i]);

		ok = typed && strings_add(paths, typed);
		free(typed);
	}
	return ok;
}

bool selection_covers_all(const struct selection *selection, const struct header *header)
{
	const struct job *job = selection->job;
	const struct pattern_rules none = { 0 };
	struct saved_paths found = {
		.excludes = &none, .own = &selection->scope.own, .no_follow = true, .cancel = job->cancel
	};
	struct strings asked = { 0 };
	struct error ignored;
	bool covers = job->paths.count > 0 || spell_asked(header, &asked);

	covers = covers && saved_paths_find(&found, &selection->scope.places,
					    job->paths.count > 0 ? &job->paths : &asked, &ignored);
	for (size_t i = 0; covers && i < found.count; i++)
		covers = selection_target_of(selection, found.items[i].name);
	saved_paths_free(&found);
	strings_free(&asked);
	return covers;
}

static bool add_target(struct selection *selection, const char *name, const char *top, bool follows_top,
		       bool is_path, struct error *error)
{
	char *spelled = places_path(&selection->scope.places, top, error);
	char *resolved = !spelled ? NULL : follows_top ? path_resolve(spelled) : path_resolve_parent(spelled);
	struct stat status;
	bool ok = resolved || (spelled && fail_errno(error, "cannot restore to %s", spelled));

	if (ok) {
		struct target target = {
			.name = strdup(name),
			.path = name_join(resolved, name_within(name, top)),
			.is_path = is_path,
			.through_symlink = follows_top && strcmp(name, top) == 0 &&
					   lstat(spelled, &status) == 0 && S_ISLNK(status.st_mode),
		};

		ok = destination_add(&selection->destination, target, error) &&
		     check_cleanable(selection, target.path, error);
	}
	free(resolved);
	free(spelled);
	return ok;
}

bool selection_add_target(struct selection *selection, const char *name, const char *top, bool is_path,
			  struct error *error)
{
	bool follows_top = !selection->job->no_follow || strcmp(name, top) != 0;

	return add_target(selection, name, top, follows_top, is_path, error);
}

bool selection_add_unfollowed(struct selection *selection, const char *name, struct error *error)
{
	return add_target(selection, name, name, false, true, error);
}

size_t selection_match(const char *glob, const char *name)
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
