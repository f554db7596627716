/* Ranges of the stored object as one stream of bytes, counted in the job's progress. */
#pragma once

#include "restore/reading.h"

/* Set the first two, and zero the rest. */
struct object_stream {
	struct reading *reading;
	struct ledger *ledger; /* Is charged for the waits. Each thread that takes a turn sets its own. */
	struct download_reader *reader;
};

bool object_stream_open(struct object_stream *stream, const struct download_range *ranges, size_t count,
			const struct store_budget *budget, struct cancel *cancel, struct error *error);
struct stream_in object_stream_bytes(struct object_stream *stream);
void object_stream_close(struct object_stream *stream);
