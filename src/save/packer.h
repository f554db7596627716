/* One worker's part of a save: from a batch to tar, and from that to a frame. */
#pragma once

#include "cachepipe/archive/tar/tar.h"
#include "save/batcher.h"
#include "save/effort.h"

struct packer {
	const struct effort *effort;
	struct file_reader reader;
	struct tar_writer *writer;
	struct compressor compressor;
	struct buffer tar;
	size_t tar_limit;
	struct batch *batch; /* The one being read. */
};

/* Close it whatever the result. */
bool packer_open(struct packer *packer, const struct effort *effort, const struct saved_paths *saved_paths,
		 struct error *error);
void packer_close(struct packer *packer);

/* Reads a batch into tar. Its nodes are left as they were really read, or marked as gone. */
bool packer_read(struct packer *packer, struct batch *batch, struct error *error);

/* Compresses what was read. The frame has no entries and the kind FRAME_ENTRIES if all had vanished. */
bool packer_compress(struct packer *packer, struct batch *batch, struct frame *frame, struct error *error);
