#include "save/incremental/tree_record.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"

bool tree_record_open(struct tree_record *record, const struct saving *saving, struct inventory *inventory,
		      const struct manifest *baseline, struct error *error)
{
	struct error ignored;

	*record = (struct tree_record){
		.saving = saving,
		.inventory = inventory,
		.files = state_new(saving->job->agent, &saving->scope->places, &saving->saved_paths.asked),
		.baseline = baseline ? manifest_cursor_new(baseline, &ignored) : NULL,
		.entries = manifest_writer_new(),
	};
	return record->files || fail_memory(error);
}

void tree_record_close(struct tree_record *record)
{
	manifest_writer_free(record->entries);
	stats_free(&record->stats);
	state_free(record->files);
	manifest_cursor_free(record->baseline);
	table_free(&record->first_links);
	read_free_node(&record->file);
	free(record->runs.items);
	*record = (struct tree_record){ 0 };
}

static bool are_same_bytes(const void *a, const void *b, size_t size)
{
	return size == 0 || memcmp(a, b, size) == 0;
}

/*
 * In a cache with units, only what has become of the files is a change. Tools such as ccache and Go move the
 * mtimes of what they merely use, and make directories for files that are excluded.
 */
static bool compares_exactly(const struct cache *cache)
{
	return cache->units.count == 0 && !use_is_recorded(cache);
}

static bool have_same_status(const struct cache *cache, const struct entry *a, const struct entry *b)
{
	if (compares_exactly(cache) && !clock_equal(a->mtime, b->mtime))
		return false;
	return a->kind == b->kind && a->mode == b->mode && a->size == b->size &&
	       a->owner.user == b->owner.user && a->owner.group == b->owner.group;
}

/* Equal bytes are found in equal places, so the runs tell. */
static bool have_same_data(const struct manifest_entry *a, const struct manifest_entry *b)
{
	if (a->run_count != b->run_count ||
	    !are_same_bytes(a->runs, b->runs, a->run_count * sizeof(*a->runs)))
		return false;
	if (!a->map || !b->map)
		return a->map == b->map;
	return a->map->count == b->map->count &&
	       are_same_bytes(a->map->items, b->map->items, a->map->count * sizeof(*a->map->items));
}

static bool are_same(const struct cache *cache, const struct manifest_entry *a,
		     const struct manifest_entry *b)
{
	if (!a->entry.name || !b->entry.name)
		return a->entry.name == b->entry.name;
	if (strcmp(a->entry.name, b->entry.name) != 0 || !have_same_status(cache, &a->entry, &b->entry))
		return false;
	if (a->entry.kind == ENTRY_SYMLINK)
		return strcmp(a->entry.link, b->entry.link) == 0;
	return a->link_number == b->link_number && have_same_data(a, b);
}

static bool is_compared(const struct cache *cache, const struct entry *entry)
{
	return entry->kind != ENTRY_DIRECTORY || !entry->name || compares_exactly(cache);
}

/* Holds the next entry against the baseline's. An entry without a name is the end. */
static void compare(struct tree_record *record, const struct manifest_entry *next)
{
	const struct cache *cache = record->saving->job->cache;
	struct manifest_entry old;
	struct error ignored;
	bool has_old;

	if (!record->baseline || !is_compared(cache, &next->entry))
		return;
	do
		has_old = manifest_next(record->baseline, &old, &ignored);
	while (has_old && !is_compared(cache, &old.entry));
	if (has_old && are_same(cache, &old, next))
		return;
	manifest_cursor_free(record->baseline);
	record->baseline = NULL;
}

static bool link_up(struct tree_record *record, const struct node *node, struct manifest_entry *next,
		    struct error *error)
{
	if (!node->shared && node->entry.kind != ENTRY_HARDLINK)
		return true;

	uint64_t *first = table_at(&record->first_links, read_generation(node), node->inode);

	if (!first)
		return fail_memory(error);
	if (node->entry.kind != ENTRY_HARDLINK)
		*first = next->number + 1;
	else if (*first > 0)
		next->link_number = *first - 1;
	else
		return read_fail_changed(node, ERROR_CHANGED, error);
	return true;
}

static bool note_file(struct tree_record *record, const struct node *node, struct error *error)
{
	const struct runs *runs = &record->runs;
	const struct stamp stamp = hasher_stamp(node);
	uint64_t size = 0;

	for (const struct run *run = runs->items; run < runs->items + runs->count; run++) {
		size += run->size;
		if (run->frame < record->inventory->set.frames.count)
			inventory_mark(record->inventory, run);
		if (run->frame < record->inventory->parent_frames)
			record->reused_bytes += run->size;
	}

	/* Two pieces saw different seams, so the file was written to, and its time put back. */
	if (size != batcher_data_size(node))
		return read_fail_changed(node, ERROR_CHANGED, error);
	state_add(record->files, &stamp, runs->items, runs->count);
	return true;
}

static bool add_entry(struct tree_record *record, const struct node *node, struct error *error)
{
	struct manifest_entry next = { .entry = node->entry,
				       .number = record->stats.entries,
				       .map = node->map,
				       .runs = record->runs.items,
				       .run_count = record->runs.count };

	if (!link_up(record, node, &next, error))
		return false;
	if (node->entry.kind == ENTRY_FILE && !note_file(record, node, error))
		return false;
	compare(record, &next);
	record->runs.count = 0;
	return manifest_writer_add(record->entries, &next, error) &&
	       saving_count(record->saving, &record->stats, node, error);
}

static bool add_parts(struct tree_record *record, const struct chunks *parts, size_t first, size_t end,
		      struct error *error)
{
	for (size_t i = first; i < end; i++) {
		const struct chunk *part = &parts->items[i];

		if (!runs_add(&record->runs, (struct run){ part->frame, part->offset, part->size }))
			return fail_memory(error);
	}
	return true;
}

static bool add_entries(struct tree_record *record, const struct hashed_batch *hashed, struct error *error)
{
	size_t first = 0;

	for (size_t i = 0; i < hashed->batch->nodes.count; i++) {
		const struct node *node = &hashed->batch->nodes.items[i];

		if (node->gone)
			continue;
		if (!add_parts(record, &hashed->parts, first, hashed->part_ends[i], error) ||
		    !add_entry(record, node, error))
			return false;
		first = hashed->part_ends[i];
	}
	return true;
}

static bool add_piece(struct tree_record *record, struct hashed_batch *hashed, struct error *error)
{
	struct batch *batch = hashed->batch;
	const struct saving *saving = record->saving;
	uint64_t end = batch->piece.data_before;

	if (batch->kind == FRAME_FIRST_PIECE) {
		read_free_node(&record->file);
		record->file = batch->nodes.items[0];
		batch->nodes.items[0] = (struct node){ 0 };
	}

	/*
	 * The file is counted after its last piece, and one past the limit must not be uploaded until then.
	 */
	if (!budget_check_size(saving->job->agent, 0, record->stats.content_bytes + record->file.entry.size,
			       error))
		return false;
	if (!add_parts(record, &hashed->parts, 0, hashed->parts.count, error))
		return false;
	for (size_t i = 0; i < batch->piece.extents.count; i++)
		end += batch->piece.extents.items[i].size;
	return end < batch->piece.data_total || add_entry(record, &record->file, error);
}

bool tree_record_add(struct tree_record *record, struct hashed_batch *hashed, struct error *error)
{
	if (hashed->batch->kind == FRAME_END) {
		compare(record, &(struct manifest_entry){ 0 });
		return true;
	}
	return hashed->batch->kind == FRAME_ENTRIES ? add_entries(record, hashed, error)
						    : add_piece(record, hashed, error);
}
