/* The pipeline of a save: workers pack frames, and the calling thread uploads them in order. */
#pragma once

#include "cachepipe/archive/header.h"
#include "cachepipe/fs/read/saved_path.h"
#include "cachepipe/job/budget.h"
#include "cachepipe/store/transfer/upload.h"

struct pack {
	const struct job *job;
	const struct saved_paths *saved_paths;
	const struct header *header;
	const struct budget *budget;
	struct upload *upload;
	struct cancel *cancel;
	struct report *report;

	/* 0, until the archive looks like outgrowing the upload: then a size to start again with. */
	uint64_t size_bound;
};

/* Writes the whole archive to the upload, and its counts to the report. Does not commit. */
bool pack_run(struct pack *pack, struct error *error);
