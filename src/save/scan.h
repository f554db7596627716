#pragma once

#include "save/batcher.h"

/*
 * Feeds batches to the workers of a save, who do the walk themselves whenever no batch is ready: one at a
 * time lists a handful of names, all examine handfuls at once, and the handfuls are cut into batches in
 * order.
 */

struct parallel_walk;

struct parallel_walk *parallel_walk_new(const struct saved_paths *saved_paths, struct batch_rules rules,
					unsigned workers, struct cancel *cancel, struct error *error);
void parallel_walk_free(struct parallel_walk *parallel_walk);

/*
 * Swaps the empty `batch` for the next one, and gives its number. After the last, every caller gets one of
 * kind FRAME_END, and all but the first of them the number PARALLEL_WALK_OVER. A failure cancels the job.
 */
#define PARALLEL_WALK_OVER UINT64_MAX
bool parallel_walk_next(struct parallel_walk *parallel_walk, struct file_reader *reader, struct batch *batch,
			uint64_t *number, struct error *error);

/*
 * Lists and examines names ahead of the batches, for a worker that cannot start on those yet: until `stop` is
 * set, the walk is over, or it has the `names_ahead` of its rules.
 */
bool parallel_walk_ahead(struct parallel_walk *parallel_walk, struct file_reader *reader,
			 const atomic_bool *stop, struct error *error);

/* Walks the saved paths once more, alone, for a size that their archive cannot pass. */
bool parallel_walk_bound(const struct saved_paths *saved_paths, uint64_t *bound, struct error *error);

/* Reading the nodes of a batch from a tree that may be changing. */

/* Takes in one node, or the batch's piece of it. After READ_CHANGED it must have kept nothing of it. */
typedef enum read_result batch_take_node(void *context, const struct node *node, struct error *error);

/*
 * Calls `take` for each node in turn. A whole file that has changed is examined and taken again. The nodes
 * are left as they were really read, or marked as gone.
 */
bool batch_read(struct file_reader *reader, struct batch *batch, batch_take_node *take, void *context,
		struct error *error);

/* With ERROR_CHANGED the save starts again, and with ERROR_FAILED it does not. Always false. */
bool batch_fail_changed(const struct node *node, enum error_kind kind, struct error *error);
