#include "cachepipe/fs/path/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/os/linux.h"

/* ZFS is no part of Linux, and so not in its headers. */
#define ZFS_SUPER_MAGIC 0x2fc12fc1

#define OPEN_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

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
		struct open_how how = { .flags = OPEN_FLAGS, .resolve = RESOLVE_NO_SYMLINKS };
		int fd = (int)syscall(SYS_openat2, at, path, &how, sizeof(how));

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
	char alias[32];

	/* fchmod refuses an O_PATH descriptor, and "." cannot be looked up in what cannot be searched. */
	if (fchmodat(fd, ".", mode, 0) == 0)
		return true;
	snprintf(alias, sizeof(alias), "/proc/self/fd/%d", fd);
	return errno == EACCES && chmod(alias, mode) == 0;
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

bool directory_mount(int fd, uint64_t *mount)
{
	struct statx extended;
	struct stat status;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &extended) == 0 && extended.stx_mask & STATX_MNT_ID) {
		/* A btrfs subvolume differs only in its device, and nothing can be renamed out of one. */
		*mount = extended.stx_mnt_id << 32 ^ (uint64_t)extended.stx_dev_major << 20 ^
			 extended.stx_dev_minor;
		return true;
	}
	if (fstat(fd, &status) != 0)
		return false;
	*mount = status.st_dev;
	return true;
}

bool directory_has_mounted(int at, const char *leaf)
{
	struct statx status;

	return statx(at, leaf, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, 0, &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

bool directory_is_local(int fd)
{
	static const uint32_t local[] = { EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
					  F2FS_SUPER_MAGIC,     ZFS_SUPER_MAGIC, TMPFS_MAGIC,
					  OVERLAYFS_SUPER_MAGIC };
	struct statfs system;

	if (fstatfs(fd, &system) != 0)
		return false;
	for (size_t i = 0; i < COUNT_OF(local); i++)
		if ((uint32_t)system.f_type == local[i])
			return true;
	return false;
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

	return status.st_uid == 0 && directory_has_mounted(at, parent);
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
