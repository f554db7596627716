#include "save/batcher.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/job/job.h"

/* Two tar headers, pax records but for the names, and two paddings. */
#define ENTRY_OVERHEAD 2176

/* Making an entry costs more than its bytes, so this caps the entries in a frame: 2,048 in 8 MiB. */
#define LEAST_WEIGHT (4 * KIB)

/*
 * The first frames are up to this many halvings smaller, so that the next stage starts early; but not for
 * one who asks for large frames, and so for a small archive.
 */
#define RAMP 3

void cutter_clear_batch(struct batch *batch)
{
	for (size_t i = 0; i < batch->nodes.count; i++)
		read_free_node(&batch->nodes.items[i]);
	batch->kind = FRAME_ENTRIES;
	batch->nodes.count = 0;
	batch->piece.extents.count = 0;
}

void cutter_free_batch(struct batch *batch)
{
	cutter_clear_batch(batch);
	free(batch->nodes.items);
	free(batch->piece.extents.items);
	*batch = (struct batch){ 0 };
}

uint64_t cutter_data_size(const struct node *node)
{
	uint64_t size = node->map ? 0 : node->entry.size;

	for (size_t i = 0; node->map && i < node->map->count; i++)
		size += node->map->items[i].size;
	return size;
}

uint64_t cutter_weigh(const struct node *node)
{
	const struct entry *entry = &node->entry;
	uint64_t weight = ENTRY_OVERHEAD + strlen(entry->name) + (entry->link ? strlen(entry->link) : 0) +
			  cutter_data_size(node);

	return weight > LEAST_WEIGHT ? weight : LEAST_WEIGHT;
}

/* The first name of an inode keeps the data, and the others become links to it. */
static bool link_up(struct cutter *cutter, struct node *node)
{
	if (cutter->source != node->source) {
		table_free(&cutter->inodes);
		cutter->names.size = 0;
		cutter->source = node->source;
	}

	uint64_t *first = table_at(&cutter->inodes, node->device, node->inode);

	if (!first)
		return false;
	if (*first == 0) {
		*first = cutter->names.size + 1;
		return buffer_append(&cutter->names, node->entry.name, strlen(node->entry.name) + 1);
	}

	struct node link = { .entry = node->entry, .source = node->source, .examined = true };

	link.entry.kind = ENTRY_HARDLINK;
	link.entry.size = 0;
	link.entry.link = strdup((const char *)cutter->names.data + *first - 1);
	node->entry.name = NULL;
	read_free_node(node);
	*node = link;
	return link.entry.link;
}

static size_t most_weight(const struct cutter *cutter)
{
	bool ramping = cutter->batches < RAMP && cutter->frame_size <= JOB_DEFAULT_FRAME_SIZE;

	return ramping ? cutter->frame_size >> (RAMP - cutter->batches) : cutter->frame_size;
}

static bool add_node(struct batch *batch, struct node *node)
{
	if (!array_grow(&batch->nodes))
		return false;
	batch->nodes.items[batch->nodes.count++] = *node;
	*node = (struct node){ 0 };
	return true;
}

/*
 * The fewer chosen names the least size passes over, the sooner the cuts fall in step again after a
 * change.
 */
static enum cut offer_entry(struct cutter *cutter, struct node *node, size_t weight)
{
	size_t most = most_weight(cutter), least = most / 4, spacing = most / 8 * 3;

	if (cutter->weight > 0 && cutter->weight + weight > most)
		return CUT_BEFORE;

	bool chosen = name_hash(node->entry.name, strlen(node->entry.name), 0) % spacing < weight;

	if (!add_node(&cutter->batch, node))
		return CUT_FAILED;
	cutter->weight += weight;
	return chosen && cutter->weight >= least ? CUT_AFTER : CUT_TAKEN;
}

/* Only the first piece needs the whole map, for the tar header. */
static bool add_copy(struct batch *batch, const struct node *node, bool with_map)
{
	struct node copy = *node;
	bool ok = (copy.entry.name = strdup(node->entry.name));

	copy.map = NULL;
	if (ok && with_map && node->map)
		ok = (copy.map = calloc(1, sizeof(*copy.map)));
	for (size_t i = 0; ok && copy.map && i < node->map->count; i++)
		if ((ok = array_grow(copy.map)))
			copy.map->items[copy.map->count++] = node->map->items[i];
	ok = ok && add_node(batch, &copy);
	read_free_node(&copy);
	return ok;
}

static enum cut offer_piece(struct cutter *cutter, struct node *node)
{
	const struct extent whole = { .size = node->entry.size };
	struct frame_piece *piece = &cutter->batch.piece;
	uint64_t room = most_weight(cutter) - cutter->data_done % most_weight(cutter);

	cutter->batch.kind = cutter->data_done == 0 ? FRAME_FIRST_PIECE : FRAME_NEXT_PIECE;
	piece->file_size = node->entry.size;
	piece->data_total = cutter_data_size(node);
	piece->data_before = cutter->data_done;
	if (!add_copy(&cutter->batch, node, cutter->data_done == 0))
		return CUT_FAILED;
	while (room > 0 && cutter->data_done < piece->data_total) {
		const struct extent *run = node->map ? &node->map->items[cutter->extent] : &whole;
		uint64_t size = run->size - cutter->within < room ? run->size - cutter->within : room;

		if (!array_grow(&piece->extents))
			return CUT_FAILED;
		piece->extents.items[piece->extents.count++] =
			(struct extent){ run->offset + cutter->within, size };
		room -= size;
		cutter->data_done += size;
		cutter->within = (cutter->within + size) % run->size;
		cutter->extent += cutter->within == 0;
	}
	if (cutter->data_done < piece->data_total)
		return CUT_BEFORE;
	cutter->extent = 0;
	cutter->data_done = 0;
	read_free_node(node);
	return CUT_AFTER;
}

static enum cut offer(struct cutter *cutter, struct node *node)
{
	if (node->gone) {
		read_free_node(node);
		return CUT_TAKEN;
	}
	if (node->shared && !cutter->offered_before && !link_up(cutter, node))
		return CUT_FAILED;

	uint64_t weight = cutter_weigh(node);

	if (!node->map && weight <= cutter->frame_size)
		return offer_entry(cutter, node, (size_t)weight);
	return cutter->batch.nodes.count > 0 ? CUT_BEFORE : offer_piece(cutter, node);
}

enum cut cutter_offer(struct cutter *cutter, struct node *node, struct error *error)
{
	enum cut cut = offer(cutter, node);

	cutter->offered_before = cut == CUT_BEFORE;
	if (cut == CUT_FAILED)
		(void)fail_memory(error);
	return cut;
}

uint64_t cutter_take(struct cutter *cutter, struct batch *empty)
{
	struct batch full = cutter->batch;

	cutter->batch = *empty;
	*empty = full;
	cutter->weight = 0;
	return cutter->batches++;
}

void cutter_free(struct cutter *cutter)
{
	cutter_free_batch(&cutter->batch);
	table_free(&cutter->inodes);
	buffer_free(&cutter->names);
}
