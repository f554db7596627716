/*
 * When the install of npm, pnpm or Yarn may be skipped. An install script may read or write anything, and a
 * local package is copied from files that are in no key. Only --reuse-outputs vouches for those.
 *
 * Most lock files do not say which dependencies have scripts. So the tree itself is searched after the
 * install, and one with a script is never saved.
 */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "project/built_in/built_in.h"

/* The first three run for every package, and the others only for the project's own. */
static const char *const install_scripts[] = { "preinstall",  "install",      "postinstall",
					       "prepublish",  "preprepare",   "prepare",
					       "postprepare", "dependencies", "pnpm:devPreinstall" };
#define DEPENDENCY_SCRIPTS 3

/* Fails if the package of this package.json has one of the first `count` scripts, or a native addon. */
static bool check_scripts(const struct planner *planner, const char *path, const json_t *package,
			  size_t count, struct error *obstacle)
{
	const char *name = json_string_value(json_object_get(package, "name"));
	AUTO_FREE char *addon = text_printf("%.*sbinding.gyp", (int)(name_leaf(path) - path), path);

	if (choose_command_names(planner, "--ignore-scripts"))
		return true;
	for (size_t i = 0; i < count; i++)
		if (json_object_get(json_object_get(package, "scripts"), install_scripts[i]))
			return fail(obstacle, ERROR_FAILED,
				    "%s has a script '%s' (--reuse-outputs vouches for it)",
				    name ? name : path, install_scripts[i]);
	return access(addon, F_OK) != 0 ||
	       fail(obstacle, ERROR_FAILED, "%s builds an addon (--reuse-outputs vouches for it)",
		    name ? name : path);
}

static bool is_copied_from_disk(const char *version)
{
	static const char *const starts[] = { "file:", "exec:", "./", "../", "/", "~/" };

	for (size_t i = 0; version && i < COUNT_OF(starts); i++)
		if (text_starts_with(version, starts[i]))
			return true;
	return false;
}

static bool check_local_packages(const json_t *package, struct error *obstacle)
{
	static const char *const lists[] = { "dependencies", "devDependencies", "optionalDependencies",
					     "resolutions",  "overrides",       "dependenciesMeta" };
	const char *name;
	json_t *wanted;

	for (size_t i = 0; i < COUNT_OF(lists); i++)
		json_object_foreach(
			json_object_get(package, lists[i]), name,
			wanted) if (is_copied_from_disk(json_string_value(wanted)) ||
				    json_is_true(json_object_get(
					    wanted,
					    "injected"))) return fail(obstacle, ERROR_FAILED,
								      "%s is a local package "
								      "(--reuse-outputs vouches for it)",
								      name);
	return true;
}

/*
 * Whether the install takes in the package.json at `within`, a name that starts at the project's `directory`.
 */
static bool is_workspace_member(const struct planner *planner, const char *directory, const char *within)
{
	AUTO_FREE char *own = name_join(directory, "package.json"),
		       *lock = name_join(directory, "pnpm-lock.yaml");
	AUTO_FREE char *member = text_copy_part(within, (size_t)(name_leaf(within) - 1 - within));
	json_auto_t *package = built_in_read_json(planner, own);
	const json_t *globs = json_object_get(package, "workspaces");

	if (json_is_object(globs))
		globs = json_object_get(globs, "packages");
	for (size_t i = 0; i < json_array_size(globs); i++) {
		const char *typed = json_string_value(json_array_get(globs, i));
		AUTO_FREE char *glob = typed ? path_normal(typed) : NULL;

		/* Braces are beyond `pattern_match`, so such a glob may match anything. */
		if (glob && (strchr(glob, '{') || pattern_match(glob, member)))
			return true;
	}
	return files_hold(planner, lock, member);
}

/* A member with a lock file is detected as a project of its own, so its node_modules is in another cache. */
static bool check_member_lock(const struct planner *planner, const char *directory, const char *within,
			      struct error *obstacle)
{
	static char *const locks[] = { "package-lock.json", "npm-shrinkwrap.json",
				       "pnpm-lock.yaml",    "yarn.lock",
				       "bun.lock",          "bun.lockb" };
	AUTO_FREE char *member = text_printf("%s/%.*s", directory, (int)(name_leaf(within) - within), within);
	AUTO_FREE char *npmrc = name_join(directory, ".npmrc"),
		       *settings = name_join(directory, "pnpm-workspace.yaml");

	if (!files_first(planner, member,
			 &(struct strings){ .items = (char **)locks, .count = COUNT_OF(locks) }))
		return true;

	bool is_installed_too = is_workspace_member(planner, directory, within) ||
				files_hold(planner, npmrc, "shared-workspace-lockfile") ||
				files_hold(planner, settings, "sharedWorkspaceLockfile");

	return !is_installed_too || fail(obstacle, ERROR_FAILED, "%s has a lock file of its own", within);
}

static bool check_own_packages(struct planner *planner, const struct planned *cache, struct error *obstacle)
{
	if (!files_list(planner, obstacle))
		return false;
	for (size_t i = 0; i < planner->files.count; i++) {
		const char *name = planner->files.items[i];
		const char *within = name_within(name, spec_directory(cache->spec));

		if (!within || strcmp(name_leaf(name), "package.json") != 0)
			continue;
		if (files_is_foreign(within) &&
		    !is_workspace_member(planner, spec_directory(cache->spec), within))
			continue;

		AUTO_FREE char *path = name_join(planner->places.work.resolved, name);
		json_auto_t *package = built_in_read_json(planner, path);

		if (!check_scripts(planner, path, package, COUNT_OF(install_scripts), obstacle) ||
		    !check_local_packages(package, obstacle))
			return false;

		if (strchr(within, '/') &&
		    !check_member_lock(planner, spec_directory(cache->spec), within, obstacle))
			return false;

		/* The install makes a workspace's programs executable where they lie, outside the tree. */
		if (strchr(within, '/') && json_object_get(package, "bin"))
			return fail(obstacle, ERROR_FAILED,
				    "%s has programs to link (--reuse-outputs vouches for it)", name);
	}
	return true;
}

/*
 * A setting or an override can have a package copied too, and then only the lock file tells, as
 * NAME@file:PATH.
 */
static bool check_locked_copies(const struct planner *planner, const struct planned *cache,
				struct error *obstacle)
{
	static const char *const locks[] = { "pnpm-lock.yaml", "yarn.lock", "bun.lock" };
	CLEANUP(buffer_free) struct buffer lock = { 0 };

	for (size_t i = 0; i < COUNT_OF(locks); i++) {
		AUTO_FREE char *path = name_join(spec_directory(cache->spec), locks[i]);
		const char *end =
			files_read(planner, path, &lock) ? strstr(buffer_text(&lock), "@file:") : NULL;
		const char *name = end;

		if (!end)
			continue;
		while (name > buffer_text(&lock) && !strchr(" \n\"'(", name[-1]))
			name--;
		return fail(obstacle, ERROR_FAILED,
			    "%.*s is a local package (--reuse-outputs vouches for it)", (int)(end - name),
			    name);
	}
	return true;
}

/* With Plug'n'Play the packages stay in Yarn's cache, which a job that skips its install would lack. */
static bool check_plug_and_play(struct planner *planner, const struct planned *cache, struct error *obstacle)
{
	if (!strings_have(spec_list(cache->spec, FIELD_PATHS), ".pnp.cjs"))
		return true;

	AUTO_FREE char *linker =
		paths_expand_text(planner, cache->spec, "$(yarn config get nodeLinker)", obstacle);
	AUTO_FREE char *folder =
		paths_expand_text(planner, cache->spec, "$(yarn config get cacheFolder)", obstacle);

	if (!linker || !folder)
		return false;
	return strcmp(linker, "pnp") != 0 || path_within(folder, planner->places.work.resolved) ||
	       fail(obstacle, ERROR_FAILED, "Plug'n'Play reads the packages from %s, outside the tree",
		    folder);
}

static bool may_skip_install(struct planner *planner, const struct planned *cache, struct error *obstacle)
{
	return check_plug_and_play(planner, cache, obstacle) &&
	       (planner->request.reuse_outputs || (check_own_packages(planner, cache, obstacle) &&
						   check_locked_copies(planner, cache, obstacle)));
}

/* Whether a package.json is that of an installed package, rather than a sample or a test's within one. */
static bool is_installed_package(const char *path)
{
	const char *last = NULL;

	for (const char *at = path; (at = strstr(at, "/node_modules/")); at++)
		last = at + strlen("/node_modules/");

	/* Yarn's pnpm linker has a layout of its own. */
	if (last && pattern_match(".store/*/package/package.json", last))
		return true;
	if (last && *last == '@')
		last += strcspn(last, "/") + 1;
	return last && strcmp(last + strcspn(last, "/"), "/package.json") == 0;
}

/*
 * pnpm and Bun can be told to keep the packages in their stores, which a job that skips its install would
 * lack.
 */
static bool check_links_stay_inside(const struct planner *planner, const struct planned *cache,
				    struct error *objection)
{
	const char *checkout = planner->top ? planner->top : planner->places.work.resolved;
	CLEANUP(strings_free) struct strings packages = { 0 };

	built_in_match(planner, cache, "*", &packages);
	built_in_match(planner, cache, "@*/*", &packages);
	for (size_t i = 0; i < packages.count; i++) {
		AUTO_FREE char *target = path_resolve(packages.items[i]);
		struct stat status;

		if (lstat(packages.items[i], &status) == 0 && S_ISLNK(status.st_mode) && target &&
		    !path_within(target, checkout))
			return fail(objection, ERROR_FAILED, "%s leads to %s, outside the checkout",
				    packages.items[i], target);
	}
	return true;
}

static bool check_installed_packages(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings paths = { 0 };

	if (!check_links_stay_inside(planner, cache, objection))
		return false;
	if (planner->request.reuse_outputs)
		return true;
	built_in_match(planner, cache, "**/package.json", &paths);
	for (size_t i = 0; i < paths.count; i++) {
		json_auto_t *package = is_installed_package(paths.items[i])
					       ? built_in_read_json(planner, paths.items[i])
					       : NULL;

		if (package &&
		    !check_scripts(planner, paths.items[i], package, DEPENDENCY_SCRIPTS, objection))
			return fail(objection, ERROR_FAILED, "the install cannot be skipped, since %s",
				    objection->message);
	}
	return true;
}

const struct built_in built_in_node = {
	.name = "node",
	.may_skip_install = may_skip_install,
	.before_save = check_installed_packages,
};

/* The database's rows are MessagePack, where the byte 0253 starts a text of 11 characters. */
static bool check_database(const struct planner *planner, const char *typed, struct error *objection)
{
	static const char field[] = "\253sideEffects";
	AUTO_FREE char *path = paths_absolute(planner, typed, objection);
	CLEANUP(buffer_free) struct buffer content = { 0 };

	if (!path)
		return false;
	if (!files_read(planner, path, &content))
		return access(path, F_OK) != 0 ||
		       fail(objection, ERROR_FAILED, "%s cannot be searched", typed);
	return !memmem(content.data, content.size, field, strlen(field)) ||
	       fail(objection, ERROR_FAILED,
		    "it would keep the next job from running install scripts (give pnpm the variables of "
		    "'cachepipe env', or set sideEffectsCache to false)");
}

/*
 * pnpm notes what a package's install scripts did to it, and then runs them no more. The preset turns that
 * off, but a step may not have got the variable. Such a package is left out, and downloaded again. That
 * cannot be done where the index is a database, so then nothing is saved.
 */
static bool exclude_side_effects(struct planner *planner, struct planned *cache, struct error *objection)
{
	CLEANUP(strings_free) struct strings indexes = { 0 };

	for (size_t i = 0; i < cache->paths.count; i++)
		if (text_ends_with(cache->paths.items[i], "/index.db") &&
		    !check_database(planner, cache->paths.items[i], objection))
			return false;
	built_in_match(planner, cache, "*/*.json", &indexes);
	for (size_t i = 0; i < indexes.count; i++)
		if (files_hold(planner, indexes.items[i], "\"sideEffects\":{"))
			paths_exclude(planner, indexes.items[i], &cache->withheld);
	return true;
}

const struct built_in built_in_pnpm = { .name = "pnpm", .before_save = exclude_side_effects };
