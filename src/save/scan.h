/*
 * The ordered scan of a tree, on which every kind of save and comparison is built:
 *
 *	walk ─▶ batches ─▶ workers, in any order ─▶ slots ─▶ one consumer at a time, in the tree's order
 *
 * A worker takes the next batch, reserves the batch's slot, and fills it; it may read the files before or
 * after it reserves. The scan keeps the batch in the slot, and the caller keeps what it makes of the batch in
 * an array of its own with `window` items. No byte that holds one of the agent's secrets reaches the
 *consumer.
 */
#pragma once

#include "cachepipe/packer/batcher.h"
#include "save/saving.h"

struct scan;

struct scan_plan {
	struct batch_rules rules;
	size_t window;         /* The number of slots. */
	struct cancel *cancel; /* The scan's first error raises it. */
	bool is_quiet;         /* Another scan gives the warnings about the tree. */

	/* The workers list and examine up to this many names between `scan_open` and `scan_run`. */
	size_t names_ahead;
};

struct scan *scan_open(struct saving *saving, const struct scan_plan *plan);

/* NULL is fine. */
void scan_close(struct scan *scan);

struct scan_worker {
	struct ledger *ledger;
	struct batch *batch; /* From `scan_next` until `scan_fill`. The last is of the kind FRAME_END. */
	size_t slot;         /* That batch's. */

	/* The scan's own. */
	struct scan *scan;
	struct file_reader reader;
	struct batch own_batch;
	uint64_t number;
	const char *secret; /* The secret for which `scan_read_file` has refused a file. */
};

/* A worker's whole life: a loop over `scan_next`. */
typedef bool scan_work(void *context, struct scan_worker *worker, struct error *error);

/* What the calling thread does meanwhile. */
typedef bool scan_consume(void *context, struct error *error);

/* Runs the workers and the consumer, once for each scan. Fails with the first error of any of them. */
bool scan_run(struct scan *scan, scan_work *work, scan_consume *consume, void *context, struct error *error);

/*
 * For workers. The calls that have no `error` return false once the scan is over, or has failed. A worker
 * that then simply returns true loses nothing, since `scan_run` has the error.
 */
bool scan_next(struct scan_worker *worker);
bool scan_reserve(struct scan_worker *worker);
void scan_fill(struct scan_worker *worker);

/* Takes in one node, or the batch's piece of it. Unless it returns READ_DONE, it must keep nothing of it. */
typedef enum read_result scan_take_node(void *context, const struct node *node, struct error *error);

/*
 * Calls `take` for each node of the worker's batch. A whole file that has changed is examined and taken
 * again. The nodes are left as they were really read, or marked as gone.
 */
bool scan_read_batch(struct scan_worker *worker, scan_take_node *take, void *context, struct error *error);

/* How `take` reads a file: as `read_file` does, but READ_REFUSED if the bytes hold a secret. */
enum read_result scan_read_file(struct scan_worker *worker, const struct node *node,
				const struct extent *extents, size_t count, uint8_t *data,
				struct error *error);

/* Whether nothing more will be consumed because of a secret, so that only reading is worth doing. */
bool scan_is_abandoned(const struct scan *scan);

/* For the consumer: waits for the next batch, and gives its slot. NULL if the scan has failed. */
struct batch *scan_take(struct scan *scan, size_t *slot, struct ledger *ledger);

/* Workers may take turns at being the consumer. NULL if the next batch is not ready, or another has it. */
struct batch *scan_claim(struct scan *scan, size_t *slot, struct ledger *ledger);

/* The consumer is done with its batch; or, having claimed it, leaves the rest of it to the next claim. */
void scan_release(struct scan *scan, const struct ledger *ledger);
void scan_put_back(struct scan *scan);

/* Walks the saved paths once more, alone, for a size that their archive cannot pass. */
bool scan_bound_size(const struct saved_paths *saved_paths, uint64_t *bound, struct error *error);
