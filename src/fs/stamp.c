#include "cachepipe/fs/stamp.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"

/* `stamp_clock` is the kernel's own clock for ctimes; this is for kernels and sandboxes where it may lag. */
#define CTIME_MARGIN (10 * MILLISECOND)

/* For a ctime without a fraction, which may come from a file system that keeps none. */
#define WHOLE_SECOND_MARGIN (2 * SECOND)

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

static int64_t nanoseconds(struct timespec time)
{
	return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

struct stamp stamp_make(uint64_t device, uint64_t inode, uint64_t size, struct timespec mtime,
			struct timespec ctime)
{
	return (struct stamp){ device, inode, size, nanoseconds(mtime), nanoseconds(ctime) };
}

struct stamp stamp_of(const struct stat *status)
{
	return stamp_make(status->st_dev, status->st_ino, (uint64_t)status->st_size, status->st_mtim,
			  status->st_ctim);
}

bool stamp_suits_file_system(int fd)
{
	struct statfs system;

	if (fstatfs(fd, &system) != 0)
		return false;

	uint32_t type = (uint32_t)system.f_type;

	return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

bool stamp_suits_device(struct stamp_device *last, int fd, uint64_t device)
{
	if (!last->is_known || last->number != device)
		*last = (struct stamp_device){ device, true, stamp_suits_file_system(fd) };
	return last->suits;
}

enum stamp_writers stamp_find_writers(int fd)
{
	/* A writer that arrives during the lease would send SIGIO, which kills. SIGURG is ignored. */
	if (fcntl(fd, F_SETSIG, SIGURG) != 0)
		return STAMP_WRITERS_UNKNOWN;
	if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
		return errno == EAGAIN ? STAMP_WRITERS : STAMP_WRITERS_UNKNOWN;

	/* Should this fail, closing the file ends the lease. */
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return STAMP_NO_WRITERS;
}

int64_t stamp_clock(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return nanoseconds(now);
}

bool stamp_is_settled(const struct stamp *stamp, int64_t moment)
{
	int64_t margin = stamp->ctime % SECOND == 0 ? WHOLE_SECOND_MARGIN : CTIME_MARGIN;

	return stamp->ctime < moment - margin;
}

bool stamp_boot(char boot[STAMP_BOOT_SIZE])
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	bool ok = fd >= 0 && io_read(fd, boot, STAMP_BOOT_SIZE - 1) == STAMP_BOOT_SIZE - 1;

	boot[ok ? STAMP_BOOT_SIZE - 1 : 0] = '\0';
	io_close(fd);
	return ok;
}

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

bool stamp_has_attributes(int at, int fd)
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

static void reject(struct stamp_rejects *rejects, uint64_t device, uint64_t inode)
{
	pthread_mutex_lock(&rejects->lock);

	uint64_t *is_rejected = table_at(&rejects->files, device, inode);

	if (is_rejected)
		*is_rejected = true;
	else
		rejects->is_incomplete = true;
	pthread_mutex_unlock(&rejects->lock);
}

void stamp_rejects_check(struct stamp_rejects *rejects, struct stamp_device *last, int at, int fd,
			 uint64_t device, uint64_t inode)
{
	if (!stamp_suits_device(last, fd, device))
		reject(rejects, device, 0);
	else if (stamp_find_writers(fd) != STAMP_NO_WRITERS || stamp_has_attributes(at, fd))
		reject(rejects, device, inode);
}

bool stamp_rejects_have(const struct stamp_rejects *rejects, const struct stamp *stamp)
{
	return rejects->is_incomplete || table_has(&rejects->files, stamp->device, 0) ||
	       table_has(&rejects->files, stamp->device, stamp->inode);
}
