#include "cachepipe/fs/path/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/name.h"

#define SYMLINK_HOPS 40

char *path_normal(const char *path)
{
	char *normal = memory_new(strlen(path) + 2, 1);
	size_t start = path[0] == '/', size = start, kept = start; /* Up to `kept`, all is "..". */

	normal[0] = '/';
	for (size_t length; *path != '\0'; path += length + strspn(path + length, "/")) {
		length = strcspn(path, "/");

		bool up = length == 2 && path[0] == '.' && path[1] == '.';

		if (up && size > kept) {
			while (size > kept && normal[--size] != '/')
				;
		} else if (length > 0 && !(length == 1 && path[0] == '.') && !(up && start > 0)) {
			if (size > start)
				normal[size++] = '/';
			memcpy(normal + size, path, length);
			size += length;
			kept = up ? size : kept;
		}
	}
	if (size == 0)
		normal[size++] = '.';
	normal[size] = '\0';
	return normal;
}

void path_to_parent(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		slash[slash == path] = '\0';
}

/*
 * Moves the first part of `*todo` onto `done`; if it is a symlink, its text goes back onto `*todo`
 * instead.
 */
static bool resolve_part(struct buffer *done, char **todo, size_t *at, int *hops)
{
	char *part = *todo + *at, *end = strchrnul(part, '/');
	const char *rest = *end != '\0' ? end + 1 : end;
	char text[NAME_LIMIT + 1];

	*end = '\0';
	*at = (size_t)(rest - *todo);
	if (strcmp(part, "..") != 0) {
		if (*part != '\0')
			name_append(done, part);

		ssize_t length = readlink(buffer_text(done), text, sizeof(text) - 1);

		if (length < 0)
			return errno == EINVAL || errno == ENOENT || errno == ENOTDIR ||
			       errno == ENAMETOOLONG;

		char *longer = text_printf("%.*s/%s", (int)length, text, rest);

		free(*todo);
		*todo = longer;
		*at = 0;
		if (++*hops > SYMLINK_HOPS) {
			errno = ELOOP;
			return false;
		}
		if (text[0] == '/')
			done->data[1] = '\0';
	}
	path_to_parent((char *)done->data);
	done->size = strlen((char *)done->data);
	return true;
}

/* realpath(3) would do, if it did not need the path to exist. */
char *path_resolve(const char *path)
{
	AUTO_FREE char *todo = text_copy(path);
	struct buffer done = { 0 };
	size_t at = 0;
	int hops = 0;

	name_append(&done, "/");
	while (todo[at] != '\0') {
		if (!resolve_part(&done, &todo, &at, &hops)) {
			buffer_free(&done);
			return NULL;
		}
	}
	return (char *)done.data;
}

char *path_absolute(const char *path)
{
	if (path[0] == '/')
		return text_copy(path);

	AUTO_FREE char *current = get_current_dir_name();

	if (!current && errno == ENOMEM)
		memory_exhausted();
	return current ? name_join(current, path) : NULL;
}

char *path_resolve_parent(const char *path)
{
	const char *leaf = name_leaf(path);
	AUTO_FREE char *parent = text_copy_part(path, (size_t)(leaf - path));
	AUTO_FREE char *resolved = path_resolve(parent);

	return resolved ? name_join(resolved, *leaf != '\0' ? leaf : ".") : NULL;
}

const char *path_within(const char *path, const char *top)
{
	if (strcmp(top, "/") != 0)
		return name_within(path, top);
	return path[1] != '\0' ? path + 1 : ".";
}

bool path_is_among(const struct strings *paths, const char *top, const char *relative)
{
	for (size_t i = 0; relative && i < paths->count; i++) {
		const char *rest = path_within(paths->items[i], top);

		if (rest && strcmp(rest, relative) == 0)
			return true;
	}
	return false;
}
