#include "cachepipe/fs/read/walk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/fs/path/path.h"
#include "fs/read/watch.h"
#include "fs/share/marker.h"

struct level {
	struct listing listing;
	size_t next;
	char *name;
};

struct walk {
	const struct saved_paths *saved_paths;
	size_t next_saved_path;
	const struct saved_path *saved_path;
	struct file_reader reader;
	struct {
		struct level *items;
		size_t count, capacity;
	} levels;
};

struct walk *walk_new(const struct saved_paths *saved_paths)
{
	struct walk *walk = memory_new(1, sizeof(*walk));

	walk->saved_paths = walk->reader.saved_paths = saved_paths;
	return walk;
}

static void leave_level(struct walk *walk)
{
	struct level *level = &walk->levels.items[--walk->levels.count];

	listing_free(&level->listing);
	free(level->name);
}

void walk_free(struct walk *walk)
{
	if (!walk)
		return;
	while (walk->levels.count > 0)
		leave_level(walk);
	free(walk->levels.items);
	read_close(&walk->reader);
	free(walk);
}

/* A marker for files that are not here any more is no obstacle. */
static bool check_marker(struct walk *walk, const struct node *node, int fd, const struct listing *listing,
			 struct error *error)
{
	struct marker marker;
	bool ok = marker_read(fd, CLAIM_LOOK, &marker) ||
		  fail_errno(error, "cannot read %s/" MARKER_NAME, read_path(node));
	enum claim_state state = marker.claim.state;

	if (ok && state == CLAIM_DEAD && marker_covers_any(&marker, listing))
		ok = marker_fail(read_path(node), ERROR_FAILED, error);
	marker_close(&marker);
	if (!ok || state == CLAIM_DEAD)
		return ok;

	/* A marker that has gone since the listing belonged to a restore that was running too. */
	return marker_wait_in(fd, walk->saved_paths->cancel, error) &&
	       fail(error, ERROR_CHANGED, "a restore changed %s while it was being saved", read_path(node));
}

/* Takes out of a level's listing what is not saved. */
static void drop_unsaved(const struct walk *walk, struct level *level, int fd)
{
	const struct saved_path *saved_path = walk->saved_path;
	struct listing *listing = &level->listing;
	CLEANUP(buffer_free) struct buffer name = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < listing->count; i++) {
		const struct listing_item item = listing->items[i];

		name.size = 0;
		name_append(&name, level->name);
		name_append(&name, item.name);
		if (saved_paths_leave_out(walk->saved_paths, buffer_text(&name), item.is_directory))
			continue;
		if (!path_is_among(walk->saved_paths->own, saved_path->path,
				   name_within(buffer_text(&name), saved_path->name)) &&
		    !(item.is_directory && directory_is_lost_and_found(fd, item.name)))
			listing->items[count++] = item;
	}
	listing->count = count;
}

static bool take_listing(struct walk *walk, struct node *node, int fd, const struct stat *status,
			 struct error *error)
{
	struct level *level = &walk->levels.items[walk->levels.count - 1];
	struct listing *listing = &level->listing;

	read_note_status(&walk->reader, node, status);
	listing_sort(listing);
	if (listing_has(listing, MARKER_NAME) && !check_marker(walk, node, fd, listing, error))
		return false;
	drop_unsaved(walk, level, fd);
	if (!watch_note_directory(walk->saved_paths->watch, node, fd, status, listing->count))
		return fail_memory(error);
	return true;
}

static bool enter_directory(struct walk *walk, struct node *node, struct error *error)
{
	struct level *level = array_add(&walk->levels);
	struct stat status;
	const char *leaf;

	level->name = text_copy(node->entry.name);

	int at = read_locate(&walk->reader, node, &leaf);
	int fd = at < 0 ? -1 : directory_open(at, leaf);
	bool is_listed = fd >= 0 && fstat(fd, &status) == 0 && listing_read(&level->listing, fd);
	bool ok = is_listed ? take_listing(walk, node, fd, &status, error)
			    : read_leave_out(&walk->reader, node, true, error);

	io_close(fd);
	return ok;
}

static bool visit(struct walk *walk, struct node *node, bool is_directory, struct error *error)
{
	if (strlen(node->entry.name) > NAME_LIMIT)
		return fail(error, ERROR_FAILED,
			    "cannot save %s: its name is longer than the limit of %d bytes", read_path(node),
			    NAME_LIMIT);
	if (!name_within(node->entry.name, walk->saved_path->name))
		return fail(error, ERROR_FAILED, "cannot save %s: archives reserve that name (use --exclude)",
			    node->entry.name);
	return !is_directory || enter_directory(walk, node, error);
}

static bool next_in_saved_path(struct walk *walk, struct node *node, struct error *error)
{
	while (walk->levels.count > 0) {
		struct level *level = &walk->levels.items[walk->levels.count - 1];

		if (level->next == level->listing.count) {
			leave_level(walk);
			continue;
		}

		const struct listing_item *item = &level->listing.items[level->next++];

		node->entry.name = name_join(level->name, item->name);
		return visit(walk, node, item->is_directory, error);
	}
	return true;
}

static bool next_saved_path(struct walk *walk, struct node *node, struct error *error)
{
	const struct saved_paths *saved_paths = walk->saved_paths;

	if (walk->next_saved_path == saved_paths->count)
		return true;
	node->saved_path = walk->saved_path = &saved_paths->items[walk->next_saved_path++];
	node->entry.name = text_copy(walk->saved_path->name);
	return visit(walk, node, walk->saved_path->kind == ENTRY_DIRECTORY, error);
}

bool walk_next(struct walk *walk, struct node *node, struct error *error)
{
	*node = (struct node){ .saved_path = walk->saved_path };
	if (next_in_saved_path(walk, node, error) && (node->entry.name || next_saved_path(walk, node, error)))
		return true;
	read_free_node(node);
	return false;
}
