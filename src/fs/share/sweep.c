#include "fs/share/sweep.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/stage_dir.h"
#include "fs/share/claim.h"
#include "fs/share/latch.h"
#include "fs/write/journal.h"
#include "fs/write/remove.h"

/* For a claim whose lock we would not see. Nobody waits for a sweep, so it can be generous. */
#define PATIENCE (600 * SECOND)

/* Empties a stage directory of its tree, if it is dead; meanwhile it seems alive to others. */
static bool seize_and_empty(int fd)
{
	struct claim_view view;
	struct claim *ours = NULL;
	bool is_known = claim_examine(fd, STAGE_DIR_CLAIM, CLAIM_SEIZE, PATIENCE, &view);
	bool is_dead = is_known && view.state == CLAIM_DEAD;

	/* Its maker may be just about to claim it, and will take another name if we are first. */
	if (is_known && view.state == CLAIM_ABSENT) {
		ours = claim_make(fd, STAGE_DIR_CLAIM, 0600, "");
		is_dead = ours || errno != EEXIST;
	}
	if (is_dead) {
		journal_roll_back(fd);
		remove_tree(fd, STAGE_DIR_TREE, STAGE_DIR_TREE, true, &(struct removal){ 0 });
	}
	claim_drop(ours);
	claim_close_view(&view);
	return is_dead;
}

static void sweep(int at, const char *name, bool may_grant)
{
	int fd = openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	/* The first release makes no claim, and only locks the directory. */
	bool is_unlocked = fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK);

	if (is_unlocked && seize_and_empty(fd)) {
		struct quiet_change change = latch_begin_quietly(at, may_grant);

		remove_tree(at, name, name, true, &(struct removal){ 0 });
		latch_end_quietly(&change);
	}
	io_close(fd);
}

void sweep_one(int at, const char *name)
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

void sweep_upwards(const char *path, struct table *swept)
{
	char *directory = strdup(path);

	for (bool is_path = true; directory; is_path = false, path_to_parent(directory)) {
		uint64_t *seen = table_at_name(swept, directory, strlen(directory));

		if (!seen || *seen)
			break;
		*seen = 1;
		sweep_directory(directory, is_path);
	}
	free(directory);
}
