#include "cachepipe/fs/path/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"

#define OPEN_FLAGS (OS_SEARCH_ONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static int open_component(int at, const char *name, bool make)
{
	int fd = openat(at, name, OPEN_FLAGS);

	if (fd < 0 && errno == ENOENT && make && (mkdirat(at, name, 0777) == 0 || errno == EEXIST))
		fd = openat(at, name, OPEN_FLAGS);
	return fd;
}

static int open_by_components(int at, const char *path, bool make)
{
	int fd = openat(at, path[0] == '/' ? "/" : ".", OPEN_FLAGS);

	for (path += strspn(path, "/"); fd >= 0 && *path != '\0'; path += strspn(path, "/")) {
		size_t length = strcspn(path, "/");
		char name[NAME_COMPONENT_LIMIT + 1];
		int parent = fd;

		fd = -1;
		errno = ENAMETOOLONG;
		if (length < sizeof(name)) {
			memcpy(name, path, length);
			name[length] = '\0';
			fd = open_component(parent, name, make);
		}
		io_close(parent);
		path += length;
	}
	return fd;
}

int directory_open(int at, const char *path)
{
	/* Old kernels lack openat2, and sandboxes answer it with whatever error they like. */
	static atomic_bool unusable;

	/* Not even "." can be looked up in a directory that shuts its owner out. */
	if (at != AT_FDCWD && strcmp(path, ".") == 0)
		return fcntl(at, F_DUPFD_CLOEXEC, 0);
	if (!atomic_load_explicit(&unusable, memory_order_relaxed)) {
		int fd = os_open_without_symlinks(at, path, OPEN_FLAGS);

		if (fd >= 0 || errno == ENOENT || errno == ENOTDIR)
			return fd;
		if (errno == ENOSYS || errno == EPERM)
			atomic_store(&unusable, true);
	}
	return open_by_components(at, path, false);
}

int directory_make(int at, const char *path)
{
	int fd = directory_open(at, path);

	return fd < 0 && errno == ENOENT ? open_by_components(at, path, true) : fd;
}

int directory_open_parent(int at, const char *path, const char **leaf)
{
	*leaf = name_leaf(path);

	AUTO_FREE char *parent =
		*leaf == path ? text_copy(".") : text_copy_part(path, (size_t)(*leaf - path));

	return directory_open(at, parent);
}

int directory_make_parent(const char *path)
{
	AUTO_FREE char *parent = text_copy_part(path, (size_t)(name_leaf(path) - path));

	return directory_make(AT_FDCWD, parent);
}

bool directory_chmod(int fd, mode_t mode)
{

	/* fchmod refuses such a descriptor, and "." cannot be looked up in what cannot be searched. */
	if (fchmodat(fd, ".", mode, 0) == 0)
		return true;
	return errno == EACCES && chmod(os_alias_of(fd).path, mode) == 0;
}

bool directory_grant(int fd, struct stat *before)
{
	if (fstat(fd, before) != 0) {
		*before = (struct stat){ .st_mtim.tv_nsec = UTIME_OMIT };
		return false;
	}
	return (before->st_mode & S_IRWXU) != S_IRWXU &&
	       directory_chmod(fd, (before->st_mode & 07777) | S_IRWXU);
}

bool directory_is_lost_and_found(int at, const char *leaf)
{
	struct stat status;

	if (strcmp(name_leaf(leaf), "lost+found") != 0 ||
	    fstatat(at, leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	if (!S_ISDIR(status.st_mode) || status.st_mode & (S_IRWXG | S_IRWXO))
		return false;

	/* In a user namespace root's directory shows as nobody's. Root itself knows it by where it stands. */
	if (status.st_uid != geteuid() && faccessat(at, leaf, R_OK, 0) != 0)
		return true;

	AUTO_FREE char *parent = text_printf("%s/..", leaf);

	return status.st_uid == 0 && os_is_mount_point(at, parent);
}

int directory_seek(struct cursor *cursor, int root, const char *name, bool make, const char **leaf)
{
	*leaf = name_leaf(name);
	if (*leaf == name)
		return root;

	size_t length = (size_t)(*leaf - name) - 1;

	if (cursor->open && cursor->root == root && cursor->length == length &&
	    memcmp(cursor->path, name, length) == 0)
		return cursor->fd;
	directory_leave(cursor);
	memcpy(cursor->path, name, length);
	cursor->path[length] = '\0';
	cursor->length = length;
	cursor->root = root;
	cursor->fd = make ? directory_make(root, cursor->path) : directory_open(root, cursor->path);
	cursor->open = cursor->fd >= 0;
	return cursor->fd;
}

void directory_leave(struct cursor *cursor)
{
	if (cursor->open)
		io_close(cursor->fd);
	cursor->open = false;
}
