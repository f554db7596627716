#include "restore/selection/selection.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/name.h"

/* The target that an entry falls under: the first `length` bytes of `name`. */
struct candidate {
	const char *name;
	size_t length;
	const char *glob; /* That matched it, if one did. */
};

static struct candidate match_one(const char *asked, const char *name)
{
	if (name_within(name, asked))
		return (struct candidate){ .name = asked, .length = strlen(asked) };
	return (struct candidate){ name, pattern_is_glob(asked) ? selection_match(asked, name) : 0, asked };
}

static struct candidate match_requests(struct selection *selection, const char *name)
{
	struct candidate best = { 0 };

	for (size_t i = 0; i < selection->job->paths.count; i++) {
		struct request *request = &selection->requests[i];

		for (size_t j = 0; j < request->names.count; j++) {
			struct candidate found = match_one(request->names.items[j], name);

			request->matched |= found.length > 0;
			if (found.length > 0 && (best.length == 0 || found.length < best.length))
				best = found;
		}
	}
	return best;
}

static bool refuse_outside(const char *name, struct error *error)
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

static bool add_target(struct selection *selection, struct candidate candidate, struct error *error)
{
	struct destination *destination = &selection->destination;
	char *name = strndup(candidate.name, candidate.length);
	char *top = !name ? NULL : candidate.glob ? places_glob_top(candidate.glob) : strdup(name);
	bool ok = (top || fail_memory(error)) &&
		  selection_add_target(selection, name, name_within(name, top) ? top : name,
				       selection->job->paths.count > 0, error) &&
		  destination_open_stage_dir(
			  destination, &destination->targets.items[destination->targets.count - 1], error);

	if (ok)
		destination->targets.items[destination->targets.count - 1].glob = candidate.glob;
	free(top);
	free(name);
	return ok;
}

bool selection_discover(struct selection *selection, const struct entry *entry, struct stage_dir **stage_dir,
			struct error *error)
{
	const struct destination *destination = &selection->destination;
	bool has_paths = selection->job->paths.count > 0;

	*stage_dir = NULL;
	if (pattern_rules_cover(&selection->scope.excludes, entry->name, 0, entry->kind == ENTRY_DIRECTORY))
		return true;
	if (!has_paths && name_is_reserved(entry->name))
		return refuse_outside(entry->name, error);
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
		if (*known == 0 && !add_target(selection, candidate, error))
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
	for (size_t i = 0; i < selection->job->paths.count; i++)
		if (!selection->requests[i].matched)
			warning(selection->job->warnings, "the archive has nothing at '%s'",
				selection->requests[i].typed);
}
