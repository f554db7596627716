#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/base/small_file.h"
#include "cachepipe/fs/path/glob.h"
#include "cachepipe/key/files.h"
#include "project/planner.h"

#define LARGEST_FILE (256 * MIB)

bool files_list(struct planner *planner, struct error *error)
{
	const struct key_context context = { .cancel = planner->context.cancel,
					     .follows_no_links = true,
					     .skips_unreadable = true };
	struct strings *files = &planner->files;

	if (planner->has_files)
		return true;
	strings_free(files);
	if (!key_files_find("**/*", planner->places.work.resolved, &context, files, error))
		return false;
	if (files->count > 1)
		qsort((void *)files->items, files->count, sizeof(*files->items), name_compare_indirect);
	planner->has_files = true;
	return true;
}

bool files_is_foreign(const char *name)
{
	static const char *const directories[] = { "vendor/",        "third_party/", "third-party/",
						   "testdata/",      "fixtures/",    "__fixtures__/",
						   "site-packages/", "target/",      "_deps/" };

	for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
		if (*name == '.')
			return true;
		for (size_t i = 0; i < COUNT_OF(directories); i++)
			if (text_starts_with(name, directories[i]))
				return true;
	}
	return false;
}

const char *files_first(const struct planner *planner, const char *directory, const struct strings *names)
{
	for (size_t i = 0; i < names->count; i++) {
		AUTO_FREE char *path =
			text_printf("%s/%s/%s", planner->places.work.resolved, directory, names->items[i]);

		if (access(path, F_OK) == 0)
			return names->items[i];
	}
	return NULL;
}

static int open_unnoticed(const char *path)
{
	return os_open_sparing_atime(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool files_start_with(const char *path, const void *start, size_t size)
{
	CLEANUP(buffer_free) struct buffer found = { 0 };
	int fd = open_unnoticed(path);
	bool is_read =
		fd >= 0 && buffer_renew(&found, size) && io_read(fd, found.data, size) == (ssize_t)size;

	io_close(fd);
	return is_read && memcmp(found.data, start, size) == 0;
}

bool files_read(const struct planner *planner, const char *path, struct buffer *content)
{
	AUTO_FREE char *absolute =
		*path == '/' ? text_copy(path) : text_printf("%s/%s", planner->places.work.resolved, path);
	int fd = open_unnoticed(absolute);
	struct stat status;
	bool ok = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
		  (uint64_t)status.st_size <= LARGEST_FILE &&
		  buffer_renew(content, (size_t)status.st_size + 1);
	ssize_t size = ok ? io_read(fd, content->data, (size_t)status.st_size) : -1;

	io_close(fd);
	content->size = size > 0 ? (size_t)size : 0;
	if (size >= 0)
		content->data[size] = '\0';
	return size >= 0;
}

bool files_write(const char *path, const char *text, mode_t mode, struct error *error)
{
	char suffix[9];

	io_random_name(suffix, sizeof(suffix) - 1);

	AUTO_FREE char *temporary = text_printf("%s.%s", path, suffix);

	if (!io_make_parents(temporary, 0777))
		return fail_errno(error, "cannot write %s", path);

	const struct small_file file = {
		.directory = AT_FDCWD, .name = path, .temporary = temporary, .mode = mode
	};
	const struct buffer content = { .data = (uint8_t *)text, .size = strlen(text) };

	return small_file_replace(&file, &content, 1) || fail_errno(error, "cannot write %s", path);
}

bool files_hold(const struct planner *planner, const char *path, const char *text)
{
	CLEANUP(buffer_free) struct buffer content = { 0 };

	return files_read(planner, path, &content) && memmem(content.data, content.size, text, strlen(text));
}

struct matching {
	struct glob_walk walk;
	struct strings *paths;
};

static bool visit(void *context, glob_steps matched, bool is_directory, struct error *error)
{
	struct matching *matching = context;
	const struct glob *glob = matching->walk.glob;
	glob_steps inside = is_directory ? glob_inside(glob, matched) : 0;

	if (glob_is_complete(glob, matched))
		strings_add(matching->paths, buffer_text(&matching->walk.path));
	return !inside || glob_list(&matching->walk, inside, error);
}

static bool skip_unreadable(void *context, const char *path)
{
	(void)context;
	(void)path;
	return true;
}

void files_match(const struct planner *planner, const char *top, const char *glob, struct strings *paths)
{
	struct glob steps = { 0 };
	struct matching matching = { .paths = paths };
	struct error ignored; /* A cancelled job stops at its next step anyway. */

	matching.walk = (struct glob_walk){ .glob = &steps,
					    .cancel = planner->context.cancel,
					    .purpose = "",
					    .follows_links = true,
					    .visit = visit,
					    .may_skip = skip_unreadable,
					    .context = &matching };
	buffer_printf(&matching.walk.path, "%s", top);
	if (glob_parse(&steps, glob, glob, &ignored))
		glob_list(&matching.walk, GLOB_FIRST_STEP, &ignored);
	buffer_free(&matching.walk.path);
	glob_free(&steps);
}
