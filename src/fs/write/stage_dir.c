#include "cachepipe/fs/write/stage_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/stamp.h"
#include "fs/share/claim.h"
#include "fs/share/latch.h"
#include "fs/write/descend.h"
#include "fs/write/journal.h"
#include "fs/write/remove.h"

#define NAME_ATTEMPTS 16

void stage_dir_new_name(char name[STAGE_DIR_NAME_SIZE])
{
	memcpy(name, STAGE_DIR_PREFIX, sizeof(STAGE_DIR_PREFIX));
	io_random_name(name + strlen(name), STAGE_DIR_NAME_SIZE - sizeof(STAGE_DIR_PREFIX));
}

/* Opens a new stage directory, and puts its claim and its empty tree into it. */
static bool furnish(struct stage_dir *stage_dir)
{
	stage_dir->fd =
		openat(stage_dir->base_fd, stage_dir->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (stage_dir->fd < 0)
		return false;
	stage_dir->claim = claim_make(stage_dir->fd, STAGE_DIR_CLAIM, 0600, "");
	return stage_dir->claim && mkdirat(stage_dir->fd, STAGE_DIR_TREE, 0777) == 0;
}

/*
 * Until it has its claim, a new stage directory looks abandoned to another restore, which may sweep it away.
 */
static bool try_name(struct stage_dir *stage_dir)
{
	struct quiet_change change = latch_begin_quietly(stage_dir->base_fd, stage_dir->may_grant);
	bool made = mkdirat(stage_dir->base_fd, stage_dir->name, 0700) == 0;
	bool ok = made && furnish(stage_dir);
	int cause = errno;

	if (made && !ok) {
		if (stage_dir->claim) {
			claim_drop(stage_dir->claim);
			unlinkat(stage_dir->fd, STAGE_DIR_CLAIM, 0);
		}
		io_close(stage_dir->fd);
		stage_dir->claim = NULL;
		stage_dir->fd = -1;
		unlinkat(stage_dir->base_fd, stage_dir->name, AT_REMOVEDIR);
	}
	latch_end_quietly(&change);
	errno = cause;
	return ok;
}

static bool create(struct stage_dir *stage_dir)
{
	struct stat status;

	for (int attempt = 1;; attempt++) {
		stage_dir_new_name(stage_dir->name);
		if (try_name(stage_dir))
			break;
		if (attempt == NAME_ATTEMPTS || (errno != EEXIST && errno != ENOENT))
			return false;
	}
	stage_dir->tree = directory_open(stage_dir->fd, STAGE_DIR_TREE);
	if (stage_dir->tree < 0 || fstat(stage_dir->tree, &status) != 0)
		return false;
	stage_dir->suits_stamps = stamp_suits_file_system(stage_dir->fd);
	stage_dir->mask = ~status.st_mode & 0777;
	return true;
}

struct stage_dir *stage_dir_open(const char *base, bool may_grant, struct error *error)
{
	struct stage_dir *stage_dir = memory_new(1, sizeof(*stage_dir));

	*stage_dir = (struct stage_dir){
		.base = text_copy(base),
		.may_grant = may_grant,
		.base_fd = -1,
		.fd = -1,
		.tree = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	stage_dir->base_fd = directory_open(AT_FDCWD, base);
	if (stage_dir->base_fd >= 0 && create(stage_dir))
		return stage_dir;
	error_set_errno(error, "cannot write to %s", base);
	stage_dir_close(stage_dir, 1);
	return NULL;
}

/* Removes most of a staged tree on several threads. `remove_tree` then gets whatever is left. */
static bool unlink_files(void *context, const char *directory, struct strings *below, struct error *error)
{
	int tree = *(const int *)context;
	struct listing listing = { 0 };
	int fd = directory_open(tree, directory);

	(void)error;
	if (fd >= 0)
		listing_read(&listing, fd);
	for (size_t i = 0; i < listing.count; i++) {
		const struct listing_item *item = &listing.items[i];

		if (unlinkat(fd, item->name, item->is_directory ? AT_REMOVEDIR : 0) != 0 &&
		    item->is_directory)
			strings_add(below, item->name);
	}
	if (below->count == 0)
		unlinkat(tree, directory, AT_REMOVEDIR);
	listing_free(&listing);
	io_close(fd);
	return true;
}

static void remove_stage_dir(struct stage_dir *stage_dir, unsigned workers)
{
	struct error ignored;

	/* Not by the descriptor `tree`: that directory may have been published as it is. */
	int tree = workers > 1 ? directory_open(stage_dir->fd, STAGE_DIR_TREE) : -1;

	if (tree >= 0)
		descend(workers, NULL, unlink_files, &tree, &ignored);
	io_close(tree);

	remove_tree(stage_dir->fd, STAGE_DIR_TREE, STAGE_DIR_TREE, true, &(struct removal){ 0 });

	/* NFS cannot remove a file that is open. */
	claim_drop(stage_dir->claim);

	struct quiet_change change = latch_begin_quietly(stage_dir->base_fd, stage_dir->may_grant);

	/* A second try gets past a passing lack of memory. Whatever still stays, the next restore sweeps. */
	for (int attempt = 0; attempt < 2; attempt++)
		if (remove_tree(stage_dir->base_fd, stage_dir->name, stage_dir->name, true,
				&(struct removal){ 0 }))
			break;
	latch_end_quietly(&change);
}

void stage_dir_close(struct stage_dir *stage_dir, unsigned workers)
{
	if (!stage_dir)
		return;
	if (stage_dir->fd >= 0)
		remove_stage_dir(stage_dir, workers);
	io_close(stage_dir->tree);
	io_close(stage_dir->fd);
	io_close(stage_dir->base_fd);
	stage_dir_clear(&stage_dir->large_files);
	stage_dir_clear(&stage_dir->hardlinks);
	stage_dir_clear(&stage_dir->directories);
	stage_dir_clear(&stage_dir->unwanted);
	table_free(&stage_dir->sizes);
	free(stage_dir->base);
	free(stage_dir);
}

bool stage_dir_defer(struct stage_dir *stage_dir, struct deferred *list, const struct entry *entry,
		     struct error *error)
{
	size_t name_size = strlen(entry->name) + 1, link_size = entry->link ? strlen(entry->link) + 1 : 0;
	char *strings = malloc(name_size + link_size);
	struct entry copy = *entry;

	if (!strings)
		return fail_memory(error);
	copy.name = memcpy(strings, entry->name, name_size);
	if (entry->link)
		copy.link = memcpy(strings + name_size, entry->link, link_size);
	pthread_mutex_lock(&stage_dir->lock);

	bool ok = array_grow(list);

	if (ok) {
		list->items[list->count] = (struct deferred_item){ .entry = copy, .order = list->count };
		list->count++;
	}
	pthread_mutex_unlock(&stage_dir->lock);
	if (!ok)
		free(strings);
	return ok || fail_memory(error);
}

void stage_dir_clear(struct deferred *list)
{
	for (size_t i = 0; i < list->count; i++)
		free((char *)list->items[i].entry.name);
	free(list->items);
	*list = (struct deferred){ 0 };
}

/* A file system that folds case, or Unicode's forms, finds a name that its directory does not list. */
bool stage_dir_check_spelling(const struct stage_dir *stage_dir, const char *name, struct error *error)
{
	struct listing listing = { 0 };
	struct stat status;
	const char *leaf;
	int at = directory_open_parent(stage_dir->tree, name, &leaf);
	bool is_found = at >= 0 && strcmp(name, ".") != 0 &&
			fstatat(at, leaf, &status, AT_SYMLINK_NOFOLLOW) == 0 && listing_read(&listing, at);

	listing_sort(&listing);

	bool is_folded = is_found && !listing_has(&listing, leaf);

	listing_free(&listing);
	io_close(at);
	return !is_folded || fail(error, ERROR_FAILED,
				  "cannot restore '%s': the archive has another name that differs from it "
				  "only in case, and the "
				  "file system of %s does not tell them apart",
				  name, stage_dir->base);
}

bool stage_dir_fail_vanished(const struct stage_dir *stage_dir, struct error *error)
{
	return fail(
		error, ERROR_FAILED,
		"files vanished from %s/%s before they were published (did something clean that directory?)",
		stage_dir->base, stage_dir->name);
}

bool stage_dir_fail(const struct stage_dir *stage_dir, const char *name, struct error *error)
{
	bool clashes = errno == EEXIST || errno == ENOTDIR || errno == EISDIR || errno == ELOOP ||
		       errno == ENOTEMPTY;

	if (errno == ENOENT || errno == ESTALE)
		return stage_dir_fail_vanished(stage_dir, error);
	if (!clashes)
		return fail_errno(error, "cannot write '%s' in %s", name, stage_dir->base);

	char above[NAME_LIMIT + 1];

	for (const char *end = name; *end != '\0';) {
		end = strchrnul(end + 1, '/');
		snprintf(above, sizeof(above), "%.*s", (int)(end - name), name);
		if (!stage_dir_check_spelling(stage_dir, above, error))
			return false;
	}
	return fail(
		error, ERROR_CORRUPT,
		"the archive is damaged: '%s' lies beneath a file or symlink, or clashes with another entry",
		name);
}

/*
 * How long a claim whose lock we would not see may go unrenewed. Nobody waits for a sweep, so this is long.
 */
#define SWEEP_PATIENCE (600 * SECOND)

/* Removes all that a stage directory holds, and its claim last. */
static void empty(int fd)
{
	CLEANUP(listing_free) struct listing listing = { 0 };

	journal_roll_back(fd);
	listing_read(&listing, fd);
	for (size_t i = 0; i < listing.count; i++) {
		const struct listing_item *item = &listing.items[i];

		if (item->is_directory || strcmp(item->name, STAGE_DIR_CLAIM) != 0)
			remove_tree(fd, item->name, item->name, item->is_directory, &(struct removal){ 0 });
	}
	unlinkat(fd, STAGE_DIR_CLAIM, 0);
}

/*
 * Empties a stage directory if it is dead. The claim is held meanwhile, so the directory seems alive to
 * others. Once the claim is gone, a maker that was slow to place its own may still do so, and then keeps the
 * directory.
 */
static bool seize_and_empty(int fd)
{
	struct claim_view view;
	struct claim *ours = NULL;
	bool is_known = claim_examine(fd, STAGE_DIR_CLAIM, CLAIM_SEIZE, SWEEP_PATIENCE, &view);
	bool is_dead = is_known && view.state == CLAIM_DEAD;

	/* Its maker may be just about to claim it, and will take another name if we are first. */
	if (is_known && view.state == CLAIM_ABSENT) {
		ours = claim_make(fd, STAGE_DIR_CLAIM, 0600, "");
		is_dead = ours || errno != EEXIST;
	}
	if (is_dead)
		empty(fd);
	claim_drop(ours);
	claim_close_view(&view);
	return is_dead;
}

static void sweep(int at, const char *name, bool may_grant)
{
	int fd = openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd >= 0 && seize_and_empty(fd)) {
		struct quiet_change change = latch_begin_quietly(at, may_grant);

		unlinkat(at, name, AT_REMOVEDIR);
		latch_end_quietly(&change);
	}
	io_close(fd);
}

void stage_dir_sweep(int at, const char *name)
{
	sweep(at, name, true);
}

static void sweep_directory(const char *path, bool may_grant)
{
	struct listing listing = { 0 };
	int fd = directory_open(AT_FDCWD, path);

	if (fd >= 0 && (may_grant || faccessat(fd, ".", W_OK, 0) == 0))
		listing_read(&listing, fd);
	for (size_t i = 0; i < listing.count; i++)
		if (text_starts_with(listing.items[i].name, STAGE_DIR_PREFIX))
			sweep(fd, listing.items[i].name, may_grant);
	listing_free(&listing);
	io_close(fd);
}

void stage_dir_sweep_upwards(const char *path, struct table *swept)
{
	AUTO_FREE char *directory = text_copy(path);

	for (bool is_path = true;; is_path = false, path_to_parent(directory)) {
		uint64_t *seen = table_at_name(swept, directory, strlen(directory));

		if (!seen || *seen)
			break;
		*seen = 1;
		sweep_directory(directory, is_path);
	}
}
