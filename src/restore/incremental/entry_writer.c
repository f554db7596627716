#include "restore/incremental/courier.h"

#include <stdlib.h>

bool courier_take_entry(struct courier *courier, const struct item *item, struct error *error)
{
	/* A file that is one hole has a size, and no data. */
	const struct parcel parcel = {
		.kind = item->size > 0 ? PARCEL_FIRST_PIECE : PARCEL_WHOLE,
		.entry = roster_entry(courier->roster, item, &courier->spelling),
	};

	return courier->sink->type->take(courier->sink, &courier->worker, &parcel, error);
}

static bool take_whole(struct courier *courier, const struct item *file, struct parcel parcel,
		       struct error *error)
{
	struct stat written = { 0 };

	parcel.written = courier->roster->stamps ? &written : NULL;
	if (!courier->sink->type->take(courier->sink, &courier->worker, &parcel, error))
		return false;
	roster_stamp(courier->roster, file, stamp_of(&written));
	return true;
}

bool courier_take_run(struct courier *courier, const struct item *file, uint64_t offset, const uint8_t *bytes,
		      size_t size, struct error *error)
{
	struct parcel parcel = {
		.kind = PARCEL_WHOLE,
		.entry = roster_entry(courier->roster, file, &courier->spelling),
		.data = bytes,
	};

	if (size == file->size)
		return take_whole(courier, file, parcel, error);
	courier->places.count = 0;
	if (!roster_place_data(courier->roster, file, offset, size, &courier->places))
		return fail_memory(error);
	parcel.kind = offset == 0 ? PARCEL_FIRST_PIECE : PARCEL_NEXT_PIECE;
	parcel.extents = courier->places.items;
	parcel.extent_count = courier->places.count;
	return courier->sink->type->take(courier->sink, &courier->worker, &parcel, error);
}

void courier_report(struct courier *courier, struct ledger *ledger)
{
	reading_add_tally(courier->sink->reading, &courier->worker.tally);
	ledger_tap(ledger, courier->sink->type->stage);
}

void courier_close(struct courier *courier)
{
	sink_worker_close(&courier->worker);
	free(courier->places.items);
}
