/* Reading the nodes of a batch from a tree that may be changing. */
#pragma once

#include "save/batcher.h"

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
