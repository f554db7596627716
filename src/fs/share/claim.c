/*
 * The first line of a claim names the scope of its lock. Those who work out the same scope for themselves
 * would see the lock, unless it is LEASE_ONLY. The caller's text follows.
 */
#include "fs/share/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/os/files.h"
#include "cachepipe/base/os/machine.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/stamp.h"

#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

#define HEADING "cachepipe claim: "
#define LOCAL HEADING "local\n"
#define LEASE_ONLY HEADING "lease\n"
#define SCOPE_SIZE 128

#define RENEWAL_INTERVAL (3 * SECOND)
#define SIZE_LIMIT ((off_t)(64 * MIB))

struct claim {
	int fd;
	struct cancel dropped;
	struct thread renewer;
};

/*
 * A mount with `nolock` keeps its locks to itself, so on NFS only this mount of this boot is sure to see
 * them.
 */
static void find_scope(int fd, char scope[SCOPE_SIZE])
{
	struct stat status;
	char boot[MACHINE_BOOT_ID_SIZE];

	snprintf(scope, SCOPE_SIZE, "%s", os_is_local(fd) ? LOCAL : LEASE_ONLY);
	if (os_file_system_of(fd) != OS_NFS || fstat(fd, &status) != 0)
		return;
	if (machine_boot_id(boot))
		snprintf(scope, SCOPE_SIZE, HEADING "nfs %s %jx\n", boot, (uintmax_t)status.st_dev);
}

/* Some file systems and sandboxes grant every lock. The caller has locked the file exclusively. */
static bool grants_any_lock(int at, const char *name)
{
	int fd = openat(at, name, O_RDWR | OPEN_FLAGS);
	bool granted = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;

	io_close(fd);
	return granted;
}

static bool is_still_named(int at, const char *name, const struct stat *opened)
{
	struct stat named;

	return fstatat(at, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && named.st_ino == opened->st_ino;
}

static void renew(void *context)
{
	struct claim *claim = context;

	while (cancel_sleep(&claim->dropped, RENEWAL_INTERVAL))
		futimens(claim->fd, NULL);
}

/* Until it is locked, a new claim looks dead, and another process may seize and remove it. */
static bool fill(struct claim *claim, int at, const char *name, mode_t mode, const char *text)
{
	char scope[SCOPE_SIZE] = LEASE_ONLY;
	struct stat status;
	struct error ignored;
	bool locked = flock(claim->fd, LOCK_EX | LOCK_NB) == 0;
	bool seized = !locked && errno == EWOULDBLOCK;

	if (fstat(claim->fd, &status) != 0)
		return false;
	if (seized || !is_still_named(at, name, &status)) {
		errno = EEXIST;
		return false;
	}
	if (locked && !grants_any_lock(at, name))
		find_scope(claim->fd, scope);

	/* Where modes cannot be set, they are the same for all files. */
	if ((status.st_mode & 0777) != mode)
		fchmod(claim->fd, mode);
	if (!io_write(claim->fd, scope, strlen(scope)) || !io_write(claim->fd, text, strlen(text)))
		return false;
	if (strcmp(scope, LOCAL) == 0)
		return true;

	/* Other hosts must be able to read it. */
	return fdatasync(claim->fd) == 0 && thread_start(&claim->renewer, "lease", 1, renew, claim, &ignored);
}

struct claim *claim_make(int at, const char *name, mode_t mode, const char *text)
{
	struct claim *claim = memory_new(1, sizeof(*claim));

	cancel_init(&claim->dropped, NULL);
	claim->fd = openat(at, name, O_RDWR | O_CREAT | O_EXCL | OPEN_FLAGS, mode);
	if (claim->fd >= 0 && fill(claim, at, name, mode, text))
		return claim;

	int cause = errno;

	if (claim->fd >= 0 && cause != EEXIST)
		unlinkat(at, name, 0);
	claim_drop(claim);
	errno = cause;
	return NULL;
}

void claim_drop(struct claim *claim)
{
	static const struct timespec long_ago[2];

	if (!claim)
		return;
	if (claim->renewer.running) {
		cancel_raise(&claim->dropped, &(struct error){ .kind = ERROR_CANCELLED });
		thread_join(&claim->renewer);
		futimens(claim->fd, long_ago);
	}
	io_close(claim->fd);
	cancel_destroy(&claim->dropped);
	free(claim);
}

static bool read_content(struct claim_view *view)
{
	size_t size = view->status.st_size < SIZE_LIMIT ? (size_t)view->status.st_size : 0;

	if (!buffer_reserve(&view->content, size + 1)) {
		errno = ENOMEM;
		return false;
	}

	char *content = (char *)view->content.data;
	ssize_t count = io_read_at(view->fd, content, size, 0);

	if (count < 0)
		return false;
	content[count] = '\0';

	const char *end = strchr(content, '\n');

	view->text = end && text_starts_with(content, HEADING) ? end + 1 : NULL;
	return true;
}

/* Whether this process would have seen the lock of the claim's maker. */
static bool shares_scope(const struct claim_view *view)
{
	char scope[SCOPE_SIZE];

	find_scope(view->fd, scope);
	if (!view->text)
		return strcmp(scope, LOCAL) == 0;
	return strcmp(scope, LEASE_ONLY) != 0 && text_starts_with((const char *)view->content.data, scope);
}

static bool has_lapsed(const struct claim_view *view, int64_t patience)
{
	return view->status.st_mtim.tv_sec < (clock_wall() - patience) / SECOND;
}

static bool judge(int at, const char *name, enum claim_intent intent, int64_t patience,
		  struct claim_view *view)
{
	bool locked = flock(view->fd, (intent == CLAIM_SEIZE ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0;
	bool held = !locked && errno == EWOULDBLOCK;

	if (fstat(view->fd, &view->status) != 0 || !read_content(view))
		return false;

	bool is_proof = locked && shares_scope(view) && !(intent == CLAIM_SEIZE && grants_any_lock(at, name));

	view->state = !held && (is_proof || has_lapsed(view, patience)) ? CLAIM_DEAD : CLAIM_LIVE;
	return true;
}

static bool examine_once(int at, const char *name, enum claim_intent intent, int64_t patience,
			 struct claim_view *view)
{
	*view = (struct claim_view){ .state = CLAIM_ABSENT, .fd = -1 };
	if (fstatat(at, name, &view->status, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT || errno == ESTALE;

	/* What no process of ours could have made, none keeps alive. */
	view->state = CLAIM_DEAD;
	if (!S_ISREG(view->status.st_mode))
		return true;
	if (intent == CLAIM_SEIZE)
		view->fd = openat(at, name, O_RDWR | OPEN_FLAGS);
	if (view->fd < 0)
		view->fd = openat(at, name, O_RDONLY | OPEN_FLAGS);
	if (view->fd >= 0 && judge(at, name, intent, patience, view))
		return true;
	if (errno == ENOENT || errno == ESTALE)
		view->state = CLAIM_ABSENT;
	return view->state == CLAIM_ABSENT || errno == EACCES;
}

bool claim_examine(int at, const char *name, enum claim_intent intent, int64_t patience,
		   struct claim_view *view)
{
	/*
	 * The lock is also free when its holder has finished, and has removed the claim since we opened it.
	 */
	while (examine_once(at, name, intent, patience, view)) {
		if (view->state != CLAIM_DEAD || is_still_named(at, name, &view->status))
			return true;
		claim_close_view(view);
	}
	return false;
}

void claim_close_view(struct claim_view *view)
{
	int cause = errno;

	io_close(view->fd);
	buffer_free(&view->content);
	view->fd = -1;
	view->text = NULL;
	errno = cause;
}
