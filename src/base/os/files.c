#include "cachepipe/base/os/files.h"

#include <endian.h>
#include <errno.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/os/musl.h"
#include "cachepipe/base/io.h"

/* ZFS is no part of Linux, and so not in its headers. */
#define ZFS_SUPER_MAGIC 0x2fc12fc1

#define DESCRIPTORS "/proc/self/fd"

enum os_file_system os_file_system_of(int fd)
{
	struct statfs system;

	if (fstatfs(fd, &system) != 0)
		return OS_UNKNOWN_FILE_SYSTEM;
	switch ((uint32_t)system.f_type) {
	case BTRFS_SUPER_MAGIC:
		return OS_BTRFS;
	case EXT4_SUPER_MAGIC:
		return OS_EXT4;
	case F2FS_SUPER_MAGIC:
		return OS_F2FS;
	case NFS_SUPER_MAGIC:
		return OS_NFS;
	case OVERLAYFS_SUPER_MAGIC:
		return OS_OVERLAYFS;
	case TMPFS_MAGIC:
		return OS_TMPFS;
	case XFS_SUPER_MAGIC:
		return OS_XFS;
	case ZFS_SUPER_MAGIC:
		return OS_ZFS;
	default:
		return OS_UNKNOWN_FILE_SYSTEM;
	}
}

bool os_is_local(int fd)
{
	enum os_file_system system = os_file_system_of(fd);

	return system != OS_UNKNOWN_FILE_SYSTEM && system != OS_NFS;
}

bool os_mount_of(int fd, uint64_t *mount)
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

bool os_is_mount_point(int at, const char *name)
{
	struct statx status;

	return statx(at, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, 0, &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

bool os_mount_keeps_access_times(int fd)
{
	struct statvfs mount;

	return fstatvfs(fd, &mount) == 0 && !(mount.f_flag & (ST_NOATIME | ST_RDONLY));
}

bool os_birth_time(int at, const char *name, struct timespec *birth)
{
	struct statx status;

	if (statx(at, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BTIME, &status) != 0 ||
	    !(status.stx_mask & STATX_BTIME))
		return false;
	*birth = (struct timespec){ .tv_sec = (time_t)status.stx_btime.tv_sec,
				    .tv_nsec = status.stx_btime.tv_nsec };
	return true;
}

struct timespec os_file_time_now(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now;
}

int os_open_without_symlinks(int at, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)flags, .resolve = RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, at, path, &how, sizeof(how));
}

int os_open_sparing_atime(int at, const char *name, int flags)
{
	/* Without a mode, _FORTIFY_SOURCE calls a twin of openat, which the tests' hooks would not see. */
	int fd = openat(at, name, flags | O_NOATIME, 0);

	return fd < 0 && errno == EPERM ? openat(at, name, flags, 0) : fd;
}

int os_open_unnamed(int at, const char *directory, int flags, mode_t mode)
{
	int fd = openat(at, directory, O_TMPFILE | flags, mode);

	/* A kernel that does not know the flag takes the call for an attempt to write to the directory. */
	if (fd < 0 && (errno == EISDIR || errno == EINVAL))
		errno = EOPNOTSUPP;
	return fd;
}

bool os_can_link_unnamed(void)
{
	return access(DESCRIPTORS, X_OK) == 0;
}

bool os_link_unnamed(int fd, const char *path)
{
	return linkat(AT_FDCWD, os_alias_of(fd).path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

struct os_alias os_alias_of(int fd)
{
	struct os_alias alias;

	snprintf(alias.path, sizeof(alias.path), DESCRIPTORS "/%d", fd);
	return alias;
}

bool os_rename_exchanging(int from_at, const char *from, int to_at, const char *to)
{
	return renameat2(from_at, from, to_at, to, RENAME_EXCHANGE) == 0;
}

bool os_rename_unless_taken(int from_at, const char *from, int to_at, const char *to)
{
	return renameat2(from_at, from, to_at, to, RENAME_NOREPLACE) == 0;
}

/* With 64-bit offsets, the C library's record of a directory entry is the kernel's. */
_Static_assert(offsetof(struct dirent, d_name) == 19, "build with -D_FILE_OFFSET_BITS=64");

ssize_t os_read_directory(int fd, struct dirent *records, size_t size)
{
	return syscall(SYS_getdents64, fd, records, size);
}

ssize_t os_read_cached(int fd, void *data, size_t size, uint64_t offset)
{
	const struct iovec chunk = { data, size };

	return preadv2(fd, &chunk, 1, (off_t)offset, RWF_NOWAIT);
}

void os_start_write_back(int fd, uint64_t offset)
{
	(void)sync_file_range(fd, (off_t)offset, 0, SYNC_FILE_RANGE_WRITE);
}

void os_enlarge_pipe(int fd, int capacity)
{
	(void)fcntl(fd, F_SETPIPE_SZ, capacity);
}

bool os_take_sole_read_lock(int fd)
{
	struct flock ours = { .l_type = F_RDLCK, .l_len = 1 }, others = { .l_type = F_WRLCK, .l_len = 1 };

	if (fcntl(fd, F_OFD_SETLK, &ours) != 0 || fcntl(fd, F_OFD_GETLK, &others) != 0 ||
	    others.l_type == F_UNLCK)
		return true;
	ours.l_type = F_UNLCK;
	fcntl(fd, F_OFD_SETLK, &ours);
	return false;
}

bool os_try_read_lease(int fd)
{
	/* A writer that arrives during the lease would send SIGIO, which kills. SIGURG is ignored. */
	if (fcntl(fd, F_SETSIG, SIGURG) != 0 || fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
		return false;

	/* Should this fail, closing the file ends the lease. */
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return true;
}

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"

/* An ACL as the kernel gives it out, in little-endian numbers. A longer one counts as not inherited. */
struct acl {
	uint32_t version;
	struct acl_entry {
		uint16_t tag, permissions;
		uint32_t id;
	} entries[32];
};

/* The tags of the owner, the mask and the others, whose permissions are the file's mode. */
#define ACL_TAGS_OF_MODE (0x01 | 0x10 | 0x20)

/* Whether the file's ACL is the default one of its directory, apart from what its mode says. */
static bool has_inherited_acl(int at, int fd)
{
	struct acl own, inherited;
	int directory = openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ssize_t size = fgetxattr(directory, DEFAULT_ACL, &inherited, sizeof(inherited));

	io_close(directory);
	if (size < (ssize_t)sizeof(own.version) || fgetxattr(fd, ACCESS_ACL, &own, sizeof(own)) != size)
		return false;
	for (size_t i = 0; i < ((size_t)size - sizeof(own.version)) / sizeof(*own.entries); i++) {
		const struct acl_entry *a = &own.entries[i], *b = &inherited.entries[i];
		bool follows_mode = le16toh(a->tag) & ACL_TAGS_OF_MODE;

		if (a->tag != b->tag || a->id != b->id || (!follows_mode && a->permissions != b->permissions))
			return false;
	}
	return true;
}

/* A security module labels every file that is made. */
static bool is_label(const char *name)
{
	return strcmp(name, "security.selinux") == 0 || strcmp(name, "security.SMACK64") == 0 ||
	       strcmp(name, "security.ima") == 0 || strcmp(name, "security.evm") == 0;
}

bool os_has_own_attributes(int at, int fd)
{
	char names[512];
	ssize_t size = flistxattr(fd, names, sizeof(names));

	if (size < 0)
		return errno != ENOTSUP && errno != ENOSYS;
	for (const char *name = names; name < names + size; name += strlen(name) + 1) {
		/* Btrfs shows the compression that a file inherits from its directory as an attribute. */
		if (is_label(name) || strcmp(name, "btrfs.compression") == 0)
			continue;
		if (strcmp(name, ACCESS_ACL) != 0 || !has_inherited_acl(at, fd))
			return true;
	}
	return false;
}
