/* Reads a manifest's entries out of its columns, and checks each. */
#include <stdlib.h>
#include <string.h>

#include "archive/incremental/columns.h"
#include "cachepipe/archive/incremental/manifest.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/number.h"

struct manifest_cursor {
	const struct manifest *manifest;
	struct column_reader columns[COLUMN_COUNT];
	bool malformed, out_of_memory;

	/* The entry that was given last. */
	char name[NAME_LIMIT + 1], link[NAME_LIMIT + 1];
	struct extents map;
	struct runs runs;

	/* What the next entry is coded against. */
	char previous_name[NAME_LIMIT + 1];
	uint64_t seconds, nanoseconds, link_number;
	struct run previous_run;
	uint32_t *frontiers; /* For each frame, how far into it the runs have reached. */

	/* What the entries so far add up to. */
	uint64_t entries, content_bytes, runs_and_extents;
	uint64_t of_kind[ENTRY_HARDLINK + 1];
	struct buffer linkable; /* A bit for each entry: whether it is a file or a symlink. */
};

static bool open_columns(struct manifest_cursor *cursor, struct error *error)
{
	const struct manifest *manifest = cursor->manifest;
	struct wire_in in = { .at = manifest->attachment.data + manifest->columns_offset,
			      .left = manifest->attachment.size - manifest->columns_offset };

	if (wire_get_count(&in, 8) < COLUMN_COUNT)
		in.malformed = true;
	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		size_t size = (size_t)wire_get_u64(&in);
		const uint8_t *packed = wire_get_span(&in, size);

		if (packed)
			column_open(&cursor->columns[i], packed, size);
	}
	return wire_check(&in, "the manifest", error);
}

struct manifest_cursor *manifest_cursor_new(const struct manifest *manifest, struct error *error)
{
	struct manifest_cursor *cursor = memory_new(1, sizeof(*cursor));

	cursor->manifest = manifest;
	cursor->frontiers = calloc(manifest->set.frames.count + 1, sizeof(*cursor->frontiers));
	if (cursor->frontiers ? open_columns(cursor, error) : fail_memory(error))
		return cursor;
	manifest_cursor_free(cursor);
	return NULL;
}

void manifest_cursor_free(struct manifest_cursor *cursor)
{
	if (!cursor)
		return;
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		column_close(&cursor->columns[i]);
	free(cursor->map.items);
	free(cursor->runs.items);
	free(cursor->frontiers);
	buffer_free(&cursor->linkable);
	free(cursor);
}

static uint64_t number(struct manifest_cursor *cursor, enum column column, uint64_t limit)
{
	uint64_t value = column_number(&cursor->columns[column], limit);

	cursor->malformed |= cursor->columns[column].malformed;
	return value;
}

static uint64_t difference(struct manifest_cursor *cursor, enum column column)
{
	return unzigzag(number(cursor, column, UINT64_MAX));
}

static void require(struct manifest_cursor *cursor, bool condition)
{
	cursor->malformed |= !condition;
}

static void read_name(struct manifest_cursor *cursor)
{
	size_t length = strlen(cursor->name);
	size_t shared = (size_t)number(cursor, COLUMN_NAME_SHARED, length);

	memcpy(cursor->previous_name, cursor->name, length + 1);
	column_string(&cursor->columns[COLUMN_NAME_REST], cursor->name + shared,
		      sizeof(cursor->name) - shared);
}

static void read_status(struct manifest_cursor *cursor, struct entry *entry)
{
	entry->mode = (unsigned)number(cursor, COLUMN_MODES, 0777);
	entry->owner.user = (uint32_t)number(cursor, COLUMN_OWNERS, UINT32_MAX);
	entry->owner.group = (uint32_t)number(cursor, COLUMN_OWNERS, UINT32_MAX);
	cursor->seconds += difference(cursor, COLUMN_SECONDS);
	cursor->nanoseconds += difference(cursor, COLUMN_NANOSECONDS);
	require(cursor, cursor->nanoseconds < SECOND);
	entry->mtime =
		(struct timespec){ .tv_sec = (time_t)cursor->seconds, .tv_nsec = (long)cursor->nanoseconds };
}

static bool is_linkable(const struct manifest_cursor *cursor, uint64_t entry)
{
	return entry < cursor->entries && (cursor->linkable.data[entry / 8] >> entry % 8 & 1);
}

/* Returns the size of the file's data. */
static uint64_t read_map(struct manifest_cursor *cursor, uint64_t file_size)
{
	uint64_t end = 0, data_size = 0;

	cursor->map.count = 0;
	for (uint64_t count = number(cursor, COLUMN_EXTENTS, FRAME_EXTENT_LIMIT); count > 0; count--) {
		struct extent extent = { .offset = end + number(cursor, COLUMN_EXTENTS, file_size - end) };

		extent.size = number(cursor, COLUMN_EXTENTS, file_size - extent.offset);
		require(cursor, extent.size > 0);
		if (array_grow(&cursor->map))
			cursor->map.items[cursor->map.count++] = extent;
		else
			cursor->out_of_memory = true;
		end = extent.offset + extent.size;
		data_size += extent.size;
	}
	return data_size;
}

/*
 * Reads a run of a file that has `left` bytes of data to go, into `previous_run`. False if it is malformed.
 */
static bool read_run(struct manifest_cursor *cursor, uint64_t left)
{
	const struct pack_set *set = &cursor->manifest->set;
	struct run *run = &cursor->previous_run;
	uint64_t frame = run->frame + difference(cursor, COLUMN_RUN_FRAMES);
	uint64_t code = number(cursor, COLUMN_RUN_OFFSETS, UINT32_MAX);
	uint64_t size = number(cursor, COLUMN_RUN_SIZES, left);

	if (cursor->malformed || frame >= set->frames.count || !set->frames.items[frame].is_used)
		return false;

	uint64_t offset = code == OFFSET_AT_FRONTIER      ? cursor->frontiers[frame]
			  : code == OFFSET_AFTER_PREVIOUS ? run->offset + run->size
							  : code - OFFSET_GIVEN;

	if (size == SIZE_THE_REST)
		size = left;
	if (offset + size > set->frames.items[frame].size)
		return false;
	*run = (struct run){ .frame = (uint32_t)frame, .offset = (uint32_t)offset, .size = (uint32_t)size };
	cursor->frontiers[frame] = (uint32_t)most(cursor->frontiers[frame], offset + size);
	return true;
}

static void read_file(struct manifest_cursor *cursor, bool has_holes, struct manifest_entry *next)
{
	uint64_t bytes_left = cursor->manifest->stats.content_bytes - cursor->content_bytes;
	struct runs *runs = &cursor->runs;

	next->entry.size = number(cursor, COLUMN_SIZES, least(bytes_left, INT64_MAX));
	next->map = has_holes ? &cursor->map : NULL;
	cursor->content_bytes += next->entry.size;
	runs->count = 0;

	uint64_t left = has_holes ? read_map(cursor, next->entry.size) : next->entry.size;
	uint64_t most_runs = least(MANIFEST_SPARE_PIECES + left / MANIFEST_BYTES_A_RUN, MANIFEST_RUN_LIMIT);

	if (has_holes)
		require(cursor, cursor->map.count <= MANIFEST_SPARE_PIECES + left / MANIFEST_BYTES_AN_EXTENT);
	for (; left > 0; left -= cursor->previous_run.size) {
		if (runs->count == most_runs || !read_run(cursor, left)) {
			cursor->malformed = true;
			return;
		}
		if (!array_grow(runs)) {
			cursor->out_of_memory = true;
			return;
		}
		runs->items[runs->count++] = cursor->previous_run;
	}
	cursor->runs_and_extents += runs->count + (has_holes ? cursor->map.count : 0);
	require(cursor, cursor->runs_and_extents <= cursor->entries + 1 + MANIFEST_RUN_LIMIT);
	next->runs = runs->items;
	next->run_count = runs->count;
}

static void read_entry(struct manifest_cursor *cursor, struct manifest_entry *next)
{
	uint64_t kind = number(cursor, COLUMN_KINDS, KIND_FILE_WITH_HOLES);
	struct entry *entry = &next->entry;

	entry->name = cursor->name;
	entry->kind = kind == KIND_FILE_WITH_HOLES ? ENTRY_FILE : (enum entry_kind)kind;
	read_name(cursor);
	read_status(cursor, entry);
	if (entry->kind == ENTRY_FILE) {
		read_file(cursor, kind == KIND_FILE_WITH_HOLES, next);
	} else if (entry->kind == ENTRY_SYMLINK) {
		column_string(&cursor->columns[COLUMN_SYMLINKS], cursor->link, sizeof(cursor->link));
		entry->link = cursor->link;
		require(cursor, cursor->link[0] != '\0');
	} else if (entry->kind == ENTRY_HARDLINK) {
		next->link_number = cursor->link_number += difference(cursor, COLUMN_HARDLINKS);
		require(cursor, is_linkable(cursor, next->link_number));
	}
}

static bool check_columns(const struct manifest_cursor *cursor, struct error *error)
{
	struct wire_in all = { .malformed = cursor->malformed, .out_of_memory = cursor->out_of_memory };

	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		all.malformed |= cursor->columns[i].malformed;
		all.out_of_memory |= cursor->columns[i].out_of_memory;
	}
	return wire_check(&all, "its list of entries", error);
}

static bool check_name(const struct manifest_cursor *cursor, const struct entry *entry, struct error *error)
{
	if (!name_is_valid(entry->name))
		return fail_damaged(error, "'%s' is no valid name for an entry", entry->name);
	if (cursor->entries > 0 && name_compare(cursor->previous_name, entry->name) >= 0)
		return fail_damaged(error, "'%s' is out of order", entry->name);

	const struct header_path *path = header_path_of(cursor->manifest->header, entry->name);

	if (!path)
		return fail_damaged(error, "'%s' lies outside its saved paths", entry->name);

	/* A saved path that is a file or a symlink may be a hard link to an entry of another. */
	bool is_top = strcmp(entry->name, path->name) == 0;
	bool may_be_top =
		entry->kind == ENTRY_HARDLINK ? path->kind != ENTRY_DIRECTORY : entry->kind == path->kind;

	if (is_top ? !may_be_top : path->kind != ENTRY_DIRECTORY)
		return fail_damaged(error, "'%s' is not of the kind that its header says", path->name);
	return true;
}

static bool count_entry(struct manifest_cursor *cursor, enum entry_kind kind, struct error *error)
{
	if (cursor->entries % 8 == 0 && !buffer_append(&cursor->linkable, "", 1))
		return fail_memory(error);
	if (kind == ENTRY_FILE || kind == ENTRY_SYMLINK)
		cursor->linkable.data[cursor->entries / 8] |= (uint8_t)(1U << cursor->entries % 8);
	cursor->entries++;
	cursor->of_kind[kind]++;
	return true;
}

static bool check_end(struct manifest_cursor *cursor, struct error *error)
{
	const struct stats *stats = &cursor->manifest->stats;
	const uint64_t *of_kind = cursor->of_kind;

	for (size_t i = 0; i < COLUMN_COUNT; i++)
		column_expect_end(&cursor->columns[i]);
	require(cursor, cursor->content_bytes == stats->content_bytes);
	require(cursor,
		of_kind[ENTRY_FILE] == stats->files && of_kind[ENTRY_DIRECTORY] == stats->directories);
	require(cursor,
		of_kind[ENTRY_SYMLINK] == stats->symlinks && of_kind[ENTRY_HARDLINK] == stats->hardlinks);
	return check_columns(cursor, error);
}

bool manifest_next(struct manifest_cursor *cursor, struct manifest_entry *next, struct error *error)
{
	*next = (struct manifest_entry){ .number = cursor->entries };
	if (cursor->entries == cursor->manifest->stats.entries)
		return check_end(cursor, error);
	read_entry(cursor, next);
	if (!check_columns(cursor, error) || !check_name(cursor, &next->entry, error))
		return false;
	return count_entry(cursor, next->entry.kind, error);
}
