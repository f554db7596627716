#include "restore/foreign_queue.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/pipeline/channel.h"

#define CRATE_ITEMS 256

struct item {
	struct draft *draft;
	struct parcel parcel;
	struct extent extent;
};

struct crate {
	struct item items[CRATE_ITEMS];
	size_t count, used;
	uint8_t bytes[CRATE_SIZE]; /* Names and data. */
};

struct crates {
	struct cancel *cancel;
	struct ledger *ledger;
	struct channel *full, *empty;
	struct pool *pool;
	struct crate *open; /* Being filled, or NULL. */
	size_t count;
	size_t in_hand; /* The first so many of `hand` are empty, and in neither channel. */
	struct crate *all, **hand;
};

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct crates *crates = context;
	struct cursor cursor = { 0 };
	bool ok = true;

	for (struct crate *crate; ok && (crate = channel_take(crates->full, ledger));) {
		for (size_t i = 0; ok && i < crate->count; i++)
			ok = write_parcel(crate->items[i].draft, &cursor, &crate->items[i].parcel, error);
		directory_leave(&cursor);
		ledger_tap(ledger, STAGE_FILES);
		if (ok)
			channel_put(crates->empty, crate, ledger);
	}
	return ok;
}

static void free_crates(struct crates *crates)
{
	channel_free(crates->full);
	channel_free(crates->empty);
	free(crates->hand);
	free(crates->all);
	free(crates);
}

struct crates *crates_start(unsigned workers, struct cancel *cancel, struct ledger *ledger,
			    struct error *error)
{
	struct crates *crates = calloc(1, sizeof(*crates));
	size_t count = 2 * (size_t)workers + 4;

	if (!crates) {
		(void)fail_memory(error);
		return NULL;
	}
	*crates = (struct crates){ .cancel = cancel, .ledger = ledger, .count = count, .in_hand = count };
	crates->all = calloc(count, sizeof(struct crate));
	crates->hand = calloc(count, sizeof(struct crate *));
	if (!((crates->all && crates->hand) || fail_memory(error)) ||
	    !(crates->full = channel_new(count, cancel, error)) ||
	    !(crates->empty = channel_new(count, cancel, error))) {
		free_crates(crates);
		return NULL;
	}
	for (size_t i = 0; i < count; i++)
		crates->hand[i] = &crates->all[i];
	crates->pool = pool_start(workers, 1, work, crates, cancel, ledger);
	return crates;
}

static void ship(struct crates *crates)
{
	ledger_tap(crates->ledger, STAGE_CODEC);
	if (crates->open)
		channel_put(crates->full, crates->open, crates->ledger);
	crates->open = NULL;
}

static bool take_back(struct crates *crates, struct error *error)
{
	struct crate *crate = channel_take(crates->empty, crates->ledger);

	if (crate)
		crates->hand[crates->in_hand++] = crate;
	return crate || cancel_check(crates->cancel, error);
}

/* A new item, in a crate that has room for `size` bytes of data after it. */
static struct item *add_item(struct crates *crates, const struct item *model, size_t size,
			     struct error *error)
{
	size_t name_size = strlen(model->parcel.entry.name) + 1;
	struct crate *crate = crates->open;

	if (!crate || crate->count == CRATE_ITEMS || CRATE_SIZE - crate->used < name_size + size) {
		ship(crates);
		if (crates->in_hand == 0 && !take_back(crates, error))
			return NULL;
		crate = crates->open = crates->hand[--crates->in_hand];
		crate->count = crate->used = 0;
	}

	struct item *item = &crate->items[crate->count++];

	*item = *model;
	item->parcel.entry.name = memcpy(crate->bytes + crate->used, model->parcel.entry.name, name_size);
	crate->used += name_size;
	item->parcel.data = crate->bytes + crate->used;
	item->parcel.extents = &item->extent;
	item->parcel.extent_count = 1;
	return item;
}

/* Adds a run of data to `*item`; or to new pieces, after a hole or when the crate is full. */
static bool add_data(struct crates *crates, struct item **item, struct item *model, const uint8_t *data,
		     struct extent run, struct error *error)
{
	while (run.size > 0) {
		if (crates->open->used == CRATE_SIZE ||
		    run.offset != (*item)->extent.offset + (*item)->extent.size) {
			model->parcel.kind = PARCEL_NEXT_PIECE;
			model->extent.offset = run.offset;
			if (!(*item = add_item(crates, model, 1, error)))
				return false;
		}

		struct crate *crate = crates->open;
		size_t size =
			run.size < CRATE_SIZE - crate->used ? (size_t)run.size : CRATE_SIZE - crate->used;

		memcpy(crate->bytes + crate->used, data, size);
		crate->used += size;
		(*item)->extent.size += size;
		data += size;
		run = (struct extent){ run.offset + size, run.size - size };
	}
	return true;
}

bool crates_send(struct crates *crates, struct draft *draft, const struct entry *entry,
		 struct tar_reader *reader, struct error *error)
{
	struct item model = { .draft = draft, .parcel = { .kind = PARCEL_FIRST_PIECE, .entry = *entry } };
	struct item *item =
		add_item(crates, &model, entry->size < CRATE_SIZE / 2 ? (size_t)entry->size : 1, error);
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
		if (!add_data(crates, &item, &model, data, run, error))
			return false;
	}
	if (item->parcel.kind == PARCEL_FIRST_PIECE && item->extent.size == entry->size)
		item->parcel.kind = PARCEL_WHOLE;
	return true;
}

bool crates_drain(struct crates *crates, struct error *error)
{
	ship(crates);
	while (crates->in_hand < crates->count)
		if (!take_back(crates, error))
			return false;
	return true;
}

bool crates_finish(struct crates *crates, struct error *error)
{
	if (!cancel_raised(crates->cancel))
		ship(crates);
	channel_close(crates->full, crates->ledger);

	bool ok = pool_finish(crates->pool, crates->cancel, crates->ledger, error);

	free_crates(crates);
	return ok;
}
