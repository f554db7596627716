/*
 * How far the link is behind an upload's writer. An archive that fits in the upload's buffers never makes its
 * writer wait, so this is known long before the ledger shows it.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* A part that goes so many times slower than it would alone is sharing a full link. */
#define GAUGE_CROWDED 1.3

/* Starts zeroed. */
struct gauge {
	/* Counted by the connections. */
	_Atomic uint64_t sent;
	atomic_uint sending;                    /* Parts that are on their way. */
	_Atomic uint64_t lone_bytes, lone_time; /* Of parts while each was the only one. */
	_Atomic uint64_t shared_rate;           /* Bytes a second, of the latest that was one of several. */

	/* All below is the writer's. */
	uint64_t ready; /* The bytes so far that a connection has been free to send. */

	struct gauge_sample {
		int64_t time;
		uint64_t sent, ready;
	} last;

	/* Over the stretches in which the link always had something to send; older ones count for less. */
	uint64_t busy_bytes;
	int64_t busy_time;
};

/* The stretch of a part that its connection is timing. Starts zeroed. */
struct gauge_lap {
	int64_t time;
	uint64_t offset;
	unsigned sending;
};

/* From a connection, as it comes to `offset` in its part. */
void gauge_time_part(struct gauge *gauge, struct gauge_lap *lap, uint64_t offset, int64_t now);

/*
 * The time that the link will need for what is ready and not sent. It is 0 until its speed is known; and
 * while parts go as fast side by side as alone, as to a distant store, since more of them then cost no time.
 */
int64_t gauge_backlog(struct gauge *gauge, int64_t now);
