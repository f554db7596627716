#include "cli/options/pathlist.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/home.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/process.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define CHUNK (64 * KIB)

/* No shell has seen a list, and people write the home directory in one as they would for a shell. */
static void add_item(struct strings *list, const char *item)
{
	static const char *const homes[] = { "$HOME", "${HOME}" };

	for (size_t i = 0; i < COUNT_OF(homes); i++) {
		const char *rest = text_starts_with(item, homes[i]) ? item + strlen(homes[i]) : NULL;

		if (rest && (*rest == '/' || *rest == '\0')) {
			strings_addf(list, "~%s", *rest ? rest : "/");
			return;
		}
	}
	strings_add(list, item);
}

bool pathlist_add(const char *item, struct strings *paths, struct strings *excludes, struct error *error)
{
	if (item[0] == '\0')
		return fail(error, ERROR_USAGE, "a PATH is empty (is a variable unset?)");
	if (item[0] != '!') {
		add_item(paths, item);
		return true;
	}
	if (item[1] == '\0')
		return fail(error, ERROR_USAGE, "'!' needs a pattern after it");
	add_item(excludes, item + 1);
	return true;
}

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t';
}

/* `line` is the caller's copy, and is edited in place. */
static bool add_line(char *line, struct strings *paths, struct strings *excludes, struct error *error)
{
	/* Lists that were joined with cat have a mark in the middle. */
	while (text_starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	while (is_blank(*line))
		line++;

	size_t length = strlen(line);

	while (length > 0 && is_blank(line[length - 1]) && line[length - 2] != '\\')
		length--;
	line[length] = '\0';
	if (length == 0 || line[0] == '#')
		return true;
	if (line[0] == '!')
		return pathlist_add(line, paths, excludes, error);

	/* An exclude keeps its backslashes, since gitignore's rules read them the same way. */
	if (is_blank(line[length - 1]))
		memmove(line + length - 2, line + length - 1, 2);
	if (line[0] == '\\' && line[1] && strchr("#! ", line[1]))
		line++;
	add_item(paths, line);
	return true;
}

static bool check_encoding(const uint8_t *data, size_t size, struct error *error)
{
	bool marked = size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0);
	bool alternates = size >= 4 && (data[0] ? !data[1] && data[2] && !data[3] : data[1] && !data[2]);

	if (marked || alternates)
		return fail(error, ERROR_USAGE, "it is UTF-16 text (save it as UTF-8)");
	if (size > 0 && memchr(data, '\0', size))
		return fail(error, ERROR_USAGE, "it holds a NUL byte (give one PATH a line, as text)");
	return true;
}

bool pathlist_parse(const uint8_t *data, size_t size, struct strings *paths, struct strings *excludes,
		    struct error *error)
{
	if (!check_encoding(data, size, error))
		return false;

	AUTO_FREE char *text = text_copy_part(size ? (const char *)data : "", size);
	size_t number = 1;

	for (char *line = text; *line; number++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (*end != '\0') + text_starts_with(end, "\r\n");

		*end = '\0';
		if (!add_line(line, paths, excludes, error))
			return fail(error, error->kind, "line %zu: %s", number, error->message);
		line = next;
	}
	return true;
}

static void wake(void *context)
{
	os_event_raise(*(int *)context);
}

static bool read_until_woken(int fd, int woken, struct buffer *content, const struct cancel *cancel,
			     struct error *error)
{
	struct pollfd waits[] = { { .fd = fd, .events = POLLIN }, { .fd = woken, .events = POLLIN } };

	while (content->size <= PATHLIST_MAX_SIZE) {
		if (poll(waits, COUNT_OF(waits), -1) < 0 && errno != EINTR)
			return fail(error, ERROR_FAILED, "%m");
		if (!cancel_check(cancel, error))
			return false;
		if (!buffer_reserve(content, CHUNK))
			return fail_memory(error);

		ssize_t count = read(fd, content->data + content->size, CHUNK);

		if (count == 0)
			return true;
		if (count > 0)
			content->size += (size_t)count;
		else if (errno != EINTR && errno != EAGAIN)
			return fail(error, ERROR_USAGE, "%m");
	}
	return fail(error, ERROR_USAGE, "it is longer than %zu MiB (name directories, not their files)",
		    PATHLIST_MAX_SIZE / MIB);
}

/* The list may be a pipe whose writer never finishes. */
static bool read_all(int fd, struct buffer *content, struct cancel *cancel, struct error *error)
{
	int woken = os_event_open();
	struct cancel_watch watch;

	if (woken < 0)
		return fail(error, ERROR_FAILED, "%m");
	cancel_watch(cancel, &watch, wake, &woken);

	bool ok = read_until_woken(fd, woken, content, cancel, error);

	cancel_unwatch(cancel, &watch);
	io_close(woken);
	return ok;
}

bool pathlist_read(const char *name, struct strings *paths, struct strings *excludes, struct cancel *cancel,
		   struct error *error)
{
	bool piped = strcmp(name, "-") == 0;
	int fd = piped ? STDIN_FILENO : open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct buffer content = { 0 };
	bool ok = (fd >= 0 || fail(error, ERROR_USAGE, "%m")) && read_all(fd, &content, cancel, error) &&
		  pathlist_parse(content.data, content.size, paths, excludes, error);

	if (!piped)
		io_close(fd);
	buffer_free(&content);
	return ok || fail(error, error->kind, "cannot read the path list %s: %s", name, error->message);
}

/* Where `path` has "$NAME" or "${", or NULL. Java's "Outer$Inner.class" is none. */
static const char *find_variable(const char *path)
{
	for (const char *at = strchr(path, '$'); at; at = strchr(at + 1, '$')) {
		bool starts_word = at == path || !isalnum((unsigned char)at[-1]);

		if (at[1] == '{' || (starts_word && (isalpha((unsigned char)at[1]) || at[1] == '_')))
			return at;
	}
	return NULL;
}

static bool exists(const char *typed, const char *directory)
{
	struct error ignored;
	bool is_relative = typed[0] != '/' && !text_starts_with(typed, "~/");
	AUTO_FREE char *path =
		is_relative ? text_printf("%s/%s", directory, typed) : home_expand(typed, &ignored);

	return path && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

void pathlist_warn_of_variables(const struct strings *paths, const char *directory,
				const struct warnings *warnings)
{
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i], *variable = find_variable(path);

		if (variable && !exists(path, directory))
			warning(warnings,
				"the PATH '%s' names nothing: %.*s is taken as it stands, since no variable "
				"is expanded but a leading $HOME (let the shell or the CI expand it)",
				path, (int)strcspn(variable, "/"), variable);
	}
}
