/*
 * ccache's settings, and how --ccache turns it on.
 *
 * CMake takes a launcher from a variable, and Meson looks for ccache by itself. For make and Autotools no
 * variable will do, since a makefile may set CC, and a program may print it. So a directory goes first on
 * PATH, with a script for each compiler that hands the call to ccache.
 */
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/listing.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/text/escape.h"
#include "cachepipe/fs/path/path.h"
#include "project/built_in/built_in.h"
#include "project/facts.h"

#define FOLDER "ccache-compilers"
#define NAME_DIGITS 16

static const struct {
	const char *option, *setting;
	bool is_for_every_use;
} careful_settings[] = {
	/* A new agent's compiler has another mtime, which ccache goes by otherwise. */
	{ "compiler_check", "CCACHE_COMPILERCHECK=content", true },
	/* Direct mode misses a new header that hides one later in the include path. */
	{ "direct_mode", "CCACHE_NODIRECT=true", false },
	/* A comment such as "fall through" can decide whether a build with -Werror fails. */
	{ "keep_comments_cpp", "CCACHE_COMMENTS=true", false },
};

static bool is_compiler(const char *leaf)
{
	static const char *const names[] = {
		"cc",      "c++",        "gcc",        "g++",          "clang",
		"clang++", "gcc-[0-9]*", "g++-[0-9]*", "clang-[0-9]*", "clang++-[0-9]*",
		"*-*-gcc", "*-*-g++",    "*-*-cc",     "*-*-c++"
	};

	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (fnmatch(names[i], leaf, 0) == 0)
			return true;
	return false;
}

/* The programs that a search of PATH finds, by their names. */
struct programs {
	char *ccache;
	struct strings names, paths; /* Of the compilers, in step. */
};

static void programs_free(struct programs *programs)
{
	free(programs->ccache);
	strings_free(&programs->names);
	strings_free(&programs->paths);
}

static void search_directory(const char *directory, struct programs *programs)
{
	CLEANUP(listing_free) struct listing listing = { 0 };

	listing_read_path(&listing, directory); /* A directory on PATH need not exist. */
	listing_sort(&listing);
	for (size_t i = 0; i < listing.count; i++) {
		const char *leaf = listing.items[i].name;
		bool is_ccache = !programs->ccache && strcmp(leaf, "ccache") == 0;

		if (!is_ccache && (!is_compiler(leaf) || strings_have(&programs->names, leaf)))
			continue;

		AUTO_FREE char *path = name_join(directory, leaf), *target = path_resolve(path);

		if (!target || access(path, X_OK) != 0)
			continue;
		if (is_ccache) {
			programs->ccache = text_copy(path);
		} else if (strcmp(name_leaf(target), "ccache") != 0) {
			strings_add(&programs->names, leaf);
			strings_add(&programs->paths, path);
		}
	}
}

/*
 * A build that runs `ccache cc` finds this script, and ccache then takes its bytes for the compiler's. So
 * the script holds a digest of the compiler.
 */
static char *make_script(const struct planner *planner, const char *ccache, const char *compiler)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };
	json_auto_t *facts = facts_new();
	char digest[NAME_DIGITS + 1];

	if (files_read(planner, compiler, &content))
		facts_add(facts, "compiler", content.data, content.size, "");
	facts_digest(facts, NAME_DIGITS, digest);

	AUTO_FREE char *launcher = escape_for_shell(ccache), *program = escape_for_shell(compiler);

	return text_printf("#!/bin/sh\n# %s\nexec %s %s \"$@\"\n", digest, launcher, program);
}

static bool put_scripts_on_path(struct planner *planner, struct planned *cache, struct error *error)
{
	const char *state = planner->request.agent->state_directory, *search_path = getenv("PATH");
	CLEANUP(programs_free) struct programs programs = { 0 };
	CLEANUP(strings_free) struct strings scripts = { 0 };
	json_auto_t *facts = facts_new();
	char name[NAME_DIGITS + 1];

	if (!state || !search_path)
		return fail(error, ERROR_FAILED,
			    "--ccache needs PATH, and a state directory (use --state-dir)");

	/* An earlier step of the job has done this already. */
	if (strstr(search_path, "/" FOLDER "/"))
		return true;

	AUTO_FREE char *directories = text_copy(search_path);

	for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));)
		if (*directory == '/')
			search_directory(directory, &programs);
	if (!programs.ccache)
		return fail(error, ERROR_FAILED, "ccache is not on PATH");
	for (size_t i = 0; i < programs.names.count; i++) {
		*array_add(&scripts) = make_script(planner, programs.ccache, programs.paths.items[i]);
		facts_add_text(facts, programs.names.items[i], scripts.items[i], false);
	}

	/* Jobs with other compilers may share the state directory, so each set has a directory of its own. */
	facts_digest(facts, NAME_DIGITS, name);

	AUTO_FREE char *given = text_printf("%s/" FOLDER "/%s", state, name),
		       *directory = path_resolve(given);

	if (!directory)
		return fail_errno(error, "cannot examine %s", given);
	for (size_t i = 0; planner->request.purpose == PLAN_TO_RESTORE && i < scripts.count; i++) {
		AUTO_FREE char *path = name_join(directory, programs.names.items[i]);

		if (!files_write(path, scripts.items[i], 0777, error))
			return false;
	}
	strings_addf(&cache->variables, "PATH=%s:%s", directory, search_path);
	return true;
}

/* CMake and Meson would record the scripts' path as the compiler's, and do not need them. */
static bool needs_scripts(const struct planner *planner)
{
	static char *const by_hand[] = { "Makefile", "GNUmakefile", "makefile", "configure", "configure.ac" };
	static char *const generators[] = { "CMakeLists.txt", "meson.build" };

	return files_first(planner, ".",
			   &(struct strings){ .items = (char **)by_hand, .count = COUNT_OF(by_hand) }) ||
	       !files_first(planner, ".",
			    &(struct strings){ .items = (char **)generators, .count = COUNT_OF(generators) });
}

/* Meson uses ccache wherever it finds it, so its projects have not chosen to trust ccache's defaults. */
static bool must_be_careful(const struct planner *planner, const struct planned *cache)
{
	static char *const meson[] = { "meson.build" };

	return planner->request.ccache ||
	       files_first(planner, spec_directory(cache->spec),
			   &(struct strings){ .items = (char **)meson, .count = COUNT_OF(meson) });
}

static const char *ask_configuration(struct planner *planner, const struct planned *cache,
				     struct error *error)
{
	AUTO_FREE char *directory = paths_directory(planner, cache->spec);

	return tools_ask(&planner->tools, directory, "ccache --show-config", error);
}

static bool add_settings(struct planner *planner, struct planned *cache, struct error *error)
{
	const char *configuration = ask_configuration(planner, cache, error);

	if (!configuration)
		return false;
	for (size_t i = 0; i < COUNT_OF(careful_settings); i++) {
		AUTO_FREE char *untouched = text_printf("(default) %s = ", careful_settings[i].option);

		if ((careful_settings[i].is_for_every_use || must_be_careful(planner, cache)) &&
		    strstr(configuration, untouched))
			built_in_set_variable(cache, careful_settings[i].setting);
	}
	if (!planner->request.ccache)
		return true;
	built_in_set_variable(cache, "CMAKE_C_COMPILER_LAUNCHER=ccache");
	built_in_set_variable(cache, "CMAKE_CXX_COMPILER_LAUNCHER=ccache");

	/* Meson adds ccache only to a compiler that it has chosen itself. */
	return (!needs_scripts(planner) && !getenv("CC") && !getenv("CXX")) ||
	       put_scripts_on_path(planner, cache, error);
}

/* A step that did not get the variables has used direct mode, and left a *manifest* for each source file. */
static bool withhold_direct_mode(struct planner *planner, struct planned *cache, struct error *objection)
{
	/* An entry starts with two magic bytes, the version of its format, and its type. */
	static const uint8_t manifest[] = { 0xcc, 0xac, 1, 1 };
	CLEANUP(strings_free) struct strings paths = { 0 };

	if (!must_be_careful(planner, cache))
		return true;

	const char *configuration = ask_configuration(planner, cache, objection);

	if (configuration && strstr(configuration, "(default) direct_mode = "))
		built_in_match(planner, cache, "?/**/??*", &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (files_start_with(paths.items[i], manifest, sizeof(manifest)))
			paths_exclude(planner, paths.items[i], &cache->withheld);
	return configuration != NULL;
}

const struct built_in built_in_ccache = {
	.name = "ccache",
	.add_variables = add_settings,
	.before_save = withhold_direct_mode,
};
