#include "cachepipe/checkout/git.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/process/program.h"

#define LARGEST_OUTPUT GIB
#define MOST_SECONDS 300
#define DEEPEST_SUBMODULE 32
#define LIST_UNTRACKED "ls-files -z --others --exclude-standard --directory"
#define SUBMODULE_MODE "160000 "

/*
 * A checkout's configuration can name programs. Of those, the commands used here would run only hooks, a file
 * system monitor, or a transport to fetch from, and all three are turned off. A commit cannot hold a .git,
 * but it can hold a bare repository with a configuration of its own, which git is told to pass over.
 */
#define GIT                                                                                                  \
	"git --no-optional-locks -c core.fsmonitor= -c core.hooksPath=/dev/null -c "                         \
	"safe.bareRepository=explicit"

static const char *const settings[] = {
	"GIT_ALLOW_PROTOCOL=",
	"GIT_NO_LAZY_FETCH=1",
	"LC_ALL=C",
	/* A hook inherits these, and they would lead a submodule's git to the outer repository. */
	"GIT_DIR",
	"GIT_WORK_TREE",
	"GIT_INDEX_FILE",
	NULL,
};

/* Whose repository a command may work on, besides those that git trusts by itself. */
enum owner_rule {
	ANY_OWNER, /* The command runs nothing that the repository configures. */
	OWN_REPOSITORY,
};

static bool stat_dot_git(const char *directory, struct stat *status)
{
	AUTO_FREE char *path = text_printf("%s/.git", directory);

	return lstat(path, status) == 0;
}

static bool holds_repository(const char *directory)
{
	struct stat status;

	return stat_dot_git(directory, &status);
}

char *git_find_top(const char *directory)
{
	char *path = realpath(directory, NULL);

	for (char *end = path ? path + strlen(path) : NULL; end; end = strrchr(path, '/')) {
		*end = '\0';
		if (holds_repository(path))
			return path;
	}
	free(path);
	return NULL;
}

bool git_is_checkout(const char *directory)
{
	AUTO_FREE char *top = git_find_top(directory);

	return top != NULL;
}

/*
 * Whether `top` is a checkout that git would refuse for its owner, as in a container job, although it is
 * plainly the one that the job works in. A .git that a stranger has put in /tmp is not: its owner has no part
 * in either directory.
 */
static bool is_other_users_checkout(const char *top, const char *directory, enum owner_rule rule)
{
	struct stat repository, tree, here;
	uid_t user = geteuid();

	if (!stat_dot_git(top, &repository) || stat(top, &tree) != 0 || stat(directory, &here) != 0)
		return false;
	if (repository.st_uid == user)
		return tree.st_uid != user;
	return rule == ANY_OWNER && (repository.st_uid == tree.st_uid || repository.st_uid == here.st_uid);
}

/*
 * Adds the options that lead git to `directory`. Git checks the owner only of a repository that it has to
 * search for, and before version 2.38 it ignores safe.directory on the command line.
 */
static void add_location(struct strings *words, const char *directory, enum owner_rule rule)
{
	AUTO_FREE char *top = git_find_top(directory);

	strings_add(words, "-C");
	strings_add(words, directory);
	if (top && is_other_users_checkout(top, directory, rule)) {
		strings_addf(words, "--git-dir=%s/.git", top);
		strings_addf(words, "--work-tree=%s", top);
	}
}

static bool run_git(const char *directory, const char *arguments, enum owner_rule rule, struct buffer *output,
		    struct cancel *cancel, struct error *error)
{
	CLEANUP(strings_free) struct strings words = { 0 };
	struct program git = { .words = &words,
			       .settings = settings,
			       .largest_output = LARGEST_OUTPUT,
			       .most_seconds = MOST_SECONDS };

	if (!program_split(GIT, "git", &words, error))
		return false;
	add_location(&words, directory, rule);
	return program_split(arguments, "git", &words, error) && program_run(&git, output, cancel, error);
}

char *git_ask(const char *directory, const char *question, struct cancel *cancel, struct error *error)
{
	CLEANUP(buffer_free) struct buffer output = { 0 };

	if (!run_git(directory, question, ANY_OWNER, &output, cancel, error))
		return NULL;
	return text_copy_part(buffer_text(&output), strcspn(buffer_text(&output), "\n"));
}

struct name_query {
	const char *top;
	const char *others; /* The command that lists the names, or NULL for those in the index. */
	struct git_names *names;
	struct cancel *cancel;
};

/* Adds a name that git printed in the repository at `prefix`, less the slash after a directory's. */
static void add_name(struct git_names *names, const char *prefix, const char *name)
{
	size_t length = strlen(name);

	if (length == 0 || strcmp(name, "./") == 0 || text_starts_with(name, "../"))
		return;
	length -= name[length - 1] == '/';
	buffer_printf(&names->text, "%s%.*s", prefix, (int)length, name);
	buffer_add(&names->text, "", 1);
	names->count++;
}

/* The record after `record`, or the first, in the output of a command with -z. NULL at the end. */
static const char *next_record(const struct buffer *output, const char *record)
{
	const char *start = buffer_text(output);
	const char *next = record ? record + strlen(record) + 1 : start;

	return next < start + output->size ? next : NULL;
}

/* Goes through the index, whose records are "MODE OBJECT STAGE\tNAME". */
static bool read_index(const struct name_query *query, const char *directory, const char *prefix,
		       struct strings *submodules, struct error *error)
{
	CLEANUP(buffer_free) struct buffer output = { 0 };
	bool ok = run_git(directory, "ls-files -z --stage", ANY_OWNER, &output, query->cancel, error);

	for (const char *record = NULL; ok && (record = next_record(&output, record));) {
		const char *tab = strchr(record, '\t');

		if (!tab)
			ok = fail(error, ERROR_FAILED, "cannot understand what git lists in %s", directory);
		else if (text_starts_with(record, SUBMODULE_MODE) && name_is_valid(tab + 1))
			strings_addf(submodules, "%s%s/", prefix, tab + 1);
		if (ok && query->names && !query->others)
			add_name(query->names, prefix, tab + 1);
	}
	return ok;
}

static bool read_others(const struct name_query *query, const char *directory, const char *prefix,
			struct error *error)
{
	CLEANUP(buffer_free) struct buffer output = { 0 };

	if (!run_git(directory, query->others, ANY_OWNER, &output, query->cancel, error))
		return false;
	for (const char *name = NULL; (name = next_record(&output, name));)
		add_name(query->names, prefix, name);
	return true;
}

/* `prefix` is empty for the top, and for a submodule its name and a slash. */
static bool list_repository(const struct name_query *query, const char *prefix, unsigned depth,
			    struct error *error)
{
	AUTO_FREE char *directory = text_printf("%s/%s", query->top, prefix);
	CLEANUP(strings_free) struct strings submodules = { 0 };

	if (depth > DEEPEST_SUBMODULE)
		return fail(error, ERROR_FAILED, "the submodules of %s nest too deeply", query->top);

	/* A submodule that was never fetched is an empty directory. */
	if (depth > 0 && !holds_repository(directory))
		return true;
	if (!read_index(query, directory, prefix, &submodules, error))
		return false;
	if (query->others && !read_others(query, directory, prefix, error))
		return false;
	for (size_t i = 0; i < submodules.count; i++)
		if (!list_repository(query, submodules.items[i], depth + 1, error))
			return false;
	return true;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool list(const struct name_query *query, struct error *error)
{
	struct git_names *names = query->names;
	const char *name = NULL;

	if (!list_repository(query, "", 0, error)) {
		git_names_free(names);
		return false;
	}
	names->items = (const char **)memory_new(names->count + 1, sizeof(*names->items));
	for (size_t i = 0; i < names->count; i++)
		names->items[i] = name = next_record(&names->text, name);
	qsort((void *)names->items, names->count, sizeof(*names->items), compare_names);
	return true;
}

bool git_list_tracked(const char *directory, struct git_names *names, struct cancel *cancel,
		      struct error *error)
{
	return list(&(struct name_query){ .top = directory, .names = names, .cancel = cancel }, error);
}

bool git_list_ignored(const char *directory, struct git_names *names, struct cancel *cancel,
		      struct error *error)
{
	return list(&(struct name_query){ directory, LIST_UNTRACKED " --ignored", names, cancel }, error);
}

bool git_list_untracked(const char *directory, struct git_names *names, struct cancel *cancel,
			struct error *error)
{
	return list(&(struct name_query){ directory, LIST_UNTRACKED, names, cancel }, error);
}

static void refresh_repository(const char *directory, unsigned depth, struct cancel *cancel)
{
	/* The query has no `names`, so reading the index gathers only the submodules. */
	const struct name_query query = { .cancel = cancel };
	CLEANUP(strings_free) struct strings submodules = { 0 };
	CLEANUP(buffer_free) struct buffer output = { 0 };
	struct error ignored;
	AUTO_FREE char *prefix = text_printf("%s/", directory);

	if (run_git(directory, "add --refresh .", OWN_REPOSITORY, &output, cancel, &ignored))
		read_index(&query, directory, prefix, &submodules, &ignored);
	for (size_t i = 0; i < submodules.count && depth < DEEPEST_SUBMODULE; i++)
		if (holds_repository(submodules.items[i]))
			refresh_repository(submodules.items[i], depth + 1, cancel);
}

void git_refresh_index(const char *directory)
{
	/*
	 * Killing git here would leave index.lock behind, which would stop every later job in this checkout.
	 */
	struct cancel never;

	if (!git_is_checkout(directory))
		return;
	cancel_init(&never, NULL);
	refresh_repository(directory, 0, &never);
	cancel_destroy(&never);
}

bool git_names_have(const struct git_names *names, const char *name)
{
	return names->count > 0 && bsearch((const void *)&name, (const void *)names->items, names->count,
					   sizeof(*names->items), compare_names);
}

/* Negative, zero or positive as `name` comes before, among or after the names below `directory`. */
static int compare_with_directory(const char *name, const char *directory)
{
	size_t length = strlen(directory);
	int order = strncmp(name, directory, length);

	return order ? order : (unsigned char)name[length] - '/';
}

size_t git_names_first_below(const struct git_names *names, const char *directory)
{
	size_t low = 0, high = names->count;

	if (strcmp(directory, ".") == 0)
		return 0;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_with_directory(names->items[middle], directory) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < names->count && compare_with_directory(names->items[low], directory) == 0)
		return low;
	return names->count;
}

void git_names_free(struct git_names *names)
{
	free((void *)names->items);
	buffer_free(&names->text);
	*names = (struct git_names){ 0 };
}
