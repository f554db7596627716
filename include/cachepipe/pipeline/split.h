/*
 * Runs two functions, the *arms*, at once over two parts of a list, and merges their results. The first arm
 * gets the leading items and the second gets the rest. This module knows nothing of what they do.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"
#include "cachepipe/measure/ledger.h"

#define SPLIT_ARMS 2

struct split_range {
	uint64_t first;
	uint64_t count;
};

/* Callers only read a plan. `split_run` refuses one that `split_plan` would not have made. */
struct split_plan {
	uint64_t count;
	double share;
	uint64_t granularity;
	struct split_range ranges[SPLIT_ARMS];
};

/*
 * Gives the first arm round(`share` * `count`) items, snapped to the nearest multiple of `granularity` that
 * fits; halves round up. A share outside 0 to 1, or a granularity of 0, is ERROR_USAGE.
 */
bool split_plan(struct split_plan *plan, uint64_t count, double share, uint64_t granularity,
		struct error *error);

/* A run of consecutive items, such as a frame. The later pieces of a large file have bytes and no entries. */
struct split_chunk {
	uint64_t entries;
	uint64_t bytes;
};

/*
 * Returns the share with which the arms are predicted to finish together, if the first has `capacity` (0 to
 * 1) of the workers. Creating an entry is taken to cost as much as writing SPLIT_ENTRY_COST bytes.
 */
#define SPLIT_ENTRY_COST 16384
double split_balance(const struct split_chunk *chunks, size_t count, double capacity);

/* What an arm is given. */
struct split_part {
	unsigned arm; /* 0 or 1. */
	struct split_range range;
	const void *items;     /* The range's first item in the caller's own list; NULL with a bare range. */
	void *shared;          /* Both arms get the same pointer. */
	void *context;         /* Each arm leaves its result in its own. */
	struct cancel *cancel; /* Raised when either arm fails, and with the caller's. */
	struct ledger *ledger; /* It starts as a copy of the caller's. */
};

struct split_arm {
	bool (*run)(const struct split_part *part, struct error *error);
	void *context;
	bool needs_items;
};

struct split {
	struct split_plan plan;
	const void *items; /* `plan.count` items of `item_size` bytes, or NULL for a bare range. */
	size_t item_size;
	void *shared;
	struct split_arm arms[SPLIT_ARMS];

	/* Called once if no arm failed, with the arms' contexts: NULL for one that had nothing to do. */
	bool (*merge)(void *shared, void *first, void *second, struct error *error);
};

struct split_timing {
	int64_t elapsed; /* The whole call. */
	int64_t marshal; /* Before the first arm began and after the last ended, the merge included. */

	/* Only the arms that ran are listed. */
	struct split_arm_timing {
		unsigned arm;
		struct split_range range;
		int64_t elapsed;
	} arms[SPLIT_ARMS];
	size_t arm_count;
};

/*
 * Starts each arm that has items, waits for them, and merges. Every refusal is ERROR_USAGE and comes before
 * either starts. The first arm to fail cancels the other and gives the error; `cancel` is never raised.
 * `ledger` becomes that of the arm that finished last. `timing` is filled in on failure too.
 */
bool split_run(const struct split *split, struct cancel *cancel, struct ledger *ledger,
	       struct split_timing *timing, struct error *error);

/* Refuses figures that no run could give. `split_run` has checked those that it returns. */
bool split_check_timing(const struct split_timing *timing, struct error *error);
