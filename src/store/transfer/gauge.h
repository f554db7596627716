/*
 * How far the link is behind an upload's writer. An archive that fits in the upload's buffers never makes its
 * writer wait, so this is known long before the ledger shows it.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Starts zeroed. */
struct gauge {
	_Atomic uint64_t sent; /* Counted by the connections. All below is the writer's. */
	uint64_t ready;        /* The bytes so far that a connection has been free to send. */

	struct gauge_sample {
		int64_t time;
		uint64_t sent, ready;
	} last;

	/* Over the stretches in which the link always had something to send; older ones count for less. */
	uint64_t busy_bytes;
	int64_t busy_time;
};

/* The time that the link will need for what is ready and not sent; 0 until its speed is known. */
int64_t gauge_backlog(struct gauge *gauge, int64_t now);
