#include "cachepipe/fs/path/ignore.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cachepipe/base/text/textfile.h"
#include "cachepipe/fs/path/pattern.h"

#define LARGEST_FILE (16 * MIB)

struct key_ignore_level {
	struct pattern_rules rules;
	size_t path_length;
};

static bool read_rules(const char *path, struct pattern_rules *rules, struct error *error)
{
	struct buffer text = { 0 };
	struct stat status;

	/* Git does not follow a symlink here either. */
	if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return true;

	bool ok = textfile_read(path, LARGEST_FILE, &text) || fail_errno(error, "cannot read %s", path);

	for (char *rest = ok ? textfile_start((char *)text.data) : NULL; ok && rest;)
		ok = pattern_rules_add(rules, strsep(&rest, "\n"), error);
	buffer_free(&text);
	return ok;
}

static bool enter(struct key_ignore *ignore, const char *path, size_t length, struct error *error)
{
	AUTO_FREE char *file = text_printf("%.*s/.gitignore", (int)length, path);
	struct key_ignore_level *level = array_add(ignore);

	level->path_length = length;
	return read_rules(file, &level->rules, error);
}

/* The length of the part of `directory` that holds .git, or of all of it. */
static size_t find_top(const char *directory)
{
	for (const char *end = strchr(directory, '\0'); end;
	     end = memrchr(directory, '/', (size_t)(end - directory))) {
		AUTO_FREE char *path = text_printf("%.*s/.git", (int)(end - directory), directory);
		struct stat status;

		if (lstat(path, &status) == 0)
			return (size_t)(end - directory);
	}
	return strlen(directory);
}

bool key_ignore_begin(struct key_ignore *ignore, const char *directory, const char *start,
		      struct error *error)
{
	size_t top = find_top(directory);

	if (strncmp(start, directory, top) != 0 || start[top] != '/')
		return true;
	for (const char *end = start + top; end; end = strchr(end + 1, '/'))
		if (!enter(ignore, start, (size_t)(end - start), error))
			return false;
	return true;
}

void key_ignore_free(struct key_ignore *ignore)
{
	while (ignore->count > 0)
		key_ignore_leave(ignore);
	free(ignore->items);
	*ignore = (struct key_ignore){ 0 };
}

bool key_ignore_enter(struct key_ignore *ignore, const char *path, struct error *error)
{
	return enter(ignore, path, strlen(path), error);
}

void key_ignore_leave(struct key_ignore *ignore)
{
	pattern_rules_free(&ignore->items[--ignore->count].rules);
}

bool key_ignore_covers(const struct key_ignore *ignore, const char *path)
{
	enum pattern_verdict verdict = PATTERN_SILENT;

	for (size_t i = ignore->count; i > 0 && verdict == PATTERN_SILENT; i--) {
		const struct key_ignore_level *level = &ignore->items[i - 1];

		verdict = pattern_rules_judge(&level->rules, path + level->path_length + 1, true);
	}
	return verdict == PATTERN_IGNORED;
}
