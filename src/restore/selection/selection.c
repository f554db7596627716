#include "restore/selection/selection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/read/saved_path.h"
#include "cachepipe/fs/write/marker.h"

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
		.excludes = &selection->scope.excludes,
		.own = &selection->scope.own,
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
	table_free(&selection->targets_by_name);
	scope_free(&selection->scope);
}

/*
 * A PATH that cannot be read has no marker that a build could trip over, and must not turn a miss into
 * an error.
 */
static bool check_marker(const struct scope *scope, char *path, struct error *error)
{
	const struct pattern_rules none = { 0 };
	struct cancel never;
	struct saved_paths saved_paths = { .excludes = &none, .own = &scope->own, .cancel = &never };

	cancel_init(&never, NULL);
	errno = 0;

	bool ok = saved_paths_find(&saved_paths, &scope->places,
				   &(struct strings){ .items = &path, .count = 1 }, error) ||
		  errno != ENOMEM;

	for (size_t i = 0; ok && i < saved_paths.count; i++)
		ok = saved_paths.items[i].kind != ENTRY_DIRECTORY ||
		     marker_check(saved_paths.items[i].path, ERROR_PARTIAL, error);
	saved_paths_free(&saved_paths);
	cancel_destroy(&never);
	return ok;
}

static bool check_markers(const struct scope *scope, const struct strings *paths, struct error *error)
{
	for (size_t i = 0; i < paths->count; i++)
		if (!check_marker(scope, paths->items[i], error))
			return false;

	/* Without PATHs or an archive, the likely places must do. */
	return paths->count > 0 || (check_marker(scope, ".", error) && check_marker(scope, "*", error));
}

bool selection_check_markers(const struct job *job, struct error *error)
{
	struct scope scope;
	bool ok = scope_find(&scope, job, STDIN_FILENO, error) && check_markers(&scope, &job->paths, error);

	scope_free(&scope);
	return ok;
}

bool selection_add_target(struct selection *selection, const char *name, const char *top, bool is_path,
			  struct error *error)
{
	char *spelled = places_path(&selection->scope.places, top, error);
	char *resolved = spelled ? path_resolve(spelled) : NULL;
	struct stat status;
	bool ok = resolved || (spelled && fail_errno(error, "cannot restore to %s", spelled));

	if (ok) {
		struct target target = {
			.name = strdup(name),
			.path = name_join(resolved, name_within(name, top)),
			.is_path = is_path,
			.through_symlink = strcmp(name, top) == 0 && lstat(spelled, &status) == 0 &&
					   S_ISLNK(status.st_mode),
		};

		ok = destination_add(&selection->destination, target, error) &&
		     check_cleanable(selection, target.path, error);
	}
	free(resolved);
	free(spelled);
	return ok;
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
