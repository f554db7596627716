#include "project/pipeline.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "cachepipe/base/name.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/path/pattern.h"
#include "cachepipe/key/files.h"
#include "cachepipe/key/hash.h"
#include "project/planner.h"

#define LARGEST_SCRIPT MIB
#define MOST_SCRIPTS 100
#define SEPARATORS " \t\r\n\"'`;&|()[]<>,=:"

/* What a word has in the place of a variable, and of one that a job's matrix sets. */
#define VARIABLE '\1'
#define MATRIX_VARIABLE '\2'

static const char *const pipeline_files[] = {
	".github/workflows/*.y*ml",
	".github/actions/**/action.y*ml",
	".gitlab-ci.yml",
	".gitlab/**/*.y*ml",
	".gitea/workflows/*.y*ml",
	".forgejo/workflows/*.y*ml",
	".buildkite/*.y*ml",
	".circleci/config.yml",
	".woodpecker.y*ml",
	".woodpecker/*.y*ml",
	".drone.yml",
	".travis.yml",
	"azure-pipelines*.y*ml",
	"bitbucket-pipelines.yml",
	"Jenkinsfile",
};

/* A task file also has tasks that no job runs, so it tells of tools, but not of where the jobs work. */
static const struct {
	const char *runner, *file;
} task_files[] = {
	{ "make", "Makefile" },     { "make", "GNUmakefile" },  { "just", "justfile" },
	{ "just", "Justfile" },     { "task", "Taskfile.yml" }, { "tox", "tox.ini" },
	{ "nox", "noxfile.py" },    { "npm", "package.json" },  { "pnpm", "package.json" },
	{ "yarn", "package.json" }, { "bun", "package.json" },
};

struct reading {
	const struct planner *planner;
	struct pipeline *pipeline;
	const char *top;
	struct strings scripts; /* Those that have been named so far. */
};

static const char *top_of(const struct planner *planner)
{
	return planner->top ? planner->top : planner->places.work.resolved;
}

bool pipeline_list_files(const struct planner *planner, struct strings *names, struct error *error)
{
	const char *top = top_of(planner), *gitlabs = getenv("CI_CONFIG_PATH");
	AUTO_FREE char *quoted = pattern_quote(top, strlen(top));
	CLEANUP(strings_free) struct strings globs = { 0 };

	for (size_t i = 0; i < COUNT_OF(pipeline_files); i++)
		strings_addf(&globs, "%s/%s", quoted, pipeline_files[i]);
	if (gitlabs && name_is_valid(gitlabs))
		strings_addf(&globs, "%s/%s", quoted, gitlabs);
	return key_list_files(&globs, &planner->places, &planner->context, names, error);
}

static void blank_comments(char *text)
{
	for (char *at = text; (at = strchr(at, '#')); at++)
		if (at == text || isspace((unsigned char)at[-1]))
			memset(at, ' ', strcspn(at, "\n"));
}

static void add_text(struct pipeline *pipeline, char *text)
{
	blank_comments(text);
	buffer_printf(&pipeline->text, "%s\n", text);
}

/* Replaces each `$NAME`, `${NAME}` and `${{ expression }}` with one byte. */
static void mark_variables(char *text)
{
	char *to = text;

	for (const char *at = text; *at;) {
		const char *end = at + 1;

		if (*at != '$') {
			*to++ = *at++;
			continue;
		}
		if (*end == '{') {
			end += strcspn(end, "}\n");
			end += strspn(end, "}");
		} else {
			while (isalnum((unsigned char)*end) || *end == '_')
				end++;
		}
		*to++ = memmem(at, (size_t)(end - at), "matrix", strlen("matrix")) ? MATRIX_VARIABLE
										   : VARIABLE;
		at = end;
	}
	*to = '\0';
}

/* Whether a directory follows this command, option or key. */
static bool leads_to_directory(const char *word)
{
	static const char *const words[] = { "cd", "pushd", "-C", "-S", "-e" };
	static const char *const endings[] = { "dir",      "directory", "cwd",       "-prefix",
					       "-project", "-filter",   "workspaces" };
	size_t length = strlen(word);

	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (strcmp(word, words[i]) == 0)
			return true;
	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (length >= strlen(endings[i]) &&
		    strcasecmp(word + length - strlen(endings[i]), endings[i]) == 0)
			return true;
	return false;
}

static bool is_small_file(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       (size_t)status.st_size <= LARGEST_SCRIPT;
}

static void note_script(struct reading *reading, const char *name)
{
	AUTO_FREE char *path = name_join(reading->top, name);
	CLEANUP(buffer_free) struct buffer content = { 0 };

	if (reading->scripts.count == MOST_SCRIPTS || strings_have(&reading->scripts, path) ||
	    !is_small_file(path) || !files_read(reading->planner, path, &content))
		return;
	if (text_ends_with(name, ".sh") || text_starts_with(buffer_text(&content), "#!"))
		strings_add(&reading->scripts, path);
}

/*
 * A word such as "test" or "docs" is as likely the name of a job, so it is taken for a path only if it is
 * spelled like one, or if the word before it says so. A glob by itself is usually a filter on changed files.
 */
static void add_word(struct reading *reading, const char *directory, char *word, const char *previous)
{
	struct pipeline *pipeline = reading->pipeline;
	size_t length = strlen(word);

	while (length > 0 && word[length - 1] == '/')
		word[--length] = '\0';

	bool has_slash = strchr(word, '/'), is_entered = leads_to_directory(previous);

	/* A variable at the start is taken for the checkout's path. */
	while ((*word == '.' || *word == VARIABLE) && word[1] == '/')
		word += 2;
	if (!name_is_valid(word) || *word == VARIABLE)
		return;

	AUTO_FREE char *name = name_join(directory, word);
	char *variable = strpbrk(name, (char[]){ VARIABLE, MATRIX_VARIABLE, '\0' });

	if (variable) {
		for (; *variable; variable++)
			if (*variable == VARIABLE || *variable == MATRIX_VARIABLE)
				*variable = '*';
		if (has_slash || is_entered)
			strings_add(&pipeline->templates, name);
	} else if (pattern_is_glob(word)) {
		if (has_slash && (is_entered || strcmp(previous, "in") == 0))
			strings_add(&pipeline->globs, name);
	} else {
		if (has_slash || is_entered)
			strings_add(&pipeline->paths, name);
		if (has_slash || text_ends_with(word, ".sh"))
			note_script(reading, name);
	}
}

/* Takes in text whose paths start at `directory`, and spoils it. */
static void add_steps(struct reading *reading, const char *directory, char *text)
{
	const char *previous = "";

	add_text(reading->pipeline, text);
	mark_variables(text);
	for (char *word; (word = strsep(&text, SEPARATORS));) {
		if (*word) {
			add_word(reading, directory, word, previous);
			previous = word;
		}
	}
}

static void add_file(struct reading *reading, const char *name)
{
	struct error ignored; /* A file that cannot be read tells nothing. */
	AUTO_FREE char *path = key_files_path(name, reading->planner->places.work.resolved, &ignored);
	CLEANUP(buffer_free) struct buffer content = { 0 };

	if (path && files_read(reading->planner, path, &content))
		add_steps(reading, ".", (char *)content.data);
}

static void add_task_files(struct reading *reading)
{
	CLEANUP(strings_free) struct strings paths = { 0 };
	CLEANUP(buffer_free) struct buffer content = { 0 };

	for (size_t i = 0; i < COUNT_OF(task_files); i++) {
		AUTO_FREE char *path = name_join(reading->planner->places.work.resolved, task_files[i].file);

		if (is_small_file(path) && pipeline_mentions(reading->pipeline, task_files[i].runner))
			strings_add_once(&paths, path);
	}
	for (size_t i = 0; i < paths.count; i++)
		if (files_read(reading->planner, paths.items[i], &content))
			add_text(reading->pipeline, (char *)content.data);
}

bool pipeline_read(const struct planner *planner, struct pipeline *pipeline, struct error *error)
{
	struct reading reading = { planner, pipeline, top_of(planner), { 0 } };
	const char *work = path_within(planner->places.work.resolved, reading.top);
	CLEANUP(strings_free) struct strings files = { 0 };
	CLEANUP(buffer_free) struct buffer command = { 0 };

	if (!pipeline_list_files(planner, &files, error))
		return false;
	pipeline->has_files = files.count > 0;
	pipeline->work = work && *work ? work : ".";
	for (char **word = planner->request.command; word && *word; word++)
		buffer_printf(&command, "%s ", *word);
	if (command.size > 0)
		add_steps(&reading, pipeline->work, (char *)command.data);
	for (size_t i = 0; i < files.count; i++)
		add_file(&reading, files.items[i]);

	/* The list grows as scripts call others. */
	for (size_t i = 0; i < reading.scripts.count; i++)
		add_file(&reading, reading.scripts.items[i]);
	strings_free(&reading.scripts);
	add_task_files(&reading);
	return true;
}

bool pipeline_has_phrase(const char *text, const char *phrase)
{
	size_t length = strlen(phrase);

	for (const char *at = text; *at && (at = strcasestr(at, phrase)); at++)
		if ((at == text || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[length]))
			return true;
	return false;
}

bool pipeline_mentions(const struct pipeline *pipeline, const char *phrase)
{
	return pipeline_has_phrase(buffer_text(&pipeline->text), phrase);
}

static bool matches_any(const struct strings *globs, const char *name)
{
	for (size_t i = 0; i < globs->count; i++)
		if (pattern_match(globs->items[i], name))
			return true;
	return false;
}

bool pipeline_names(const struct pipeline *pipeline, const char *name)
{
	AUTO_FREE char *path = name_join(pipeline->work, name);

	if (strings_have(&pipeline->paths, path) || matches_any(&pipeline->globs, path))
		return true;

	/* The values of a variable are somewhere in the text, as in a matrix. */
	return matches_any(&pipeline->templates, path) && pipeline_mentions(pipeline, name_leaf(path));
}

void pipeline_free(struct pipeline *pipeline)
{
	buffer_free(&pipeline->text);
	strings_free(&pipeline->paths);
	strings_free(&pipeline->globs);
	strings_free(&pipeline->templates);
}
