#include "sources/site.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "sources/outputs.h"

static void free_root(struct root *root)
{
	free(root->path);
	free(root->name);
}

static bool locate_root(struct root *root, const struct places *places, const char *typed,
			struct error *error)
{
	char *spelled = places_path(places, root->name, error);
	struct stat status;

	if (!spelled)
		return false;
	root->path = path_resolve(spelled);

	bool ok = (root->path && stat(root->path, &status) == 0) ||
		  fail(error, errno == ENOMEM ? ERROR_FAILED : ERROR_USAGE, "--sources: cannot read %s: %m",
		       typed);

	free(spelled);
	return ok && (S_ISDIR(status.st_mode) ||
		      fail(error, ERROR_USAGE, "--sources: %s is not a directory", typed));
}

static bool add_root(struct site *site, const char *typed, struct error *error)
{
	struct strings names = { 0 };
	struct root root = { 0 };

	if (!*typed)
		return fail(error, ERROR_USAGE, "--sources is empty (is a variable unset?)");

	bool ok = places_names(&site->scope.places, typed, &names, error);

	if (ok && (!array_grow(&site->roots) || !(root.name = strdup(names.items[0]))))
		ok = fail_memory(error);
	if (ok && locate_root(&root, &site->scope.places, typed, error)) {
		site->roots.items[site->roots.count++] = root;
	} else {
		free_root(&root);
		ok = false;
	}
	strings_free(&names);
	return ok;
}

static void drop_nested_roots(struct site *site)
{
	struct root *roots = site->roots.items;
	size_t kept = 0;

	qsort(roots, site->roots.count, sizeof(*roots), name_compare_indirect);
	for (size_t i = 0; i < site->roots.count; i++) {
		if (kept > 0 && path_within(roots[i].path, roots[kept - 1].path))
			free_root(&roots[i]);
		else
			roots[kept++] = roots[i];
	}
	site->roots.count = kept;
}

static bool add_as_typed(struct strings *paths, const char *name, struct error *error)
{
	char *typed = name_typed(name);
	bool ok = (typed && strings_add(paths, typed)) || fail_memory(error);

	free(typed);
	return ok;
}

static bool spell_paths(struct site *site, const struct strings *asked, struct error *error)
{
	const struct strings *given = &site->job->paths;
	bool ok = true;

	for (size_t i = 0; ok && i < given->count; i++) {
		struct strings names = { 0 };

		ok = places_names(&site->scope.places, given->items[i], &names, error) &&
		     add_as_typed(&site->paths, names.items[0], error);
		strings_free(&names);
	}
	for (size_t i = 0; ok && given->count == 0 && asked && i < asked->count; i++)
		ok = add_as_typed(&site->paths, asked->items[i], error);
	if (site->paths.count > 1)
		qsort(site->paths.items, site->paths.count, sizeof(char *), name_compare_indirect);
	return ok;
}

static bool leave_out_typed(struct site *site, const struct strings *typed, struct error *error)
{
	struct outputs outputs = { 0 };
	bool ok = outputs_find(&outputs, &site->scope.places, typed, "/", site->job->cancel, error) &&
		  site_leave_out(site, &outputs.paths, error);

	outputs_free(&outputs);
	return ok;
}

bool site_open(struct site *site, const struct job *job, const struct strings *asked, struct error *error)
{
	*site = (struct site){ .job = job };
	if (!scope_find(&site->scope, job, STDOUT_FILENO, error))
		return false;
	for (size_t i = 0; i < job->sources.count; i++)
		if (!add_root(site, job->sources.items[i], error))
			return false;
	drop_nested_roots(site);
	if (!spell_paths(site, asked, error) || !site_leave_out(site, &site->scope.own, error))
		return false;
	return leave_out_typed(site, &site->paths, error) && leave_out_typed(site, &job->not_sources, error);
}

void site_free(struct site *site)
{
	for (size_t i = 0; i < site->roots.count; i++)
		free_root(&site->roots.items[i]);
	free(site->roots.items);
	strings_free(&site->paths);
	strings_free(&site->left_out);
	scope_free(&site->scope);
}

/* The list stays in order, with no path within another, so that it can be searched. */
bool site_leave_out(struct site *site, const struct strings *paths, struct error *error)
{
	struct strings *list = &site->left_out;
	size_t kept = 0;

	for (size_t i = 0; i < paths->count; i++)
		if (!strings_add(list, paths->items[i]))
			return fail_memory(error);
	if (list->count > 1)
		qsort(list->items, list->count, sizeof(char *), name_compare_indirect);
	for (size_t i = 0; i < list->count; i++) {
		if (kept > 0 && path_within(list->items[i], list->items[kept - 1]))
			free(list->items[i]);
		else
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
	return true;
}

bool site_leaves_out(const struct site *site, const char *path)
{
	return name_find_top(path, site->left_out.items, site->left_out.count, sizeof(char *)) != NULL;
}

bool site_holds(const struct site *site, const char *path)
{
	for (size_t i = 0; i < site->roots.count; i++)
		if (path_within(path, site->roots.items[i].path))
			return true;
	return false;
}
