#include "cachepipe/fs/read/walk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/marker.h"
#include "fs/path/listing.h"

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

struct walk *walk_new(const struct saved_paths *saved_paths, struct error *error)
{
	struct walk *walk = calloc(1, sizeof(*walk));

	if (walk)
		walk->saved_paths = walk->reader.saved_paths = saved_paths;
	else
		(void)fail_memory(error);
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

static bool enter_directory(struct walk *walk, struct node *node, struct error *error)
{
	if (!array_grow(&walk->levels))
		return fail_memory(error);

	struct level *level = &walk->levels.items[walk->levels.count++];
	struct stat status;
	const char *leaf;

	*level = (struct level){ .name = strdup(node->entry.name) };

	int at = level->name ? read_locate(&walk->reader, node, &leaf) : -1;
	int fd = at < 0 ? -1 : directory_open(at, leaf);
	bool ok = fd >= 0 && fstat(fd, &status) == 0 && listing_read(&level->listing, fd);

	io_close(fd);
	if (!ok && errno != ENOENT && errno != ENOTDIR)
		return fail_errno(error, "cannot read %s", read_path(node));
	if (!ok) {
		warning(walk->saved_paths->warnings, "skipping %s: it vanished during the save",
			read_path(node));
		leave_level(walk);
		node->examined = node->gone = true;
		return true;
	}
	read_note_status(node, &status);
	listing_sort(&level->listing);
	return !listing_has(&level->listing, MARKER_NAME) ||
	       marker_found(read_path(node), ERROR_FAILED, error);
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

static bool is_own(const struct walk *walk, const char *name)
{
	return path_is_among(walk->saved_paths->own, walk->saved_path->path,
			     name_within(name, walk->saved_path->name));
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

		if (!(node->entry.name = name_join(level->name, item->name)))
			return fail_memory(error);
		if (!saved_paths_leave_out(walk->saved_paths, node->entry.name, item->is_directory) &&
		    !is_own(walk, node->entry.name))
			return visit(walk, node, item->is_directory, error);
		free((char *)node->entry.name);
		node->entry.name = NULL;
	}
	return true;
}

static bool next_saved_path(struct walk *walk, struct node *node, struct error *error)
{
	const struct saved_paths *saved_paths = walk->saved_paths;

	if (walk->next_saved_path == saved_paths->count)
		return true;
	node->saved_path = walk->saved_path = &saved_paths->items[walk->next_saved_path++];
	node->entry.name = strdup(walk->saved_path->name);
	return node->entry.name ? visit(walk, node, walk->saved_path->kind == ENTRY_DIRECTORY, error)
				: fail_memory(error);
}

bool walk_next(struct walk *walk, struct node *node, struct error *error)
{
	*node = (struct node){ .saved_path = walk->saved_path };
	if (next_in_saved_path(walk, node, error) && (node->entry.name || next_saved_path(walk, node, error)))
		return true;
	read_free_node(node);
	return false;
}
