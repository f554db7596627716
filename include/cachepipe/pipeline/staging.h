/*
 * The bytes between the workers and the network, in either direction: one thread appends them, another reads
 * them at any offset and releases them, and neither knows whether they are in memory or in a file.
 *
 * It holds at most its share. A writer who finds it full waits for a release, unless it was told to hold
 * everything; then it spills to an unlinked file, as it also does when memory is short or cannot be had.
 *
 * Both ends face the network, so calls charge their time to it, and a caller who really waited adopts the
 * ledger of the one who ended the wait. Waits end on cancellation, with its error.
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

/* NULL is fine. */
void staging_close(struct staging *staging);

/* From now on the writer never waits and nothing is released. False if something has been already. */
bool staging_hold_all(struct staging *staging);

bool staging_append(struct staging *staging, const void *data, size_t size, struct ledger *ledger,
		    struct error *error);

/* Nothing more will be appended. */
void staging_seal(struct staging *staging, struct ledger *ledger);

/* Waits for bytes at `offset`. May get fewer than `size`, but none only at the end of a sealed buffer. */
bool staging_read(struct staging *staging, uint64_t offset, void *data, size_t size, size_t *got,
		  struct ledger *ledger, struct error *error);

/*
 * The reader is done with the bytes that it last read from the spill file. The time since that read is
 * reported as spent on processing them. The next read ends that time too.
 */
void staging_processed(struct staging *staging);

/* The bytes before `offset` will not be read again. */
void staging_release(struct staging *staging, uint64_t offset, struct ledger *ledger);

/* For a thread that is both ends: sends `size` bytes through it, in place of what it held. */
bool staging_pass(struct staging *staging, const void *from, void *to, size_t size, struct ledger *ledger,
		  struct error *error);

/* Empties it for another use, keeping its memory or its file. Nobody may be waiting on it. */
void staging_reset(struct staging *staging);

/* All that was appended, released or not. */
uint64_t staging_size(struct staging *staging);

/* The bytes of memory that it has taken. */
size_t staging_memory(struct staging *staging);

/* The size that memory of `capacity` doubles to, to hold `needed` bytes; never more than `share`. */
size_t staging_grown(size_t capacity, size_t needed, size_t share);
