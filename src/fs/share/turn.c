/*
 * A marker is written and locked in the stage directory, and then linked into its place. So nobody sees one
 * that is half made, and thousands of markers need only one descriptor.
 */
#include "fs/share/turn.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "fs/share/latch.h"
#include "fs/share/marker.h"

#define NOTHING_LEFT_OUT "0000000000000000"

/* The name, in a stage directory, of a marker that is about to replace another. */
#define REPLACEMENT "replacement"

struct turn_claim {
	struct claim *claim;
	char *text;

	/* Where it has the name below; NULL if it was made in its place. */
	const struct stage_dir *stage_dir;
	char name[32];
};

/* A directory with a marker of ours. */
struct turn_place {
	char *path;
	const struct stage_dir *stage_dir;
	bool is_tree;
	bool is_marked;
	struct strings inherited; /* What the dead marker covered that ours has replaced. */
};

void turn_init(struct turn *turn, const struct destination *destination)
{
	const struct strings *left_out = destination->left_out;
	uint64_t digest = 0;

	*turn = (struct turn){ .destination = destination };
	stage_dir_new_name(turn->name);
	for (size_t i = 0; left_out && i < left_out->count; i++)
		digest = name_hash(left_out->items[i], strlen(left_out->items[i]), digest) | 1;
	snprintf(turn->digest, sizeof(turn->digest), "%016" PRIx64, digest);
}

static void forget_places(struct turn *turn)
{
	for (size_t i = 0; i < turn->places.count; i++) {
		free(turn->places.items[i].path);
		strings_free(&turn->places.items[i].inherited);
	}
	turn->places.count = 0;
	table_free(&turn->places_by_path);
}

void turn_free(struct turn *turn)
{
	for (size_t i = 0; i < turn->claims.count; i++) {
		claim_drop(turn->claims.items[i].claim);
		free(turn->claims.items[i].text);
	}
	forget_places(turn);
	free(turn->claims.items);
	free(turn->places.items);
	free(turn->blocker);
	strings_free(&turn->file_lines);
	table_free(&turn->file_paths);
}

static bool fail_blocked(struct turn *turn, const char *path, struct error *error)
{
	free(atomic_exchange(&turn->blocker, text_copy(path)));
	return fail(error, ERROR_FAILED, "another restore is at work in %s", path);
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

bool turn_add_file(struct turn *turn, const struct target *target, struct error *error)
{
	const char *leaf = name_leaf(target->path);
	AUTO_FREE char *glob =
		target->glob ? text_copy(name_leaf(target->glob)) : pattern_quote(leaf, strlen(leaf));
	AUTO_FREE char *line = text_printf("%s %s", turn->digest, glob);

	for (char *at = line; (at = strchr(at, '\n'));)
		*at = '?';

	uint64_t *known = table_at_name(&turn->file_paths, line, strlen(line));

	if (!known)
		return fail_memory(error);
	if ((*known)++ == 0)
		strings_add(&turn->file_lines, line);
	turn->lines_are_sorted = false;
	known = table_at_name(&turn->file_paths, target->path, strlen(target->path));
	if (!known)
		return fail_memory(error);
	*known = 1;
	return true;
}

static bool has_file_line(const struct turn *turn, const char *line)
{
	const struct strings *lines = &turn->file_lines;

	return lines->count > 0 && bsearch(&line, lines->items, lines->count, sizeof(line), compare_lines);
}

static bool is_tree_line(const char *line)
{
	return strcmp(marker_glob(line), MARKER_WHOLE_TREE) == 0;
}

static bool is_own_line(const struct turn *turn, const struct turn_place *place, const char *line)
{
	return place->is_tree ? is_tree_line(line) && text_starts_with(line, turn->digest)
			      : has_file_line(turn, line);
}

/* The text of the marker for a place: our name, what we cover there, and what a dead marker covered. */
static void compose(const struct turn *turn, const struct turn_place *place, struct buffer *text)
{
	buffer_printf(text, "%s\n", turn->name);
	if (place->is_tree)
		buffer_printf(text, "%s " MARKER_WHOLE_TREE "\n", turn->digest);
	for (size_t i = 0; !place->is_tree && i < turn->file_lines.count; i++)
		buffer_printf(text, "%s\n", turn->file_lines.items[i]);
	for (size_t i = 0; i < place->inherited.count; i++)
		if (!is_own_line(turn, place, place->inherited.items[i]))
			buffer_printf(text, "%s\n", place->inherited.items[i]);
}

/* Whoever may write to the directory may have to seize the marker, which on NFS takes writing to it. */
static mode_t mode_for(int directory)
{
	struct stat status;

	return 0644 | (fstat(directory, &status) == 0 ? status.st_mode & 022 : 0);
}

/* Makes a claim in a stage directory, or without one as the marker of `directory`. */
static const struct turn_claim *add_claim(struct turn *turn, const struct stage_dir *stage_dir, int directory,
					  const char *text)
{
	struct turn_claim added = { .stage_dir = stage_dir, .name = MARKER_NAME };

	if (stage_dir)
		snprintf(added.name, sizeof(added.name), "marker-%zu", turn->claims.count);
	added.claim =
		claim_make(stage_dir ? stage_dir->fd : directory, added.name, mode_for(directory), text);
	if (!added.claim)
		return NULL;
	added.text = text_copy(text);
	*array_add(&turn->claims) = added;
	return &turn->claims.items[turn->claims.count - 1];
}

static const struct turn_claim *claim_for(struct turn *turn, const struct stage_dir *stage_dir, int directory,
					  const char *text)
{
	for (size_t i = turn->claims.count; i-- > 0;) {
		const struct turn_claim *known = &turn->claims.items[i];

		if (known->stage_dir == stage_dir && strcmp(known->text, text) == 0)
			return known;
	}
	return add_claim(turn, stage_dir, directory, text);
}

static bool link_marker(const struct turn_claim *claim, int directory, bool replaces)
{
	int stage = claim->stage_dir->fd;

	if (!replaces)
		return linkat(stage, claim->name, directory, MARKER_NAME, 0) == 0;
	unlinkat(stage, REPLACEMENT, 0);
	return linkat(stage, claim->name, stage, REPLACEMENT, 0) == 0 &&
	       renameat(stage, REPLACEMENT, directory, MARKER_NAME) == 0;
}

/* Puts a live marker into the open directory of a place. EEXIST if another restore was quicker. */
static bool put(struct turn *turn, const struct turn_place *place, int directory, bool replaces)
{
	CLEANUP(buffer_free) struct buffer text = { 0 };

	compose(turn, place, &text);

	const struct turn_claim *claim = claim_for(turn, place->stage_dir, directory, buffer_text(&text));
	bool ok = claim && link_marker(claim, directory, replaces);

	/* The file system has no hard links, or none to spare. */
	if (!ok && claim && errno != EEXIST && (!replaces || unlinkat(directory, MARKER_NAME, 0) == 0))
		ok = add_claim(turn, NULL, directory, buffer_text(&text));
	return ok;
}

/* Replaces our marker by a dead one that covers `lines`; or removes it, if there are none. */
static bool leave(const struct turn_place *place, int directory, const struct strings *lines)
{
	if (lines->count == 0)
		return unlinkat(directory, MARKER_NAME, 0) == 0 || errno == ENOENT;

	CLEANUP(buffer_free) struct buffer text = { 0 };
	int stage = place->stage_dir->fd;

	buffer_printf(&text, "nobody\n");
	for (size_t i = 0; i < lines->count; i++)
		buffer_printf(&text, "%s\n", lines->items[i]);
	unlinkat(stage, REPLACEMENT, 0);

	struct claim *claim = claim_make(stage, REPLACEMENT, mode_for(directory), buffer_text(&text));

	claim_drop(claim);
	return claim && renameat(stage, REPLACEMENT, directory, MARKER_NAME) == 0;
}

/* In a sticky directory such as /tmp, only a marker's owner can remove it. */
static bool is_unremovable(const struct marker *marker, int directory)
{
	struct stat status;

	return marker->claim.state != CLAIM_ABSENT && marker->claim.status.st_uid != geteuid() &&
	       fstat(directory, &status) == 0 && status.st_mode & S_ISVTX && status.st_uid != geteuid() &&
	       geteuid() != 0;
}

static bool mark_open(struct turn *turn, struct turn_place *place, int directory, struct error *error)
{
	struct quiet_change change = latch_begin_quietly(directory, place->is_tree);
	struct marker found;
	bool ok = marker_read(directory, CLAIM_SEIZE, &found);
	bool does_without = ok && !place->is_tree && is_unremovable(&found, directory);

	if (ok && !does_without) {
		place->inherited = found.lines;
		found.lines = (struct strings){ 0 };
		errno = EEXIST;
		place->is_marked = found.claim.state != CLAIM_LIVE &&
				   put(turn, place, directory, found.claim.state == CLAIM_DEAD);
		ok = place->is_marked;
	}

	int cause = errno;

	marker_close(&found);
	latch_end_quietly(&change);
	errno = cause;
	if (!ok && errno == EEXIST)
		return fail_blocked(turn, place->path, error);
	return ok || fail_errno(error, "cannot write to %s", place->path);
}

/* Several targets may lead to one directory, and the first of them marks it. */
static bool mark(struct turn *turn, const char *path, const struct target *target, bool is_tree,
		 struct error *error)
{
	uint64_t *known = table_at_name(&turn->places_by_path, path, strlen(path));

	if (!known || *known > 0)
		return known || fail_memory(error);

	struct turn_place *place = array_add(&turn->places);

	*known = turn->places.count;
	*place = (struct turn_place){ .path = text_copy(path),
				      .stage_dir = target->stage_dir,
				      .is_tree = is_tree };

	int directory = is_tree ? directory_open(AT_FDCWD, path) : directory_make(AT_FDCWD, path);
	bool ok = directory >= 0 ? mark_open(turn, place, directory, error)
				 : fail_errno(error, "cannot restore %s", target->path);

	io_close(directory);
	return ok;
}

bool turn_mark_tree(struct turn *turn, const struct target *target, struct error *error)
{
	return mark(turn, target->path, target, true, error);
}

bool turn_mark_files(struct turn *turn, const struct target *target, struct error *error)
{
	AUTO_FREE char *parent = text_copy(target->path);

	path_to_parent(parent);
	if (!turn->lines_are_sorted)
		qsort(turn->file_lines.items, turn->file_lines.count, sizeof(char *), compare_lines);
	turn->lines_are_sorted = true;
	return mark(turn, parent, target, false, error);
}

bool turn_is_marked_beside(const struct target *target)
{
	const char *leaf;
	struct stat status;
	int parent = directory_open_parent(AT_FDCWD, target->path, &leaf);
	bool is_marked = parent >= 0 && fstatat(parent, MARKER_NAME, &status, AT_SYMLINK_NOFOLLOW) == 0;

	io_close(parent);
	return is_marked;
}

bool turn_check_above(struct turn *turn, struct error *error)
{
	const struct destination *destination = turn->destination;
	struct marker_search search = { .self = turn->name };
	bool ok = true;

	for (size_t i = 0; ok && !search.directory && i < destination->targets.count; i++)
		ok = marker_search(&search, destination->targets.items[i].path, error);
	if (search.directory)
		ok = fail_blocked(turn, search.directory, error);
	free(search.directory);
	return ok;
}

bool turn_check_in(struct turn *turn, int directory, const char *path, struct error *error)
{
	struct marker marker;
	bool ok = marker_read(directory, CLAIM_LOOK, &marker) ||
		  fail_errno(error, "cannot read %s/" MARKER_NAME, path);

	if (ok && marker_is_anothers_turn(&marker, turn->name))
		ok = fail_blocked(turn, path, error);
	marker_close(&marker);
	return ok;
}

bool turn_withdraw(struct turn *turn)
{
	bool ok = true;

	for (size_t i = turn->places.count; i-- > 0;) {
		const struct turn_place *place = &turn->places.items[i];
		int directory = place->is_marked ? directory_open(AT_FDCWD, place->path) : -1;

		if (directory < 0) {
			ok &= !place->is_marked || errno == ENOENT || errno == ENOTDIR;
			continue;
		}

		struct quiet_change change = latch_begin_quietly(directory, place->is_tree);

		ok &= leave(place, directory, &place->inherited);
		latch_end_quietly(&change);
		io_close(directory);
	}
	forget_places(turn);
	return ok;
}

bool turn_give_way(struct turn *turn, struct error *error)
{
	char *blocker = atomic_exchange(&turn->blocker, NULL);
	bool ok = turn_withdraw(turn) || fail(error, ERROR_PARTIAL, "cannot remove " MARKER_NAME " again");

	if (ok && blocker)
		ok = marker_wait(blocker, turn->destination->cancel, error);
	free(blocker);
	return ok;
}

/* Whether this restore has left out no more than the one that wrote the line. */
static bool is_as_complete(const struct turn *turn, const char *line)
{
	return strcmp(turn->digest, NOTHING_LEFT_OUT) == 0 || text_starts_with(line, turn->digest);
}

static bool has_restored_all_matches(struct turn *turn, const char *directory, const struct listing *listing,
				     const char *glob)
{
	for (size_t i = 0; i < listing->count; i++) {
		const struct listing_item *item = &listing->items[i];

		if (item->is_directory || strcmp(item->name, MARKER_NAME) == 0 ||
		    !pattern_match(glob, item->name))
			continue;

		AUTO_FREE char *path = name_join(directory, item->name);

		if (!table_find_name(&turn->file_paths, path, strlen(path)))
			return false;
	}
	return true;
}

/* Files are put right by a restore of the same glob, or of every file that now matches it. */
static bool heals(struct turn *turn, const struct turn_place *place, const struct listing *listing,
		  const char *line)
{
	if (place->is_tree)
		return is_as_complete(turn, line);
	return !is_tree_line(line) &&
	       (has_file_line(turn, line) ||
		has_restored_all_matches(turn, place->path, listing, marker_glob(line)));
}

static bool end(struct turn *turn, struct turn_place *place, int directory)
{
	struct strings remaining = { 0 };
	struct listing listing = { 0 };
	bool ok = place->is_tree || place->inherited.count == 0 || listing_read(&listing, directory);

	for (size_t i = 0; ok && i < place->inherited.count; i++)
		if (!heals(turn, place, &listing, place->inherited.items[i]))
			strings_add(&remaining, place->inherited.items[i]);
	if (ok && remaining.count > 0 && place->is_tree)
		warning(turn->destination->warnings,
			"%s is still half restored: an earlier restore was cut short there, and this one has "
			"excludes",
			place->path);
	ok = ok && leave(place, directory, &remaining);
	place->is_marked = !ok;
	listing_free(&listing);
	strings_free(&remaining);
	return ok;
}

static struct turn_place *place_of(struct turn *turn, const struct target *target)
{
	uint64_t number = table_find_name(&turn->places_by_path, target->path, strlen(target->path));

	errno = ENOENT;
	return number > 0 ? &turn->places.items[number - 1] : NULL;
}

bool turn_end_tree(struct turn *turn, const struct target *target, int directory)
{
	struct turn_place *place = place_of(turn, target);

	return place && (!place->is_marked || end(turn, place, directory));
}

void turn_resume_tree(struct turn *turn, const struct target *target, int directory)
{
	const struct turn_place *place = place_of(turn, target);

	if (place)
		put(turn, place, directory, false);
}

bool turn_end_files(struct turn *turn, struct error *error)
{
	for (size_t i = 0; i < turn->places.count; i++) {
		struct turn_place *place = &turn->places.items[i];

		if (place->is_tree || !place->is_marked)
			continue;

		int directory = directory_open(AT_FDCWD, place->path);
		struct quiet_change change = latch_begin_quietly(directory, false);
		bool ok = directory >= 0 && end(turn, place, directory);

		latch_end_quietly(&change);
		io_close(directory);
		if (!ok)
			return fail_errno(error, "cannot remove %s/" MARKER_NAME, place->path);
	}
	return true;
}

bool turn_heal(const struct turn *turn, int directory)
{
	struct marker marker;
	bool ok = marker_read(directory, CLAIM_SEIZE, &marker);
	bool healed = ok && marker.claim.state == CLAIM_DEAD;

	for (size_t i = 0; healed && i < marker.lines.count; i++)
		healed = is_as_complete(turn, marker.lines.items[i]);
	if (healed)
		ok = unlinkat(directory, MARKER_NAME, 0) == 0 || errno == ENOENT;
	marker_close(&marker);
	return ok;
}
