#include "restore/sink/foreign_queue.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/pipeline/channel.h"

#define BUNDLE_ITEMS 256

struct item {
	struct stage_dir *stage_dir;
	struct payload payload;
	struct extent extent;
};

struct bundle {
	struct item items[BUNDLE_ITEMS];
	size_t count, used;
	uint8_t bytes[BUNDLE_SIZE]; /* Names and data. */
};

struct foreign_queue {
	struct cancel *cancel;
	struct ledger *ledger;
	struct channel *full, *empty;
	struct pool *pool;
	struct bundle *open; /* Being filled, or NULL. */
	size_t count;
	size_t in_hand; /* The first so many of `hand` are empty, and in neither channel. */
	struct bundle *all, **hand;
};

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct foreign_queue *queue = context;
	struct cursor cursor = { 0 };
	bool ok = true;

	for (struct bundle *bundle; ok && (bundle = channel_take(queue->full, ledger));) {
		for (size_t i = 0; ok && i < bundle->count; i++)
			ok = write_payload(bundle->items[i].stage_dir, &cursor, &bundle->items[i].payload,
					   error);
		directory_leave(&cursor);
		ledger_tap(ledger, STAGE_FILES);
		if (ok)
			channel_put(queue->empty, bundle, ledger);
	}
	return ok;
}

static void free_foreign_queue(struct foreign_queue *queue)
{
	channel_free(queue->full);
	channel_free(queue->empty);
	free(queue->hand);
	free(queue->all);
	free(queue);
}

struct foreign_queue *foreign_queue_start(unsigned workers, struct cancel *cancel, struct ledger *ledger)
{
	struct foreign_queue *queue = memory_new(1, sizeof(*queue));
	size_t count = 2 * (size_t)workers + 4;

	*queue = (struct foreign_queue){
		.cancel = cancel, .ledger = ledger, .count = count, .in_hand = count
	};
	queue->all = memory_new(count, sizeof(struct bundle));
	queue->hand = memory_new(count, sizeof(struct bundle *));
	queue->full = channel_new(count, cancel);
	queue->empty = channel_new(count, cancel);
	for (size_t i = 0; i < count; i++)
		queue->hand[i] = &queue->all[i];
	queue->pool = pool_start(workers, 1, work, queue, cancel, ledger);
	return queue;
}

static void ship(struct foreign_queue *queue)
{
	ledger_tap(queue->ledger, STAGE_CODEC);
	if (queue->open)
		channel_put(queue->full, queue->open, queue->ledger);
	queue->open = NULL;
}

static bool take_back(struct foreign_queue *queue, struct error *error)
{
	struct bundle *bundle = channel_take(queue->empty, queue->ledger);

	if (bundle)
		queue->hand[queue->in_hand++] = bundle;
	return bundle || cancel_check(queue->cancel, error);
}

/* A new item, in a bundle that has room for `size` bytes of data after it. */
static struct item *add_item(struct foreign_queue *queue, const struct item *model, size_t size,
			     struct error *error)
{
	size_t name_size = strlen(model->payload.entry.name) + 1;
	struct bundle *bundle = queue->open;

	if (!bundle || bundle->count == BUNDLE_ITEMS || BUNDLE_SIZE - bundle->used < name_size + size) {
		ship(queue);
		if (queue->in_hand == 0 && !take_back(queue, error))
			return NULL;
		bundle = queue->open = queue->hand[--queue->in_hand];
		bundle->count = bundle->used = 0;
	}

	struct item *item = &bundle->items[bundle->count++];

	*item = *model;
	item->payload.entry.name = memcpy(bundle->bytes + bundle->used, model->payload.entry.name, name_size);
	bundle->used += name_size;
	item->payload.data = bundle->bytes + bundle->used;
	item->payload.extents = &item->extent;
	item->payload.extent_count = 1;
	return item;
}

/* Adds a run of data to `*item`; or to new pieces, after a hole or when the bundle is full. */
static bool add_data(struct foreign_queue *queue, struct item **item, struct item *model, const uint8_t *data,
		     struct extent run, struct error *error)
{
	while (run.size > 0) {
		if (queue->open->used == BUNDLE_SIZE ||
		    run.offset != (*item)->extent.offset + (*item)->extent.size) {
			model->payload.kind = PAYLOAD_NEXT_PIECE;
			model->extent.offset = run.offset;
			if (!(*item = add_item(queue, model, 1, error)))
				return false;
		}

		struct bundle *bundle = queue->open;
		size_t size =
			run.size < BUNDLE_SIZE - bundle->used ? (size_t)run.size : BUNDLE_SIZE - bundle->used;

		memcpy(bundle->bytes + bundle->used, data, size);
		bundle->used += size;
		(*item)->extent.size += size;
		data += size;
		run = (struct extent){ run.offset + size, run.size - size };
	}
	return true;
}

bool foreign_queue_send(struct foreign_queue *queue, struct stage_dir *stage_dir, const struct entry *entry,
			struct tar_reader *reader, struct error *error)
{
	struct item model = { .stage_dir = stage_dir,
			      .payload = { .kind = PAYLOAD_FIRST_PIECE, .entry = *entry } };
	struct item *item =
		add_item(queue, &model, entry->size < BUNDLE_SIZE / 2 ? (size_t)entry->size : 1, error);
	struct extent run;
	const void *data;

	if (!item)
		return false;
	for (uint64_t end = 0;; end = run.offset + run.size) {
		if (!tar_reader_data(reader, &data, &run, error))
			return false;
		if (run.size == 0)
			break;
		if (run.offset < end || run.offset > entry->size || run.size > entry->size - run.offset)
			return fail_damaged(error, "the data of '%s' is out of order, or passes its size",
					    entry->name);
		if (!add_data(queue, &item, &model, data, run, error))
			return false;
	}
	if (item->payload.kind == PAYLOAD_FIRST_PIECE && item->extent.size == entry->size)
		item->payload.kind = PAYLOAD_WHOLE;
	return true;
}

bool foreign_queue_drain(struct foreign_queue *queue, struct error *error)
{
	ship(queue);
	while (queue->in_hand < queue->count)
		if (!take_back(queue, error))
			return false;
	return true;
}

bool foreign_queue_finish(struct foreign_queue *queue, struct error *error)
{
	if (!cancel_raised(queue->cancel))
		ship(queue);
	channel_close(queue->full, queue->ledger);

	bool ok = pool_finish(queue->pool, queue->cancel, queue->ledger, error);

	free_foreign_queue(queue);
	return ok;
}
