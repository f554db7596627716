/* One stream of frames and the workers that share it: they take turns to read a frame, and unpack at once. */
#pragma once

#include "cachepipe/archive/reader.h"
#include "cachepipe/pipeline/split.h"
#include "restore/reading.h"

struct frame_reader_plan {
	struct unpack *unpack;
	unsigned workers;
	unsigned first_worker; /* Its number in traces. */
	struct store_budget transfer;
	struct split_range entries; /* For `frame_reader_run_indexed`. */
};

/* Every frame from the end of the header, which `reader` has read, and then the index and the footer. */
bool frame_reader_run_forward(const struct frame_reader_plan *plan, struct reader *reader,
			      struct error *error);

/* Only the frames that hold selected entries within the plan's, fetched by the index. */
bool frame_reader_run_indexed(const struct frame_reader_plan *plan, struct cancel *cancel,
			      struct ledger *ledger, struct error *error);

/* Whether a frame of the index holds anything that is selected. */
bool frame_reader_wants(const struct unpack *unpack, const struct index_record *record);
