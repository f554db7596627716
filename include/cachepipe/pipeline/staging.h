/*
 * A staging buffer holds the bytes between the workers and the network, in either direction. One thread
 * appends them, another reads them at any offset and releases them, and neither knows whether they are in
 * memory or in a file.
 *
 * It holds at most its share of the memory budget. A writer that finds it full waits for a release. After
 * `staging_hold_all` it *spills* instead to an unlinked file, as it also does when memory is short or cannot
 * be had.
 *
 * Both ends face the network, so calls charge their time to it, and a thread that really waited adopts the
 * ledger of the thread that ended the wait. Waits end on cancellation, with its error.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"
#include "cachepipe/measure/ledger.h"
#include "cachepipe/pipeline/spill.h"

struct staging;

/* Memory starts at `initial` bytes with the first append, and doubles up to `share`. Neither may be zero. */
struct staging *staging_open(size_t initial, size_t share, struct spill *spill, struct cancel *cancel,
			     struct error *error);

/* NULL is ignored. */
void staging_close(struct staging *staging);

/* From now on the writer never waits and nothing is released. Returns false if bytes were released before. */
bool staging_hold_all(struct staging *staging);

bool staging_append(struct staging *staging, const void *data, size_t size, struct ledger *ledger,
		    struct error *error);

/* Tells the reader that nothing more will be appended. */
void staging_seal(struct staging *staging, struct ledger *ledger);

/*
 * Waits for bytes at `offset`. It may get fewer than `size`, but gets none only at the end of a sealed
 * buffer.
 */
bool staging_read(struct staging *staging, uint64_t offset, void *data, size_t size, size_t *got,
		  struct ledger *ledger, struct error *error);

/*
 * The reader is done with the bytes that it last read from the spill file. The time since that read is
 * reported as spent on processing them. The next read ends that time too.
 */
void staging_processed(struct staging *staging);

/* Frees the bytes before `offset`, which will not be read again. */
void staging_release(struct staging *staging, uint64_t offset, struct ledger *ledger);

/* Sends `size` bytes through the buffer, in place of what it held, for a thread that writes and reads. */
bool staging_pass(struct staging *staging, const void *from, void *to, size_t size, struct ledger *ledger,
		  struct error *error);

/* Empties the buffer for another use, and keeps its memory or its file. No thread may be waiting on it. */
void staging_reset(struct staging *staging);

/* Returns how many bytes were appended, whether or not they have been released. */
uint64_t staging_size(struct staging *staging);

/* Returns how many bytes of memory the buffer has taken. */
size_t staging_memory(struct staging *staging);

/* Returns the size that memory of `capacity` doubles to, to hold `needed` bytes. It is at most `share`. */
size_t staging_grown(size_t capacity, size_t needed, size_t share);
