/* Where staging buffers spill to when memory will not do, and what that has cost. A whole job shares one. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct spill {
	const char *directory;
	uint64_t limit; /* The most bytes in files at once; UINT64_MAX for the free space. */
	bool always;    /* Stage in a file even where memory would do. */

	/* These totals are exactly zero without a spill. The three times never overlap on one thread. */
	_Atomic uint64_t bytes;
	_Atomic int64_t write_time, read_time, process_time;

	_Atomic uint64_t held;
};
