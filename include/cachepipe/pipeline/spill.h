/* Where staging buffers go when memory will not do, and what that cost. One is shared by a whole job. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct spill {
	const char *directory;
	uint64_t limit; /* On the bytes held at once; UINT64_MAX for the free space. */
	bool always;    /* Stage in a file even where memory would do. */

	/* Totals, all exactly zero without a spill. The three times never overlap on one thread. */
	_Atomic uint64_t bytes;
	_Atomic int64_t write_time, read_time, process_time;

	_Atomic uint64_t held;
};
