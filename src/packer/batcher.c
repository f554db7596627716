#include "cachepipe/packer/batcher.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/number.h"
#include "cachepipe/job/job.h"

/* Two tar headers, pax records but for the names, and two paddings. */
#define ENTRY_OVERHEAD 2176

/* Making an entry costs more than its bytes, so this caps the entries in a frame: 2,048 in 8 MiB. */
#define LEAST_WEIGHT (4 * KIB)

/*
 * The first frames are up to this many halvings smaller, so that the upload starts early. That is not done
 * for a user who asks for large frames, and so for a small archive.
 */
#define RAMP 3

void batcher_clear_batch(struct batch *batch)
{
	for (size_t i = 0; i < batch->nodes.count; i++)
		read_free_node(&batch->nodes.items[i]);
	batch->kind = FRAME_ENTRIES;
	batch->nodes.count = 0;
	batch->piece.extents.count = 0;
}

void batcher_free_batch(struct batch *batch)
{
	batcher_clear_batch(batch);
	free(batch->nodes.items);
	free(batch->piece.extents.items);
	*batch = (struct batch){ 0 };
}

uint64_t batcher_data_size(const struct node *node)
{
	uint64_t size = node->map ? 0 : node->entry.size;

	for (size_t i = 0; node->map && i < node->map->count; i++)
		size += node->map->items[i].size;
	return size;
}

uint64_t batcher_weigh(const struct node *node)
{
	const struct entry *entry = &node->entry;
	uint64_t weight = ENTRY_OVERHEAD + strlen(entry->name) + (entry->link ? strlen(entry->link) : 0) +
			  batcher_data_size(node);

	return weight > LEAST_WEIGHT ? weight : LEAST_WEIGHT;
}

/* The first name of an inode keeps the data, and the others become links to it. */
static bool link_up(struct batcher *batcher, struct node *node)
{
	if (batcher->saved_path != node->saved_path && !batcher->rules.links_span_paths) {
		table_free(&batcher->inodes);
		batcher->names.size = 0;
		batcher->saved_path = node->saved_path;
	}

	uint64_t *first = table_at(&batcher->inodes, read_generation(node), node->inode);

	if (!first)
		return false;
	if (*first == 0) {
		*first = batcher->names.size + 1;
		return buffer_append(&batcher->names, node->entry.name, strlen(node->entry.name) + 1);
	}

	struct node link = *node;

	link.map = NULL;
	link.shared = false;
	link.entry.kind = ENTRY_HARDLINK;
	link.entry.size = 0;
	link.entry.link = text_copy((const char *)batcher->names.data + *first - 1);
	node->entry.name = NULL;
	read_free_node(node);
	*node = link;
	return true;
}

static size_t choose_most_weight(const struct batcher *batcher)
{
	const struct batch_rules *rules = &batcher->rules;
	size_t larger = rules->larger_size ? *rules->larger_size : 0;
	bool ramping = batcher->batches < RAMP && rules->size <= AGENT_DEFAULT_FRAME_SIZE;

	if (larger > rules->size)
		return larger;
	return ramping ? rules->size >> (RAMP - batcher->batches) : rules->size;
}

static void add_node(struct batch *batch, struct node *node)
{
	*array_add(&batch->nodes) = *node;
	*node = (struct node){ 0 };
}

/*
 * A batch ends after a name that its hash chooses, unless it is still too light. The fewer chosen names are
 * passed over for that reason, the sooner the cuts fall in step again after a change.
 */
static enum cut offer_entry(struct batcher *batcher, struct node *node, size_t weight)
{
	size_t limit = batcher->batch.most_weight, least_weight = limit / 4, spacing = limit / 8 * 3;

	if (batcher->weight > 0 && batcher->weight + weight > limit)
		return CUT_BEFORE;

	bool is_filled_up = limit > batcher->rules.size;
	bool chosen =
		!is_filled_up && name_hash(node->entry.name, strlen(node->entry.name), 0) % spacing < weight;

	add_node(&batcher->batch, node);
	batcher->weight += weight;
	return chosen && batcher->weight >= least_weight ? CUT_AFTER : CUT_TAKEN;
}

/* Only the first piece needs the whole map, for the tar header. */
static void add_copy(struct batch *batch, const struct node *node, bool with_map)
{
	struct node copy = *node;

	copy.entry.name = text_copy(node->entry.name);
	copy.map = with_map && node->map ? memory_new(1, sizeof(*copy.map)) : NULL;
	for (size_t i = 0; copy.map && i < node->map->count; i++)
		*array_add(copy.map) = node->map->items[i];
	add_node(batch, &copy);
}

static enum cut offer_piece(struct batcher *batcher, struct node *node)
{
	const struct extent whole = { .size = node->entry.size };
	struct frame_piece *piece = &batcher->batch.piece;
	uint64_t room = batcher->batch.most_weight - batcher->data_done % batcher->batch.most_weight;

	batcher->batch.kind = batcher->data_done == 0 ? FRAME_FIRST_PIECE : FRAME_NEXT_PIECE;
	piece->file_size = node->entry.size;
	piece->data_total = batcher_data_size(node);
	piece->data_before = batcher->data_done;
	add_copy(&batcher->batch, node, batcher->data_done == 0);
	while (room > 0 && batcher->data_done < piece->data_total) {
		const struct extent *run = node->map ? &node->map->items[batcher->extent] : &whole;
		uint64_t size = run->size - batcher->within < room ? run->size - batcher->within : room;

		*array_add(&piece->extents) = (struct extent){ run->offset + batcher->within, size };
		room -= size;
		batcher->data_done += size;
		batcher->within = (batcher->within + size) % run->size;
		batcher->extent += batcher->within == 0;
	}
	if (batcher->data_done < piece->data_total)
		return CUT_BEFORE;
	batcher->extent = 0;
	batcher->data_done = 0;
	read_free_node(node);
	return CUT_AFTER;
}

static enum cut offer(struct batcher *batcher, struct node *node)
{
	if (node->gone) {
		read_free_node(node);
		return CUT_TAKEN;
	}
	if (node->shared && !batcher->offered_before && !link_up(batcher, node))
		return CUT_FAILED;

	uint64_t weight = batcher_weigh(node);
	bool fits_in_a_frame = weight <= most(batcher->rules.size, batcher->batch.most_weight);

	if (fits_in_a_frame && !node->map && batcher->data_done == 0)
		return offer_entry(batcher, node, (size_t)weight);
	return batcher->batch.nodes.count > 0 ? CUT_BEFORE : offer_piece(batcher, node);
}

enum cut batcher_offer(struct batcher *batcher, struct node *node, struct error *error)
{
	if (batcher->batch.nodes.count == 0)
		batcher->batch.most_weight = choose_most_weight(batcher);

	enum cut cut = offer(batcher, node);

	batcher->offered_before = cut == CUT_BEFORE;
	if (cut == CUT_FAILED)
		(void)fail_memory(error);
	return cut;
}

uint64_t batcher_take(struct batcher *batcher, struct batch *empty)
{
	struct batch full = batcher->batch;

	batcher->batch = *empty;
	*empty = full;
	batcher->weight = 0;
	return batcher->batches++;
}

void batcher_free(struct batcher *batcher)
{
	batcher_free_batch(&batcher->batch);
	table_free(&batcher->inodes);
	buffer_free(&batcher->names);
}
