/*
 * The frames of a plain archive in the local cache. Each is kept with its descriptor, under the checksum that
 * the index has for that.
 */
#pragma once

#include "restore/reading.h"

bool local_frames_have(const struct reading *reading, const struct index_record *record);

/*
 * Fills `bytes` with what the archive has at this record, held to its digests. False if they are not there.
 */
bool local_frames_read(const struct reading *reading, const struct index_record *record,
		       struct buffer *bytes);

/* For a frame that has passed its checks. */
void local_frames_write(const struct reading *reading, const struct frame *frame);
