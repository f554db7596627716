/*
 * A manifest says which frames a file needs. Here that is turned round, into the *uses* of each frame, so
 * that a worker who has a frame writes all that is in it and never needs it again.
 *
 * The entries without data go first, while the first frames are still on their way.
 */
#include "restore/incremental/delivery.h"

#include <stdlib.h>

#include "cachepipe/base/number.h"
#include "restore/incremental/courier.h"
#include "restore/incremental/supply.h"

/* The entries that a worker looks through at a time, for those without data. */
#define ENTRY_BATCH 1024

struct use {
	uint32_t item, run;
	uint64_t offset; /* In the file's data. */
};

struct delivery {
	const struct crew *crew;
	const struct roster *roster;
	size_t end; /* Of the crew's entries. */

	struct use *uses;  /* Frame by frame. */
	size_t *first_use; /* For each frame, and for the end. */
	struct parts frames;
	struct supply *supply;
	atomic_size_t next_entry;
};

/* Counts each use in `places`, by its frame; and with `uses`, puts it there at that count. */
static void go_through_uses(const struct delivery *delivery, size_t *places, struct use *uses)
{
	const struct roster *roster = delivery->roster;

	for (size_t i = (size_t)delivery->crew->entries.first; i < delivery->end; i++) {
		const struct item *item = &roster->items[i];
		struct use use = { .item = (uint32_t)i, .run = item->first_run };

		for (; item->fate == FATE_DELIVER && use.run < item->first_run + item->run_count; use.run++) {
			const struct run *run = &roster->runs.items[use.run];

			if (!roster->is_run_delivered[use.run]) {
				if (uses)
					uses[places[run->frame]] = use;
				places[run->frame]++;
			}
			use.offset += run->size;
		}
	}
}

/*
 * A counting sort. The counts go in two places after their frames', the sums make those the frames' starts
 * one place after, and the filling moves each on to the start of the next frame.
 */
static bool sort_uses(struct delivery *delivery, const struct pack_set *set, struct error *error)
{
	size_t *first = delivery->first_use = calloc(set->frames.count + 2, sizeof(*first));

	if (!first)
		return fail_memory(error);
	go_through_uses(delivery, first + 2, NULL);
	for (uint32_t frame = 0; frame < set->frames.count; frame++) {
		if (first[frame + 2] > 0 && !parts_add_frame(&delivery->frames, set, frame))
			return fail_memory(error);
		first[frame + 2] += first[frame + 1];
	}
	delivery->uses = calloc(first[set->frames.count + 1] + 1, sizeof(*delivery->uses));
	if (!delivery->uses)
		return fail_memory(error);
	go_through_uses(delivery, first + 1, delivery->uses);
	return true;
}

static bool deliver_bare_entries(struct delivery *delivery, struct courier *courier, struct ledger *ledger,
				 struct error *error)
{
	for (size_t first; (first = atomic_fetch_add(&delivery->next_entry, ENTRY_BATCH)) < delivery->end;) {
		if (!cancel_check(delivery->crew->cancel, error))
			return false;
		for (size_t i = first; i < least(first + ENTRY_BATCH, delivery->end); i++) {
			const struct item *item = &delivery->roster->items[i];
			bool is_bare = item->fate == FATE_DELIVER && item->run_count == 0;

			if (is_bare && !courier_take_entry(courier, item, error))
				return false;
		}
		courier_report(courier, ledger);
	}
	return true;
}

static bool deliver_uses(const struct delivery *delivery, struct courier *courier,
			 const struct shipment *shipment, const struct buffer *data, struct error *error)
{
	const struct roster *roster = delivery->roster;
	uint32_t frame = shipment->part->number;
	uint64_t size = 0;

	for (size_t i = delivery->first_use[frame]; i < delivery->first_use[frame + 1]; i++) {
		const struct use *use = &delivery->uses[i];
		const struct run *run = &roster->runs.items[use->run];

		if (!cancel_check(delivery->crew->cancel, error))
			return false;
		if (!courier_take_run(courier, &roster->items[use->item], use->offset,
				      data->data + run->offset, run->size, error))
			return false;
		size += run->size;
	}
	if (shipment->is_local)
		courier->worker.tally.reused_bytes += size;
	return true;
}

static bool deliver_frames(const struct delivery *delivery, struct courier *courier, struct ledger *ledger,
			   struct error *error)
{
	ZSTD_DCtx *decompressor = ZSTD_createDCtx();
	struct shipment shipment = { 0 };
	struct buffer data = { 0 };
	bool ok = decompressor || fail_memory(error);

	while (ok) {
		ok = supply_take(delivery->supply, &shipment, ledger, error);
		if (!ok || !shipment.part)
			break;
		ok = supply_unpack_frame(delivery->supply, &shipment, decompressor, &data, ledger, error) &&
		     deliver_uses(delivery, courier, &shipment, &data, error);
		courier_report(courier, ledger);
	}
	buffer_free(&data);
	buffer_free(&shipment.bytes);
	ZSTD_freeDCtx(decompressor);
	return ok;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct delivery *delivery = context;
	struct courier courier = { .sink = delivery->crew->sink, .roster = delivery->roster };
	bool ok = deliver_bare_entries(delivery, &courier, ledger, error) &&
		  deliver_frames(delivery, &courier, ledger, error);

	courier_close(&courier);
	return ok;
}

bool delivery_run(const struct crew *crew, struct error *error)
{
	struct delivery delivery = {
		.crew = crew,
		.roster = crew->context,
		.end = (size_t)(crew->entries.first + crew->entries.count),
		.next_entry = (size_t)crew->entries.first,
	};

	if (sort_uses(&delivery, &crew->sink->reading->manifest.set, error))
		delivery.supply = supply_open(crew, &delivery.frames, error);

	bool ok = delivery.supply && crew_run(crew, work, &delivery, error);

	supply_close(delivery.supply);
	free(delivery.frames.items);
	free(delivery.uses);
	free(delivery.first_use);
	return ok;
}
