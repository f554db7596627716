#include "project/tools.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/process/program.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/fs/path/path.h"

#define SECONDS_BEFORE_NAMING 3

/* A version manager may fetch the whole tool on its first use. Once one tool has hung, patience is short. */
#define MOST_SECONDS 18
#define MOST_SECONDS_AFTER_A_HANG 3

/* A rustup that is stopped while it fetches the project's toolchain leaves a broken one, and the job fails.
 */
#define MOST_SECONDS_FOR_RUSTUP 900

#define LARGEST_ANSWER (64 * MIB)

struct answer {
	char *directory, *command;
	bool is_failure;
	char *text; /* What the tool printed, or what went wrong. */
};

/* Some tools colour even a bare path when the CI asks for colour, and some look for updates when run. */
static const char *const plain_output[] = {
	"NO_COLOR=1",
	"FORCE_COLOR",
	"CLICOLOR_FORCE",
	"PY_COLORS=0",
	"CARGO_TERM_COLOR=never",
	"YARN_ENABLE_COLORS=0",
	"NPM_CONFIG_COLOR",
	"npm_config_color",
	"npm_config_update_notifier=false",
	NULL,
};

/*
 * Knowing where npm keeps its cache without starting Node.js, which takes longer than all else in a plan.
 *
 * npm takes its settings from variables and from four files: the project's, the user's, the global one and
 * its own. The last two can be found only if npm and Node.js lie as their makers ship them, under one prefix.
 * The files are not parsed: it is enough that none of them mentions a setting that matters here.
 */

#define NPM_CACHE_QUESTION "npm config get cache"
#define NPM_PACKAGE "/lib/node_modules/npm"
#define NPM_PROGRAM NPM_PACKAGE "/bin/npm-cli.js"
#define NPM_VARIABLE_PREFIX "npm_config_"
#define LARGEST_NPMRC MIB

/*
 * Whether a text names the cache, or a setting that leads to other files. A variable could stand for either.
 */
static bool may_matter(const char *text)
{
	static const char *const words[] = { "cache", "prefix", "userconfig", "globalconfig" };

	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (strcasestr(text, words[i]))
			return true;
	return text_starts_with(text, "${");
}

static bool variables_may_matter(void)
{
	for (char **variable = environ; *variable; variable++) {
		AUTO_FREE char *name = text_copy_part(*variable, strcspn(*variable, "="));

		if (strncasecmp(name, NPM_VARIABLE_PREFIX, strlen(NPM_VARIABLE_PREFIX)) == 0 &&
		    may_matter(name))
			return true;
	}
	return getenv("PREFIX") || getenv("DESTDIR");
}

static bool file_may_matter(const char *directory, const char *name)
{
	AUTO_FREE char *path = text_printf("%s%s", directory, name);
	CLEANUP(buffer_free) struct buffer text = { 0 };

	errno = 0;
	if (!textfile_read_regular(path, LARGEST_NPMRC, &text))
		return errno != ENOENT;
	if (strlen(buffer_text(&text)) != text.size)
		return true;
	for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\r\n"));)
		if (may_matter(textfile_trim(strsep(&line, "="))))
			return true;
	return false;
}

/* npm takes the project's file from the nearest package or its workspace, so each directory above counts. */
static bool project_files_may_matter(const char *directory)
{
	AUTO_FREE char *path = path_resolve(directory);

	for (; path && strcmp(path, "/") != 0; path_to_parent(path))
		if (file_may_matter(path, "/.npmrc"))
			return true;
	return !path || file_may_matter("", "/.npmrc");
}

/* Where the program that PATH leads to really lies, as a new string; or NULL. */
static char *locate(const char *program)
{
	const char *search_path = getenv("PATH");
	AUTO_FREE char *directories = text_copy(search_path ? search_path : "");

	for (char *rest = directories, *directory; (directory = strsep(&rest, ":")) && *directory == '/';) {
		AUTO_FREE char *path = name_join(directory, program);

		if (access(path, X_OK) == 0)
			return path_resolve(path);
	}
	return NULL;
}

/*
 * The prefix of both programs, as a new string. NULL if they share none, as with a version manager's shims.
 */
static char *find_npm_prefix(void)
{
	AUTO_FREE char *npm = locate("npm"), *node = locate("node");

	if (!npm || !node || !text_ends_with(npm, NPM_PROGRAM))
		return NULL;

	size_t length = strlen(npm) - strlen(NPM_PROGRAM);
	bool is_shared = strncmp(node, npm, length) == 0 && strcmp(node + length, "/bin/node") == 0;

	return is_shared ? text_copy_part(npm, length) : NULL;
}

/* What npm would answer in `directory`, as a new string. NULL if anything might have moved its cache. */
static char *foresee_npm_cache(const char *directory)
{
	const char *home = getenv("HOME");
	AUTO_FREE char *prefix = find_npm_prefix();

	if (!prefix || !home || *home != '/' || variables_may_matter())
		return NULL;
	if (project_files_may_matter(directory) || file_may_matter(home, "/.npmrc") ||
	    file_may_matter(prefix, "/etc/npmrc") || file_may_matter(prefix, NPM_PACKAGE "/npmrc"))
		return NULL;

	AUTO_FREE char *cache = name_join(home, ".npm");

	return path_normal(cache);
}

/* Running a tool */

struct reminder {
	struct cancel answered;
	const struct warnings *warnings;
	const char *command;
};

static void remind(void *context)
{
	struct reminder *reminder = context;

	if (cancel_sleep(&reminder->answered, SECONDS_BEFORE_NAMING * SECOND))
		warning(reminder->warnings, "still waiting for '%s'", reminder->command);
}

static bool run_tool(struct tools *tools, struct program *tool, struct buffer *output, struct error *error)
{
	struct reminder reminder = { .warnings = tools->warnings, .command = tool->title };
	struct thread timer = { 0 };
	int64_t start = clock_now();

	cancel_init(&reminder.answered, NULL);

	bool ok = thread_start(&timer, "reminder", 1, remind, &reminder, error) &&
		  program_run(tool, output, tools->cancel, error);

	/* Standard error comes second, since the chatter of a first use there must not change a key. */
	if (ok && output->size == 0) {
		tool->errors = PROGRAM_STDERR_MERGED;
		ok = program_run(tool, output, tools->cancel, error);
	}
	cancel_raise(&reminder.answered, &(struct error){ .kind = ERROR_CANCELLED });
	thread_join(&timer);
	cancel_destroy(&reminder.answered);
	if (!ok && clock_now() - start >= tool->most_seconds * SECOND)
		strings_add(&tools->silent, tool->words->items[0]);
	return ok;
}

/* rustup stands in for cargo and rustc through links to itself, which may be hard ones. */
static bool is_rustup(const char *program)
{
	AUTO_FREE char *path = locate(program);
	struct stat own, beside;

	if (!path || stat(path, &own) != 0)
		return false;
	path_to_parent(path);

	AUTO_FREE char *rustup = name_join(path, "rustup");

	return stat(rustup, &beside) == 0 && own.st_dev == beside.st_dev && own.st_ino == beside.st_ino;
}

static bool ask(struct tools *tools, const char *directory, const char *command, struct buffer *output,
		struct error *error)
{
	CLEANUP(strings_free) struct strings words = { 0 };
	struct program tool = {
		.words = &words,
		.title = command,
		.directory = directory,
		.settings = plain_output,
		.largest_output = LARGEST_ANSWER,
		.most_seconds = tools->silent.count > 0 ? MOST_SECONDS_AFTER_A_HANG : MOST_SECONDS,
	};
	AUTO_FREE char *foreseen =
		strcmp(command, NPM_CACHE_QUESTION) == 0 ? foresee_npm_cache(directory) : NULL;

	if (foreseen) {
		buffer_printf(output, "%s\n", foreseen);
		return true;
	}
	if (!program_split(command, command, &words, error))
		return false;
	if (strings_have(&tools->silent, words.items[0]))
		return fail(error, ERROR_FAILED, "%s does not answer", words.items[0]);
	if (is_rustup(words.items[0]))
		tool.most_seconds = MOST_SECONDS_FOR_RUSTUP;
	return run_tool(tools, &tool, output, error);
}

static const struct answer *find_answer(const struct tools *tools, const char *directory, const char *command)
{
	for (size_t i = 0; i < tools->answers.count; i++) {
		const struct answer *answer = &tools->answers.items[i];

		if (strcmp(answer->command, command) == 0 && strcmp(answer->directory, directory) == 0)
			return answer;
	}
	return NULL;
}

const char *tools_ask(struct tools *tools, const char *directory, const char *command, struct error *error)
{
	const struct answer *known = find_answer(tools, directory, command);

	if (!known) {
		CLEANUP(buffer_free) struct buffer output = { 0 };
		bool ok = ask(tools, directory, command, &output, error);

		if (!cancel_check(tools->cancel, error))
			return NULL;

		struct answer *answer = array_add(&tools->answers);

		*answer = (struct answer){ .directory = text_copy(directory),
					   .command = text_copy(command),
					   .is_failure = !ok,
					   .text = text_copy(ok ? buffer_text(&output) : error->message) };
		known = answer;
	}
	if (!known->is_failure)
		return known->text;
	error_set(error, ERROR_FAILED, "%s", known->text);
	return NULL;
}

void tools_forget(struct tools *tools)
{
	for (size_t i = 0; i < tools->answers.count; i++) {
		free(tools->answers.items[i].directory);
		free(tools->answers.items[i].command);
		free(tools->answers.items[i].text);
	}
	tools->answers.count = 0;
}

void tools_free(struct tools *tools)
{
	tools_forget(tools);
	free(tools->answers.items);
	strings_free(&tools->silent);
}
