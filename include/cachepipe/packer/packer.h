/* Turns batches into the tar of a plain archive's frames. Each thread has a packer of its own. */
#pragma once

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/packer/batcher.h"

/* Reads runs of a node's data, one after another, as `read_file` does. */
typedef enum read_result packer_read(void *context, const struct node *node, const struct extent *extents,
				     size_t count, uint8_t *data, struct error *error);

struct packer {
	packer_read *read;
	void *context;
	size_t frame_size;

	struct tar_writer *writer;
	struct batch *batch; /* The one that was begun last, */
	struct buffer tar;   /* and what has been taken of it. */
	size_t tar_limit;
};

/* Close the packer whatever the result. */
bool packer_open(struct packer *packer, size_t frame_size, packer_read *read, void *context,
		 struct error *error);
void packer_close(struct packer *packer);

/* Empties the tar for another batch. */
bool packer_begin(struct packer *packer, struct batch *batch, struct error *error);

/*
 * Appends a node of that batch, or the batch's piece of it, to the tar of the packer that `context` is. A
 * whole entry that could not be read leaves nothing there, and so may be taken again.
 */
enum read_result packer_take(void *context, const struct node *node, struct error *error);

/* Fills in what a frame says of its batch, and takes the batch's piece. False if all its nodes have gone. */
bool packer_describe(struct frame *frame, struct batch *batch);
