/*
 * Cargo's builds of other people's crates.
 *
 * Cargo judges the workspace's own crates by the times of the files that they declare, and a build script may
 * read more than it declares. A crate under CARGO_HOME never changes, so its builds are safe in any checkout.
 *
 * The build directory holds a directory for each profile, such as debug/ or TRIPLE/release/. In it, a *unit*
 * of work has files called NAME-HASH in .fingerprint/, build/ and deps/, or, in the layout of newer versions,
 * the one directory build/NAME/HASH. A unit that ran the compiler has a .d file, which names its sources. A
 * unit that ran a build script has none, and goes with its package's others. Whatever is not recognised is
 * left out, which costs only a rebuild.
 */
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/listing.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/table.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/key/files.h"
#include "cachepipe/key/hash.h"
#include "project/built_in/built_in.h"

#define HASH_LENGTH 16

enum origin {
	ORIGIN_UNKNOWN,
	ORIGIN_PUBLISHED, /* Its source lies under CARGO_HOME, and the lock file names it. */
	ORIGIN_OUTDATED,  /* The lock file no longer does. */
	ORIGIN_LOCAL,
};

struct selection {
	struct planner *planner;
	struct planned *cache;
	char *registry, *checkouts; /* Below CARGO_HOME, each with a slash at its end. */
	struct buffer lock;         /* Empty if there is no lock file. */
	struct table origins;       /* By a unit's hash. */
	struct table packages;      /* The same by the name of a package. */
};

static bool starts_with_hash(const char *text)
{
	return strspn(text, "0123456789abcdef") == HASH_LENGTH && strchr(".", text[HASH_LENGTH]);
}

/* The hash in "libserde-0123456789abcdef.rlib", or in a name that is only that, where it starts; or NULL. */
static const char *hash_in(const char *leaf)
{
	for (const char *dash = leaf; (dash = strchr(dash, '-')); dash++)
		if (starts_with_hash(dash + 1))
			return dash + 1;
	return starts_with_hash(leaf) ? leaf : NULL;
}

/* The NAME in a unit's directory, which ends in NAME-HASH or NAME/HASH, as a new string. */
static char *package_of(const char *unit)
{
	AUTO_FREE char *start = text_copy_part(unit, (size_t)(hash_in(name_leaf(unit)) - 1 - unit));

	return text_copy(name_leaf(start));
}

/* Adds a directory for each unit of the profile, in either layout. */
static void list_units(const struct planner *planner, const char *profile, struct strings *units)
{
	CLEANUP(strings_free) struct strings fingerprints = { 0 };

	files_match(planner, profile, ".fingerprint/*", units);
	files_match(planner, profile, "build/*/*/fingerprint", &fingerprints);
	for (size_t i = 0; i < fingerprints.count; i++) {
		path_to_parent(fingerprints.items[i]);
		if (starts_with_hash(name_leaf(fingerprints.items[i])))
			strings_add(units, fingerprints.items[i]);
	}
}

static void note_origin(struct table *table, const char *name, size_t length, enum origin origin)
{
	uint64_t *known = table_at_name(table, name, length);

	if (!known)
		memory_exhausted();

	/* One local unit makes a package local, and one published unit keeps it from being outdated. */
	if (*known != ORIGIN_LOCAL && !(*known == ORIGIN_PUBLISHED && origin == ORIGIN_OUTDATED))
		*known = origin;
}

/* `source` is "INDEX/NAME-VERSION/..." for a registry. A name may hold dashes, so each is tried. */
static bool lock_has_release(const char *lock, const char *source)
{
	const char *package = source + strcspn(source, "/") + 1, *end = package + strcspn(package, "/");

	for (const char *dash = package; (dash = strchr(dash, '-')) && dash < end; dash++) {
		AUTO_FREE char *lines =
			text_printf("name = \"%.*s\"\nversion = \"%.*s\"", (int)(dash - package), package,
				    (int)(end - dash - 1), dash + 1);

		if (strstr(lock, lines))
			return true;
	}
	return false;
}

/* `source` is "REPOSITORY/SHORT-COMMIT/...". */
static bool lock_has_commit(const char *lock, const char *source)
{
	const char *commit = source + strcspn(source, "/") + 1;
	AUTO_FREE char *fragment = text_printf("#%.*s", (int)strcspn(commit, "/"), commit);

	return strstr(lock, fragment);
}

/* A .d file starts "OUTPUT: SOURCE...", with the crate's root first and a backslash before each space. */
static enum origin judge_dependency_file(const struct selection *selection, const char *path)
{
	CLEANUP(buffer_free) struct buffer content = { 0 }, root = { 0 };
	const char *at =
		files_read(selection->planner, path, &content) ? strstr(buffer_text(&content), ": ") : NULL;

	for (at = at ? at + strlen(": ") : ""; *at && *at != ' ' && *at != '\n'; at++) {
		at += text_starts_with(at, "\\ ");
		buffer_printf(&root, "%c", *at);
	}

	const char *source = buffer_text(&root), *lock = buffer_text(&selection->lock);
	bool is_release = text_starts_with(source, selection->registry);

	if (!is_release && !text_starts_with(source, selection->checkouts))
		return ORIGIN_LOCAL;
	source += strlen(is_release ? selection->registry : selection->checkouts);
	if (!strchr(source, '/'))
		return ORIGIN_LOCAL;
	if (!*lock || (is_release ? lock_has_release(lock, source) : lock_has_commit(lock, source)))
		return ORIGIN_PUBLISHED;
	return ORIGIN_OUTDATED;
}

static enum origin origin_of(const struct selection *selection, const char *leaf)
{
	const char *hash = hash_in(leaf);

	return hash ? (enum origin)table_find_name(&selection->origins, hash, HASH_LENGTH) : ORIGIN_UNKNOWN;
}

/* In the newer layout a .d file need not have the hash in its name. Those that a build script wrote do not
 * count. */
static void judge_unit_directory(struct selection *selection, const char *unit)
{
	CLEANUP(strings_free) struct strings files = { 0 };
	AUTO_FREE char *run = name_join(unit, "run");

	if (starts_with_hash(name_leaf(unit)) && access(run, F_OK) != 0)
		files_match(selection->planner, unit, "out/*.d", &files);
	for (size_t i = 0; i < files.count; i++)
		note_origin(&selection->origins, name_leaf(unit), HASH_LENGTH,
			    judge_dependency_file(selection, files.items[i]));
}

static void judge_units(struct selection *selection, const char *profile)
{
	CLEANUP(strings_free) struct strings files = { 0 }, units = { 0 };

	files_match(selection->planner, profile, "deps/*.d", &files);
	files_match(selection->planner, profile, "build/*/build_script_*.d", &files);
	for (size_t i = 0; i < files.count; i++) {
		const char *hash = hash_in(name_leaf(files.items[i]));

		if (hash)
			note_origin(&selection->origins, hash, HASH_LENGTH,
				    judge_dependency_file(selection, files.items[i]));
	}
	list_units(selection->planner, profile, &units);
	for (size_t i = 0; i < units.count; i++) {
		judge_unit_directory(selection, units.items[i]);

		enum origin origin = origin_of(selection, name_leaf(units.items[i]));
		AUTO_FREE char *package = origin != ORIGIN_UNKNOWN ? package_of(units.items[i]) : NULL;

		if (package)
			note_origin(&selection->packages, package, strlen(package), origin);
	}
}

/* Whether a directory is part of a published crate or of a build script's OUT_DIR, or is the system's. */
static bool is_there_in_next_job(const struct selection *selection, const char *directory)
{
	const struct planner *planner = selection->planner;
	const struct strings *paths = &selection->cache->paths;
	struct error ignored;
	AUTO_FREE char *home = paths_absolute(planner, "~/", &ignored);

	if (text_starts_with(directory, selection->registry) ||
	    text_starts_with(directory, selection->checkouts))
		return true;
	for (size_t i = 0; i < paths->count; i++) {
		AUTO_FREE char *top = paths_absolute(planner, paths->items[i], &ignored);
		const char *within = top ? path_within(directory, top) : NULL;

		if (within)
			return pattern_match("**/build/**/out", within) ||
			       pattern_match("**/build/**/out/**", within);
	}
	return !path_within(directory, planner->top ? planner->top : planner->places.work.resolved) &&
	       !(home && path_within(directory, home)) && !path_within(directory, "/tmp");
}

/* Some scripts fetch a library into the home directory, or next to the programs. Those have to run again. */
static bool links_only_what_stays(const struct selection *selection, const char *output)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };

	if (!files_read(selection->planner, output, &content))
		return false;
	for (char *rest = (char *)content.data, *line; (line = strsep(&rest, "\n"));) {
		const char *start = strchr(line, '/');

		if (!start || !text_starts_with(line, "cargo:") || !strstr(line, ":rustc-link-search="))
			continue;

		AUTO_FREE char *directory = path_normal(start);

		if (!is_there_in_next_job(selection, directory))
			return false;
	}
	return true;
}

/* When cross-compiling, a build script is compiled in one profile and run in another, so this comes last. */
static void judge_script_runs(struct selection *selection, const char *profile)
{
	CLEANUP(strings_free) struct strings outputs = { 0 };

	files_match(selection->planner, profile, "build/*/output", &outputs);
	files_match(selection->planner, profile, "build/*/*/run/stdout", &outputs);
	for (size_t i = 0; i < outputs.count; i++) {
		char *unit = outputs.items[i];

		if (!links_only_what_stays(selection, unit))
			continue;
		path_to_parent(unit);
		if (text_ends_with(unit, "/run"))
			path_to_parent(unit);

		const char *hash = hash_in(name_leaf(unit));
		AUTO_FREE char *package = hash ? package_of(unit) : NULL;

		if (package &&
		    table_find_name(&selection->packages, package, strlen(package)) == ORIGIN_PUBLISHED)
			note_origin(&selection->origins, hash, HASH_LENGTH, ORIGIN_PUBLISHED);
	}
}

static bool leads_to_any(const char *path, const struct strings *targets)
{
	for (size_t i = 0; i < targets->count; i++)
		if (path_within(targets->items[i], path))
			return true;
	return false;
}

/* Leaves out all in `directory` that neither is a published unit nor leads to a directory of units. */
static void exclude_the_rest(struct selection *selection, const char *directory,
			     const struct strings *holders)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	bool holds_units = strings_have(holders, directory);

	if (!listing_read_path(&listing, directory))
		paths_exclude(selection->planner, directory, &selection->cache->withheld);
	for (size_t i = 0; i < listing.count; i++) {
		const char *leaf = listing.items[i].name;
		AUTO_FREE char *path = name_join(directory, leaf);

		/* Cargo writes the tag only into a directory that it has to make. */
		if (holds_units ? origin_of(selection, leaf) == ORIGIN_PUBLISHED
				: strcmp(leaf, "CACHEDIR.TAG") == 0)
			continue;
		if (leads_to_any(path, holders))
			exclude_the_rest(selection, path, holders);
		else
			paths_exclude(selection->planner, path, &selection->cache->withheld);
	}
}

/* Adds the directories in which the profile's published units lie. */
static void find_holders(const struct selection *selection, const char *profile, struct strings *holders)
{
	CLEANUP(strings_free) struct strings units = { 0 };

	list_units(selection->planner, profile, &units);
	for (size_t i = 0; i < units.count; i++) {
		if (origin_of(selection, name_leaf(units.items[i])) != ORIGIN_PUBLISHED)
			continue;

		AUTO_FREE char *holder = text_copy(units.items[i]);

		path_to_parent(holder);
		if (strings_have(holders, holder))
			continue;
		strings_add(holders, holder);
		if (text_ends_with(holder, "/.fingerprint")) {
			strings_addf(holders, "%s/build", profile);
			strings_addf(holders, "%s/deps", profile);
		}
	}
}

/* Tools such as cargo-llvm-cov keep a build directory of their own within Cargo's, hence the deepest. */
static void find_profiles(const struct planner *planner, const struct planned *cache,
			  struct strings *profiles)
{
	static const char *const signs[] = { "*/.fingerprint", "*/*/.fingerprint", "*/*/*/.fingerprint",
					     "*/build",        "*/*/build",        "*/*/*/build" };
	CLEANUP(strings_free) struct strings found = { 0 };

	for (size_t i = 0; i < COUNT_OF(signs); i++)
		built_in_match(planner, cache, signs[i], &found);
	for (size_t i = 0; i < found.count; i++) {
		path_to_parent(found.items[i]);
		strings_add_once(profiles, found.items[i]);
	}
}

static void read_lock(struct selection *selection)
{
	AUTO_FREE char *name = name_join(spec_directory(selection->cache->spec), "Cargo.lock");
	struct buffer *lock = &selection->lock;
	size_t kept = 0;

	if (!files_read(selection->planner, name, lock))
		return;
	for (size_t i = 0; i <= lock->size; i++)
		if (lock->data[i] != '\r')
			lock->data[kept++] = lock->data[i];
	lock->size = kept - 1;
}

static char *find_home(struct planner *planner, const struct spec *spec, struct error *error)
{
	AUTO_FREE char *given = paths_expand_text(planner, spec, "${CARGO_HOME:-~/.cargo}", error);

	return given ? paths_absolute(planner, given, error) : NULL;
}

static bool keep_published_units(struct planner *planner, struct planned *cache, struct error *objection)
{
	if (cache->kind != KIND_RESULTS)
		return true;

	AUTO_FREE char *home = find_home(planner, cache->spec, objection);
	CLEANUP(strings_free) struct strings profiles = { 0 }, holders = { 0 };

	if (!home)
		return false;

	struct selection selection = { .planner = planner,
				       .cache = cache,
				       .registry = text_printf("%s/registry/src/", home),
				       .checkouts = text_printf("%s/git/checkouts/", home) };

	read_lock(&selection);

	find_profiles(planner, cache, &profiles);
	for (size_t i = 0; i < profiles.count; i++)
		judge_units(&selection, profiles.items[i]);
	for (size_t i = 0; i < profiles.count; i++) {
		judge_script_runs(&selection, profiles.items[i]);
		find_holders(&selection, profiles.items[i], &holders);
	}

	bool ok = holders.count > 0 || fail(objection, ERROR_FAILED, "%s holds no build of a published crate",
					    cache->paths.items[0]);

	for (size_t i = 0; ok && i < cache->paths.count; i++) {
		AUTO_FREE char *top = paths_absolute(planner, cache->paths.items[i], objection);

		ok = top != NULL;
		if (ok)
			exclude_the_rest(&selection, top, &holders);
	}
	free(selection.registry);
	free(selection.checkouts);
	buffer_free(&selection.lock);
	table_free(&selection.origins);
	table_free(&selection.packages);
	return ok;
}

/*
 * Adds a glob for what each text in quotes under [env] may name. Build scripts read such files, and seldom
 * say so. Relative paths start above the directory of the configuration.
 */
static void add_env_globs(const struct planner *planner, const char *config, struct strings *globs)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };
	AUTO_FREE char *start = text_copy(config);
	bool is_in_env = false;

	if (!files_read(planner, config, &content))
		return;
	path_to_parent(start);
	path_to_parent(start);
	for (char *rest = (char *)content.data, *line; (line = strsep(&rest, "\n"));) {
		line = textfile_trim(line);
		if (*line == '[')
			is_in_env = text_starts_with(line, "[env]") || text_starts_with(line, "[env.");
		if (!is_in_env && !text_starts_with(line, "env."))
			continue;
		while (strsep(&line, "\"'") && line) {
			const char *text = strsep(&line, "\"'");
			AUTO_FREE char *joined = text_printf("%s/%s", *text == '/' ? "" : start, text);
			AUTO_FREE char *path = path_normal(joined),
				       *quoted = pattern_quote(path, strlen(path));

			/* A variable that names the checkout itself only tells where that is. */
			if (path_within(start, path) || access(path, F_OK) != 0)
				continue;
			strings_add(globs, quoted);
			if (path_within(path, start))
				strings_addf(globs, "%s/**", quoted);
		}
	}
}

/* Cargo reads a configuration in its directory, in each above that, and in its home. */
static bool add_configuration(struct planner *planner, struct planned *cache, struct strings *files,
			      struct error *error)
{
	AUTO_FREE char *directory = paths_directory(planner, cache->spec),
		       *home = find_home(planner, cache->spec, error);
	CLEANUP(strings_free) struct strings configs = { 0 }, globs = { 0 };

	if (!home)
		return false;
	strings_addf(&configs, "%s/config", home);
	strings_addf(&configs, "%s/config.toml", home);
	for (; strcmp(directory, "/") != 0; path_to_parent(directory)) {
		strings_addf(&configs, "%s/.cargo/config", directory);
		strings_addf(&configs, "%s/.cargo/config.toml", directory);
	}
	for (size_t i = 0; i < configs.count; i++) {
		if (access(configs.items[i], F_OK) != 0)
			continue;
		*array_add(&globs) = pattern_quote(configs.items[i], strlen(configs.items[i]));
		add_env_globs(planner, configs.items[i], &globs);
	}
	return key_list_files(&globs, &planner->places, &planner->context, files, error);
}

const struct built_in built_in_cargo = {
	.name = "cargo",
	.add_to_key = add_configuration,
	.before_save = keep_published_units,
};
