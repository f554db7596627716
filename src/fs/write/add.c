/*
 * A *container* is a directory that lies in no unit, and so only holds units. A *part* is a file or a whole
 * directory of a unit that one rename can publish. Most units are a single part, named as the unit is.
 *
 * Every rename here refuses to replace anything. A unit of one part therefore appears whole or not at all,
 * whatever kills the restore or runs beside it, and needs no marker. Publishing goes like this:
 *
 *  1. The parts of the units that have several are set aside in the stage directory.
 *  2. All that is left is moved in, descending only into the containers that exist already.
 *  3. The units that were set aside are listed in a journal (journal.h), and moved in one after another. If
 *     the place of a part is taken, the parts before it are moved out again.
 *
 * A cache that is one unit has only the third step. Its parts are the outermost names that are absent: the
 * targets, or names in a target that holds only directories and excluded files. Two caches need share no name
 * there, so such a target gets a marker as well.
 */
#include "cachepipe/fs/write/add.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/io.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/fs/path/directory.h"
#include "cachepipe/fs/path/path.h"
#include "cachepipe/fs/write/stage_dir.h"
#include "cachepipe/fs/write/write.h"
#include "fs/share/latch.h"
#include "fs/share/turn.h"
#include "fs/write/descend.h"
#include "fs/write/journal.h"

/* The values of a destination's `present`, whose keys are the labels of units and the names of containers. */
enum presence {
	ABSENT,
	CONTAINER,
	TAKEN,
};

/* A part that has been set aside. */
struct part {
	char *label, *path;
	const struct stage_dir *stage_dir;
	char name[32]; /* In the stage directory. */
	bool is_target;
};

struct adding {
	struct destination *destination;
	const struct target *target; /* The one that is being walked. */
	pthread_mutex_t lock;        /* Guards `parts` and the destination's `present` during a walk. */
	struct {
		struct part *items;
		size_t count, capacity;
	} parts;
};

static bool is_left_by_restore(const char *leaf)
{
	return strcmp(leaf, MARKER_NAME) == 0 || text_starts_with(leaf, STAGE_DIR_PREFIX);
}

static bool is_directory_at(struct location location)
{
	struct stat status;

	return fstatat(location.at, location.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISDIR(status.st_mode);
}

/* The archive's name for `leaf` in a directory of the target, as a new string. */
static char *name_in_target(const struct target *target, const char *directory, const char *leaf)
{
	AUTO_FREE char *above = name_join(target->name, directory);

	return name_join(above, leaf);
}

static void note_kept(struct destination *destination)
{
	destination->kept_existing = true;
	destination->differs = true;
}

static bool is_absent(const char *path)
{
	struct stat status;

	return lstat(path, &status) != 0 && errno == ENOENT;
}

struct file_search {
	const char *name, *path;
	const struct pattern_rules *excludes;
	const struct strings *own;
};

/* Fails, which ends the search, at the first file that counts and at a directory that cannot be listed. */
static bool pass_if_fileless(void *context, const char *directory, struct strings *below, struct error *error)
{
	const struct file_search *search = context;
	CLEANUP(listing_free) struct listing listing = { 0 };
	AUTO_FREE char *path = name_join(search->path, directory);
	AUTO_FREE char *above = name_join(search->name, directory);
	int fd = directory_open(AT_FDCWD, path);
	bool is_fileless = fd >= 0 && listing_read(&listing, fd);

	for (size_t i = 0; is_fileless && i < listing.count; i++) {
		const struct listing_item *item = &listing.items[i];
		AUTO_FREE char *name = name_join(above, item->name);

		if (is_left_by_restore(item->name) || directory_is_lost_and_found(fd, item->name) ||
		    path_is_among(search->own, path, item->name) ||
		    pattern_rules_judge(search->excludes, name, item->is_directory) == PATTERN_IGNORED)
			continue;
		if (item->is_directory)
			strings_add(below, item->name);
		else
			is_fileless = false;
	}
	io_close(fd);
	return is_fileless || fail(error, ERROR_FAILED, "%s is not empty", path);
}

bool add_finds_files(const char *name, const char *path, const struct pattern_rules *excludes,
		     const struct strings *own)
{
	struct file_search search = { name, path, excludes, own };
	struct stat status;
	struct error ignored;

	if (lstat(path, &status) != 0)
		return errno != ENOENT;
	if (pattern_rules_cover(excludes, name, strlen(name), S_ISDIR(status.st_mode)))
		return false;
	return !S_ISDIR(status.st_mode) || !descend(1, NULL, pass_if_fileless, &search, &ignored);
}

static bool are_all_vacant(const struct destination *destination)
{
	for (size_t i = 0; i < destination->targets.count; i++) {
		const struct target *target = &destination->targets.items[i];

		if (add_finds_files(target->name, target->path, destination->excludes, destination->own))
			return false;
	}
	return true;
}

/* Records a name that exists, and says whether it is a container. */
static bool record(struct adding *adding, const char *name, bool is_directory, bool *is_container,
		   struct error *error)
{
	struct unit unit;

	unit_of(adding->destination->units, name, &unit);
	*is_container = is_directory && !unit.is_matched;
	pthread_mutex_lock(&adding->lock);

	uint64_t *presence = table_at_name(&adding->destination->present, unit.label, unit.label_length);

	if (presence)
		*presence = *is_container ? CONTAINER : TAKEN;
	pthread_mutex_unlock(&adding->lock);
	return presence || fail_memory(error);
}

static bool survey_item(struct adding *adding, int at, const char *directory, const struct listing_item *item,
			struct strings *below, struct error *error)
{
	AUTO_FREE char *name = name_in_target(adding->target, directory, item->name);
	bool is_container = false;

	if (item->is_directory && text_starts_with(item->name, STAGE_DIR_PREFIX))
		stage_dir_sweep(at, item->name);
	if (is_left_by_restore(item->name) || directory_is_lost_and_found(at, item->name))
		return true;
	adding->destination->differs = true;

	/* No archive holds a longer name. */
	if (strlen(name) <= NAME_LIMIT && !record(adding, name, item->is_directory, &is_container, error))
		return false;
	if (is_container)
		strings_add(below, item->name);
	return true;
}

static bool survey_container(void *context, const char *directory, struct strings *below, struct error *error)
{
	struct adding *adding = context;
	CLEANUP(listing_free) struct listing listing = { 0 };
	AUTO_FREE char *path = name_join(adding->target->path, directory);
	int fd = directory_open(AT_FDCWD, path);

	/* A directory that is gone or shut counts as empty, and publishing finds out what is in it. */
	bool ok = (fd >= 0 && listing_read(&listing, fd)) || errno == ENOENT || errno == ENOTDIR ||
		  errno == EACCES || fail_errno(error, "cannot read %s", path);

	for (size_t i = 0; ok && i < listing.count; i++)
		ok = survey_item(adding, fd, directory, &listing.items[i], below, error);
	io_close(fd);
	return ok;
}

bool add_survey(struct destination *destination, struct error *error)
{
	struct adding adding = { .destination = destination, .lock = PTHREAD_MUTEX_INITIALIZER };
	bool is_container;

	table_free(&destination->present);
	if (destination->units->is_one_unit)
		return are_all_vacant(destination) || record(&adding, ".", false, &is_container, error);
	for (size_t i = 0; i < destination->targets.count; i++) {
		struct stat status;

		adding.target = &destination->targets.items[i];
		if (lstat(adding.target->path, &status) != 0)
			continue;
		if (!record(&adding, adding.target->name, S_ISDIR(status.st_mode), &is_container, error))
			return false;
		if (is_container &&
		    !descend(destination->workers, destination->cancel, survey_container, &adding, error))
			return false;
	}
	return true;
}

/* Whether `name`, which is a part of `unit` or lies in one, has fellow parts elsewhere. */
static bool is_one_of_several(const char *name, const struct unit *unit)
{
	return unit->label_length != unit->top_length || memcmp(name, unit->label, unit->top_length) != 0;
}

/*
 * A name below a file or a symlink of the job's has no place either. One of several parts is staged even so,
 * for publishing to find that the unit cannot be completed.
 */
static enum presence presence_of(const struct destination *destination, const char *name,
				 const struct unit *unit)
{
	const struct table *present = &destination->present;
	uint64_t found = table_find_name(present, unit->label, unit->label_length);

	if (found != ABSENT || is_one_of_several(name, unit))
		return (enum presence)found;
	for (const char *end = name + unit->top_length;
	     found == ABSENT && (end = memrchr(name, '/', (size_t)(end - name)));)
		found = table_find_name(present, name, (size_t)(end - name));
	return found == TAKEN ? TAKEN : ABSENT;
}

bool add_is_present(struct destination *destination, const struct entry *entry)
{
	struct unit unit;

	if (destination->present.count == 0)
		return false;
	unit_of(destination->units, entry->name, &unit);

	enum presence presence = presence_of(destination, entry->name, &unit);

	if (presence == TAKEN || (presence == CONTAINER && entry->kind != ENTRY_DIRECTORY))
		note_kept(destination);
	return presence != ABSENT;
}

bool add_is_range_present(struct destination *destination, const char *first, const char *last)
{
	struct unit unit;

	if (destination->present.count == 0 || !name_is_valid(first))
		return false;
	unit_of(destination->units, first, &unit);

	size_t top = unit.top_length;
	bool is_in_one_part = strncmp(first, last, top) == 0 && (last[top] == '\0' || last[top] == '/');

	if (!is_in_one_part && !destination->units->is_one_unit)
		return false;
	if (presence_of(destination, first, &unit) != TAKEN)
		return false;
	note_kept(destination);
	return true;
}

/* Moves a staged part, known as `relative` within the target, out of the staged tree. */
static bool set_aside(struct adding *adding, struct location staged, const char *relative, const char *label,
		      struct error *error)
{
	const struct target *target = adding->target;
	struct part part = { .label = text_copy(label),
			     .path = name_join(target->path, relative),
			     .stage_dir = target->stage_dir,
			     .is_target = strcmp(relative, ".") == 0 };

	pthread_mutex_lock(&adding->lock);
	snprintf(part.name, sizeof(part.name), "part-%zu", adding->parts.count);
	*array_add(&adding->parts) = part;
	pthread_mutex_unlock(&adding->lock);
	return move_if_absent(staged, (struct location){ target->stage_dir->fd, part.name }) == MOVE_DONE ||
	       stage_dir_fail(target->stage_dir, target->name, error);
}

/* Deals with one item of the staged directory `at`, which is known as `directory` within the target. */
typedef bool visit_item(struct adding *adding, int at, const char *directory, const struct listing_item *item,
			struct strings *below, void *context, struct error *error);

/* Visits the items of a staged directory, which keeps its mode and time though they may be moved out. */
static bool visit_staged(struct adding *adding, const char *directory, visit_item *visit,
			 struct strings *below, void *context, struct error *error)
{
	const struct stage_dir *stage_dir = adding->target->stage_dir;
	CLEANUP(listing_free) struct listing listing = { 0 };
	AUTO_FREE char *name = name_join(adding->target->name, directory);
	int fd = directory_open(stage_dir->tree, name);

	if (fd < 0)
		return stage_dir_fail(stage_dir, name, error);

	struct quiet_change change = latch_begin_quietly(fd, true);
	bool ok = listing_read(&listing, fd) || stage_dir_fail(stage_dir, name, error);

	for (size_t i = 0; ok && i < listing.count; i++)
		if (!is_left_by_restore(listing.items[i].name))
			ok = cancel_check(adding->destination->cancel, error) &&
			     visit(adding, fd, directory, &listing.items[i], below, context, error);
	latch_end_quietly(&change);
	io_close(fd);
	return ok;
}

static bool has_directory(const struct target *target, const char *name)
{
	AUTO_FREE char *path = name_join(target->path, name_within(name, target->name));

	return is_directory_at((struct location){ AT_FDCWD, path });
}

static bool set_aside_item(struct adding *adding, int at, const char *directory,
			   const struct listing_item *item, struct strings *below, void *context,
			   struct error *error)
{
	AUTO_FREE char *name = name_in_target(adding->target, directory, item->name);
	struct unit unit;

	(void)context;
	if (adding->destination->units->is_one_unit && item->is_directory &&
	    has_directory(adding->target, name)) {
		strings_add(below, item->name);
		return true;
	}
	unit_of(adding->destination->units, name, &unit);
	if (is_one_of_several(name, &unit))
		return set_aside(adding, (struct location){ at, item->name },
				 name_within(name, adding->target->name), unit.label, error);
	if (item->is_directory && !unit.is_matched)
		strings_add(below, item->name);
	return true;
}

static bool set_aside_in(void *context, const char *directory, struct strings *below, struct error *error)
{
	return visit_staged(context, directory, set_aside_item, below, NULL, error);
}

static bool set_aside_parts(struct adding *adding, struct target *target, struct error *error)
{
	const struct destination *destination = adding->destination;
	const struct unit_rules *rules = destination->units;
	struct location staged = destination_staged(target);
	bool is_directory = is_directory_at(staged), ok = true;
	struct unit unit;

	adding->target = target;
	unit_of(rules, target->name, &unit);

	bool fills_directory = rules->is_one_unit && is_directory && has_directory(target, target->name);

	if (!fills_directory && (rules->is_one_unit || is_one_of_several(target->name, &unit))) {
		ok = set_aside(adding, staged, ".", unit.label, error);
		target->is_staged = false;
	} else if (fills_directory || (is_directory && !unit.is_matched && unit_rules_have_ids(rules))) {
		ok = descend(destination->workers, destination->cancel, set_aside_in, adding, error);
	}
	io_close(staged.at);
	return ok;
}

/* Where something stands in the place of `name`: whether both are containers, so that it can be added to. */
static bool can_descend(struct destination *destination, const char *name, struct location from,
			struct location to)
{
	struct unit unit;

	unit_of(destination->units, name, &unit);
	if (!unit.is_matched && is_directory_at(from) && is_directory_at(to))
		return true;
	note_kept(destination);
	return false;
}

/* `context` points to the descriptor of the container. */
static bool move_item_in(struct adding *adding, int at, const char *directory,
			 const struct listing_item *item, struct strings *below, void *context,
			 struct error *error)
{
	const struct target *target = adding->target;
	const struct location staged = { at, item->name }, place = { *(const int *)context, item->name };
	AUTO_FREE char *name = name_in_target(target, directory, item->name);
	enum move_result result = move_if_absent(staged, place);

	if (result == MOVE_FAILED)
		return fail_errno(error, "cannot add %s/%s", target->path, name_within(name, target->name));
	if (result == MOVE_BLOCKED && can_descend(adding->destination, name, staged, place))
		strings_add(below, item->name);
	return true;
}

static bool add_to_container(void *context, const char *directory, struct strings *below, struct error *error)
{
	struct adding *adding = context;
	AUTO_FREE char *path = name_join(adding->target->path, directory);
	int fd = directory_open(AT_FDCWD, path);

	if (fd < 0)
		return fail_errno(error, "cannot add to %s", path);

	struct quiet_change change = latch_begin_quietly(fd, true);
	bool ok = visit_staged(adding, directory, move_item_in, below, &fd, error);

	latch_end_quietly(&change);
	io_close(fd);
	return ok;
}

/* Opens the directory that holds `path`. Above a target, what is missing is made. */
static struct location open_place(const char *path, bool is_target)
{
	struct location place = { .leaf = name_leaf(path) };

	place.at =
		is_target ? directory_make_parent(path) : directory_open_parent(AT_FDCWD, path, &place.leaf);
	return place;
}

static bool add_target(struct adding *adding, const struct target *target, struct error *error)
{
	struct destination *destination = adding->destination;
	struct location staged = destination_staged(target), place = open_place(target->path, true);
	enum move_result result = place.at < 0 && errno == ENOTDIR ? MOVE_BLOCKED : MOVE_FAILED;

	if (staged.at >= 0 && place.at >= 0)
		result = is_absent(target->path) ? move_if_absent(staged, place) : MOVE_BLOCKED;

	bool ok = result != MOVE_FAILED || fail_errno(error, "cannot restore %s", target->path);

	adding->target = target;
	if (result == MOVE_BLOCKED && can_descend(destination, target->name, staged, place))
		ok = descend(destination->workers, destination->cancel, add_to_container, adding, error);
	io_close(staged.at);
	io_close(place.at);
	return ok;
}

/* Moves a part between its stage directory and its place. */
static enum move_result move_part(const struct part *part, bool back)
{
	const struct location aside = { part->stage_dir->fd, part->name };
	const struct location place = open_place(part->path, part->is_target);

	if (place.at < 0)
		return errno == ENOTDIR || errno == ENOENT ? MOVE_BLOCKED : MOVE_FAILED;

	struct quiet_change change = latch_begin_quietly(place.at, !part->is_target);
	enum move_result result = back ? move_away(place, aside) : move_if_absent(aside, place);

	latch_end_quietly(&change);
	io_close(place.at);
	return result;
}

static bool add_unit(struct destination *destination, const struct part *parts, size_t count,
		     struct error *error)
{
	enum move_result result = MOVE_DONE;
	size_t moved = 0;

	if (table_find_name(&destination->present, parts->label, strlen(parts->label)) != ABSENT)
		result = MOVE_BLOCKED;
	while (result == MOVE_DONE && moved < count)
		if ((result = move_part(&parts[moved], false)) == MOVE_DONE)
			moved++;
	if (result == MOVE_DONE)
		return true;
	if (result == MOVE_BLOCKED)
		note_kept(destination);
	else
		error_set_errno(error, "cannot add %s", parts[moved].path);
	while (moved-- > 0)
		if (move_part(&parts[moved], true) != MOVE_DONE)
			return fail(error, ERROR_PARTIAL,
				    "cannot take back %s, whose entry is incomplete (delete it): %s",
				    parts[moved].path, strerror(errno));
	return result == MOVE_BLOCKED;
}

/*
 * Within a unit the names go backwards, so that hidden ones come last. Those are where tools such as Cargo
 * record that the rest is complete.
 */
static int compare_parts(const void *a, const void *b)
{
	const struct part *left = a, *right = b;
	int order = strcmp(left->label, right->label);

	return order != 0 ? order : strcmp(right->path, left->path);
}

static bool starts_unit(const struct part *parts, size_t index)
{
	return index == 0 || strcmp(parts[index - 1].label, parts[index].label) != 0;
}

static bool write_journal(const struct adding *adding, struct error *error)
{
	const struct part *parts = adding->parts.items;
	const struct stage_dir *keeper = adding->destination->stage_dirs.items[0];
	struct buffer journal = { 0 };
	struct stat status;
	bool ok = true;

	for (size_t i = 0; ok && i < adding->parts.count; i++) {
		if (fstatat(parts[i].stage_dir->fd, parts[i].name, &status, AT_SYMLINK_NOFOLLOW) != 0)
			ok = stage_dir_fail(parts[i].stage_dir, parts[i].name, error);
		else if (!journal_add(&journal, starts_unit(parts, i), &status, parts[i].path))
			ok = fail_memory(error);
	}
	if (ok && !journal_write(&journal, keeper->fd))
		ok = fail_errno(error, "cannot write to %s", keeper->base);
	buffer_free(&journal);
	return ok;
}

static bool add_parts(struct adding *adding, struct error *error)
{
	struct destination *destination = adding->destination;
	struct part *parts = adding->parts.items;
	size_t count = adding->parts.count;

	if (count == 0)
		return true;
	qsort(parts, count, sizeof(*parts), compare_parts);

	/* No rename would show that the job has gained another part of a unit than those that are staged. */
	if (!add_survey(destination, error) || (count > 1 && !write_journal(adding, error)))
		return false;
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && !starts_unit(parts, end);)
			end++;
		if (!cancel_check(destination->cancel, error) ||
		    !add_unit(destination, &parts[first], end - first, error))
			return false;
	}
	return true;
}

static bool mark_directories(struct turn *turn, const struct destination *destination, struct error *error)
{
	for (size_t i = 0; i < destination->targets.count; i++) {
		const struct target *target = &destination->targets.items[i];

		if (target->is_staged && !turn_mark_tree(turn, target, error))
			return false;
	}
	return turn_check_above(turn, error);
}

/* After `set_aside_parts`, the only targets that are still staged are the directories that were filled. */
static bool unmark_directories(struct turn *turn, const struct destination *destination, struct error *error)
{
	bool ok = true;

	for (size_t i = 0; ok && i < destination->targets.count; i++) {
		const struct target *target = &destination->targets.items[i];

		if (!target->is_staged)
			continue;

		int fd = directory_open(AT_FDCWD, target->path);
		struct quiet_change change = latch_begin_quietly(fd, true);

		if (fd < 0 || !turn_end_tree(turn, target, fd))
			ok = fail(error, ERROR_PARTIAL, "cannot remove %s/" MARKER_NAME ": %s", target->path,
				  strerror(errno));
		latch_end_quietly(&change);
		io_close(fd);
	}
	return ok;
}

static bool add_only_unit(struct adding *adding, struct error *error)
{
	struct destination *destination = adding->destination;
	struct turn turn;
	bool ok = true;

	turn_init(&turn, destination);
	while (ok && !mark_directories(&turn, destination, error))
		ok = turn.blocker && turn_give_way(&turn, error);
	if (ok && !are_all_vacant(destination))
		note_kept(destination);
	if (ok && !destination->kept_existing)
		ok = add_parts(adding, error);
	if (ok && !destination->kept_existing)
		ok = unmark_directories(&turn, destination, error);
	else if ((ok || error->kind != ERROR_PARTIAL) && !turn_withdraw(&turn))
		ok = fail(error, ERROR_PARTIAL, "cannot remove " MARKER_NAME " again");
	turn_free(&turn);
	return ok;
}

static bool add_targets(struct adding *adding, struct error *error)
{
	const struct destination *destination = adding->destination;

	for (size_t i = 0; i < destination->targets.count; i++) {
		const struct target *target = &destination->targets.items[i];

		if (target->is_staged && !add_target(adding, target, error))
			return false;
	}
	return true;
}

static bool prepare_targets(struct adding *adding, struct error *error)
{
	struct destination *destination = adding->destination;

	for (size_t i = 0; i < destination->targets.count; i++) {
		struct target *target = &destination->targets.items[i];
		struct location staged = destination_staged(target);
		struct stat status;
		bool is_found = fstatat(staged.at, staged.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0;

		io_close(staged.at);
		if (!target->is_staged)
			continue;
		if (!is_found)
			return stage_dir_fail(target->stage_dir, target->name, error);
		if (S_ISDIR(status.st_mode) && !write_recount(destination, target, error))
			return false;

		/* The archive's symlink must not take the place of what the caller's own leads to. */
		if (S_ISLNK(status.st_mode) && target->through_symlink) {
			target->is_staged = false;
			note_kept(destination);
			continue;
		}

		/* One rename publishes every unit of a cache that has only this target. */
		bool is_all_new = destination->targets.count == 1 && !destination->units->is_one_unit &&
				  is_absent(target->path);

		if (!is_all_new && !set_aside_parts(adding, target, error))
			return false;
	}
	return true;
}

bool add_publish(struct destination *destination, struct error *error)
{
	struct adding adding = { .destination = destination, .lock = PTHREAD_MUTEX_INITIALIZER };

	/* Another tool's archive names its targets only as it is read, so nothing has been surveyed. */
	bool ok = (destination->present.count > 0 || add_survey(destination, error)) &&
		  prepare_targets(&adding, error);
	bool differs = destination->differs;

	if (ok && destination->units->is_one_unit)
		ok = add_only_unit(&adding, error);
	else if (ok)
		ok = add_targets(&adding, error) && add_parts(&adding, error);

	/* The last survey has met what this restore itself had added. */
	destination->differs = differs || destination->kept_existing;
	for (size_t i = 0; i < adding.parts.count; i++) {
		free(adding.parts.items[i].label);
		free(adding.parts.items[i].path);
	}
	free(adding.parts.items);
	return ok;
}
