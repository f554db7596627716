#include "sources/source_registry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/text/textfile.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/sources/sources.h"

#define NAME_IN_GIT "cachepipe-sources"
#define NAME_BESIDE ".cachepipe-sources"
#define GIT_LINK_PREFIX "gitdir: "
#define LOCK_POLL (10 * MILLISECOND)

/* A search upwards from a directory of sources. The best place so far is in the registry. */
struct search {
	struct source_registry *registry;
	uid_t owner; /* Of the sources. */
	bool is_in_git;
	bool is_over;
};

static bool choose(struct source_registry *registry, const char *top, const char *directory, const char *name)
{
	free(registry->top);
	free(registry->path);
	registry->top = strdup(top);
	registry->path = name_join(directory, name);
	return registry->top && registry->path;
}

/* A stranger's directory, as in /tmp, does not count. */
static bool is_fit(const struct search *search, const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
	       (status.st_uid == search->owner || status.st_uid == geteuid());
}

/* In a linked worktree or a submodule, .git is a file that names the directory. NULL if it does not. */
static char *follow_git_file(const char *top, const char *file)
{
	struct buffer text = { 0 };
	char *directory = NULL;

	if (textfile_read(file, NAME_LIMIT, &text) && text_starts_with(buffer_text(&text), GIT_LINK_PREFIX)) {
		const char *named = textfile_trim((char *)text.data + strlen(GIT_LINK_PREFIX));

		directory = *named == '/' ? strdup(named) : name_join(top, named);
	}
	buffer_free(&text);
	return directory;
}

/* The search goes on past a .git that is a file, so that a submodule has its superproject's registry. */
static bool look_in(struct search *search, const char *top)
{
	char *git = name_join(top, ".git"), *beside = name_join(top, NAME_BESIDE);
	char *linked = git ? follow_git_file(top, git) : NULL;
	bool ok = git && beside;

	if (ok && is_fit(search, git)) {
		search->is_over = true;
		ok = choose(search->registry, top, git, NAME_IN_GIT);
	} else if (ok && linked && is_fit(search, linked)) {
		search->is_in_git = true;
		ok = choose(search->registry, top, linked, NAME_IN_GIT);
	} else if (ok && !search->is_in_git && is_fit(search, beside)) {
		ok = choose(search->registry, top, top, NAME_BESIDE);
	}
	free(linked);
	free(beside);
	free(git);
	return ok;
}

bool source_registry_locate(struct source_registry *registry, const struct site *site, const char *root,
			    struct error *error)
{
	const char *work = site->scope.places.work.resolved;
	const char *last_resort = path_within(root, work) ? work : root;
	struct search search = { .registry = registry };
	struct stat status;

	*registry = (struct source_registry){ .lock = -1 };
	if (stat(root, &status) != 0)
		return fail_errno(error, "cannot examine %s", root);
	search.owner = status.st_uid;

	char *top = strdup(root);
	bool ok = top && choose(registry, last_resort, last_resort, NAME_BESIDE);

	while (ok && !search.is_over) {
		search.is_over = strcmp(top, "/") == 0;
		ok = look_in(&search, top);
		path_to_parent(top);
	}
	free(top);
	return ok || fail_memory(error);
}

void source_registry_close(struct source_registry *registry)
{
	io_close(registry->lock);
	free(registry->top);
	free(registry->path);
	*registry = (struct source_registry){ .lock = -1 };
}

/* Whoever may change the checkout may change the registry, even where root has made it. */
static void share_like(int fd, const struct stat *parent, mode_t most)
{
	if (geteuid() == 0 && fchown(fd, parent->st_uid, parent->st_gid) != 0)
		return;
	fchmod(fd, parent->st_mode & most);
}

/* Creates a file or a directory in `directory`, with its owner and mode; or -1 and `errno`. */
static int create_in(int directory, const char *name, bool is_directory)
{
	struct stat parent;
	int fd = -1;

	if (fstat(directory, &parent) != 0)
		return -1;
	if (!is_directory)
		fd = openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	else if (mkdirat(directory, name, 0777) == 0)
		fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0)
		share_like(fd, &parent, is_directory ? 02777 : 0666);
	return fd;
}

static int open_directory(const struct source_registry *registry)
{
	return open(registry->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int make_directory(const struct source_registry *registry)
{
	const char *leaf = name_leaf(registry->path);
	char *above = strndup(registry->path, (size_t)(leaf - registry->path));
	int parent = above ? open(above, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	int fd = parent < 0 ? -1 : create_in(parent, leaf, true);

	if (parent >= 0 && fd < 0 && errno == EEXIST)
		fd = open_directory(registry);
	io_close(parent);
	free(above);
	return fd;
}

static int open_lock(const struct source_registry *registry)
{
	int directory = make_directory(registry);
	int fd = directory < 0 ? -1 : create_in(directory, "lock", false);

	if (directory >= 0 && fd < 0 && errno == EEXIST)
		fd = openat(directory, "lock", O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	io_close(directory);
	return fd;
}

/* flock cannot be woken by a cancellation, so this polls. */
static bool await_lock(int fd, const char *path, struct cancel *cancel, struct error *error)
{
	while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
		if (errno != EWOULDBLOCK && errno != EINTR)
			return fail_errno(error, "cannot lock %s", path);
		if (!cancel_sleep(cancel, LOCK_POLL))
			return cancel_check(cancel, error);
	}
	return true;
}

bool source_registry_lock(struct source_registry *registry, struct cancel *cancel, struct error *error)
{
	int fd = open_lock(registry);

	if (fd < 0)
		return fail_errno(error, "cannot write to %s", registry->path);
	if (await_lock(fd, registry->path, cancel, error)) {
		registry->lock = fd;
		return true;
	}
	io_close(fd);
	return false;
}

bool source_registry_list(const struct source_registry *registry, const char *suffix, struct strings *names,
			  struct error *error)
{
	struct listing listing = { 0 };
	bool ok = listing_read_path(&listing, registry->path) || errno == ENOENT ||
		  fail_errno(error, "cannot list %s", registry->path);

	for (size_t i = 0; ok && i < listing.count; i++) {
		const char *name = listing.items[i].name, *dot = strrchr(name, '.');

		if (dot && strcmp(dot, suffix) == 0)
			ok = strings_add(names, name) || fail_memory(error);
	}
	listing_free(&listing);
	return ok;
}

bool source_registry_read(const struct source_registry *registry, const char *name, struct buffer *content)
{
	char *path = name_join(registry->path, name);
	bool ok = path && textfile_read(path, SOURCES_LIMIT, content);
	int cause = errno;

	free(path);
	errno = cause;
	return ok;
}

static bool replace_in(int directory, const char *name, const struct buffer *content)
{
	static const char temporary[] = "new"; /* Only the holder of the lock writes. */

	unlinkat(directory, temporary, 0);

	int fd = create_in(directory, temporary, false);

	if (fd < 0 || !io_write(fd, content->data, content->size)) {
		io_close(fd);
		return false;
	}
	return close(fd) == 0 && renameat(directory, temporary, directory, name) == 0;
}

bool source_registry_write(const struct source_registry *registry, const char *name,
			   const struct buffer *content, struct error *error)
{
	int directory = open_directory(registry);
	bool ok = (directory >= 0 && replace_in(directory, name, content)) ||
		  fail_errno(error, "cannot write to %s", registry->path);

	io_close(directory);
	return ok;
}

void source_registry_remove(const struct source_registry *registry, const char *name)
{
	int directory = open_directory(registry);

	if (directory >= 0)
		unlinkat(directory, name, 0);
	io_close(directory);
}
