#include "save/incremental/listing.h"

#include <stdlib.h>
#include <string.h>

#include "save/batch_reader.h"

bool listing_open(struct listing *listing, const struct saving *saving, struct inventory *inventory,
		  const struct manifest *baseline, struct error *error)
{
	struct error ignored;

	*listing = (struct listing){
		.saving = saving,
		.inventory = inventory,
		.files = state_new(saving->job, &saving->scope->places, &saving->saved_paths.asked),
		.baseline = baseline ? manifest_cursor_new(baseline, &ignored) : NULL,
		.entries = manifest_writer_new(error),
	};
	return (listing->files && listing->entries) || fail_memory(error);
}

void listing_close(struct listing *listing)
{
	manifest_writer_free(listing->entries);
	stats_free(&listing->stats);
	state_free(listing->files);
	manifest_cursor_free(listing->baseline);
	table_free(&listing->first_links);
	read_free_node(&listing->file);
	free(listing->runs.items);
	*listing = (struct listing){ 0 };
}

static bool are_same_bytes(const void *a, const void *b, size_t size)
{
	return size == 0 || memcmp(a, b, size) == 0;
}

static bool have_same_status(const struct entry *a, const struct entry *b)
{
	return a->kind == b->kind && a->mode == b->mode && a->size == b->size &&
	       a->mtime.tv_sec == b->mtime.tv_sec && a->mtime.tv_nsec == b->mtime.tv_nsec &&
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

static bool are_same(const struct manifest_entry *a, const struct manifest_entry *b)
{
	if (!a->entry.name || !b->entry.name)
		return a->entry.name == b->entry.name;
	if (strcmp(a->entry.name, b->entry.name) != 0 || !have_same_status(&a->entry, &b->entry))
		return false;
	if (a->entry.kind == ENTRY_SYMLINK)
		return strcmp(a->entry.link, b->entry.link) == 0;
	return a->link_number == b->link_number && have_same_data(a, b);
}

/* An entry without a name is the end. */
static void compare(struct listing *listing, const struct manifest_entry *next)
{
	struct manifest_entry old;
	struct error ignored;

	if (!listing->baseline || (manifest_next(listing->baseline, &old, &ignored) && are_same(&old, next)))
		return;
	manifest_cursor_free(listing->baseline);
	listing->baseline = NULL;
}

static bool link_up(struct listing *listing, const struct node *node, struct manifest_entry *next,
		    struct error *error)
{
	if (!node->shared && node->entry.kind != ENTRY_HARDLINK)
		return true;

	uint64_t *first = table_at(&listing->first_links, read_generation(node), node->inode);

	if (!first)
		return fail_memory(error);
	if (node->entry.kind != ENTRY_HARDLINK)
		*first = next->number + 1;
	else if (*first > 0)
		next->link_number = *first - 1;
	else
		return batch_fail_changed(node, ERROR_CHANGED, error);
	return true;
}

static bool note_file(struct listing *listing, const struct node *node, struct error *error)
{
	const struct runs *runs = &listing->runs;
	const struct stamp stamp = hasher_stamp(node);
	const struct saved_path *path = node->saved_path;
	uint64_t size = 0;

	for (const struct run *run = runs->items; run < runs->items + runs->count; run++) {
		size += run->size;
		if (run->frame < listing->inventory->set.frames.count)
			inventory_mark(listing->inventory, run);
		if (run->frame < listing->inventory->parent_frames)
			listing->reused_bytes += run->size;
	}

	/* Two pieces saw different seams, so the file was written to, and its time put back. */
	if (size != batcher_data_size(node))
		return batch_fail_changed(node, ERROR_CHANGED, error);
	state_judge_device(listing->files, node->device, path->path,
			   name_within(node->entry.name, path->name));
	state_add(listing->files, &stamp, runs->items, runs->count);
	return true;
}

static bool add_entry(struct listing *listing, const struct node *node, struct error *error)
{
	struct manifest_entry next = { .entry = node->entry,
				       .number = listing->stats.entries,
				       .map = node->map,
				       .runs = listing->runs.items,
				       .run_count = listing->runs.count };

	if (!link_up(listing, node, &next, error))
		return false;
	if (node->entry.kind == ENTRY_FILE && !note_file(listing, node, error))
		return false;
	compare(listing, &next);
	listing->runs.count = 0;
	return manifest_writer_add(listing->entries, &next, error) &&
	       saving_count(listing->saving, &listing->stats, node, error);
}

static bool add_parts(struct listing *listing, const struct chunks *parts, size_t first, size_t end,
		      struct error *error)
{
	for (size_t i = first; i < end; i++) {
		const struct chunk *part = &parts->items[i];

		if (!runs_add(&listing->runs, (struct run){ part->frame, part->offset, part->size }))
			return fail_memory(error);
	}
	return true;
}

static bool add_entries(struct listing *listing, const struct hashed_batch *hashed, struct error *error)
{
	size_t first = 0;

	for (size_t i = 0; i < hashed->batch.nodes.count; i++) {
		const struct node *node = &hashed->batch.nodes.items[i];

		if (node->gone)
			continue;
		if (!add_parts(listing, &hashed->parts, first, hashed->part_ends[i], error) ||
		    !add_entry(listing, node, error))
			return false;
		first = hashed->part_ends[i];
	}
	return true;
}

static bool add_piece(struct listing *listing, struct hashed_batch *hashed, struct error *error)
{
	struct batch *batch = &hashed->batch;
	const struct saving *saving = listing->saving;
	uint64_t end = batch->piece.data_before;

	if (batch->kind == FRAME_FIRST_PIECE) {
		read_free_node(&listing->file);
		listing->file = batch->nodes.items[0];
		batch->nodes.items[0] = (struct node){ 0 };
	}

	/* The file is counted after its last piece, and one past the limit must not be uploaded until then.
	 */
	if (!budget_check_size(saving->job, 0, listing->stats.content_bytes + listing->file.entry.size,
			       error))
		return false;
	if (!add_parts(listing, &hashed->parts, 0, hashed->parts.count, error))
		return false;
	for (size_t i = 0; i < batch->piece.extents.count; i++)
		end += batch->piece.extents.items[i].size;
	return end < batch->piece.data_total || add_entry(listing, &listing->file, error);
}

bool listing_add(struct listing *listing, struct hashed_batch *hashed, struct error *error)
{
	if (hashed->batch.kind == FRAME_END) {
		compare(listing, &(struct manifest_entry){ 0 });
		return true;
	}
	return hashed->batch.kind == FRAME_ENTRIES ? add_entries(listing, hashed, error)
						   : add_piece(listing, hashed, error);
}
