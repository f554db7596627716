#include "restore/incremental/entry_writer.h"

#include <stdlib.h>

bool entry_writer_take_entry(struct entry_writer *writer, const struct item *item, struct error *error)
{
	/* A file that is one hole has a size, and no data. */
	const struct parcel parcel = {
		.kind = item->size > 0 ? PARCEL_FIRST_PIECE : PARCEL_WHOLE,
		.entry = entry_table_entry(writer->entries, item, &writer->spelling),
	};

	return writer->sink->type->take(writer->sink, &writer->worker, &parcel, error);
}

static bool take_whole(struct entry_writer *writer, const struct item *file, struct parcel parcel,
		       struct error *error)
{
	struct stat written = { 0 };

	parcel.written = writer->entries->stamps ? &written : NULL;
	if (!writer->sink->type->take(writer->sink, &writer->worker, &parcel, error))
		return false;
	entry_table_stamp(writer->entries, file, stamp_of(&written));
	return true;
}

bool entry_writer_take_run(struct entry_writer *writer, const struct item *file, uint64_t offset,
			   const uint8_t *bytes, size_t size, struct error *error)
{
	struct parcel parcel = {
		.kind = PARCEL_WHOLE,
		.entry = entry_table_entry(writer->entries, file, &writer->spelling),
		.data = bytes,
	};

	if (size == file->size)
		return take_whole(writer, file, parcel, error);
	writer->places.count = 0;
	if (!entry_table_place_data(writer->entries, file, offset, size, &writer->places))
		return fail_memory(error);
	parcel.kind = offset == 0 ? PARCEL_FIRST_PIECE : PARCEL_NEXT_PIECE;
	parcel.extents = writer->places.items;
	parcel.extent_count = writer->places.count;
	return writer->sink->type->take(writer->sink, &writer->worker, &parcel, error);
}

void entry_writer_report(struct entry_writer *writer, struct ledger *ledger)
{
	reading_add_tally(writer->sink->reading, &writer->worker.tally);
	ledger_tap(ledger, writer->sink->type->stage);
}

void entry_writer_close(struct entry_writer *writer)
{
	sink_worker_close(&writer->worker);
	free(writer->places.items);
}
