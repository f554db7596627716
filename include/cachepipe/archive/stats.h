/* The statistics of an archive, which its index keeps so that they can be shown without reading it all. */
#pragma once

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/entry.h"

/* Bucket 0 counts empty files; bucket N those of at least 2^(N-1) and under 2^N bytes. */
#define CENSUS_BUCKETS 64
#define CENSUS_LARGEST 20

/* A name, and all that lies within it. */
struct census_row {
	char *name;
	uint64_t first_entry;
	uint64_t entries;
	uint64_t bytes;
	uint64_t hardlinks;
};

struct census_rows {
	struct census_row *items;
	size_t count, capacity;
};

/* Starts zeroed. */
struct census {
	uint64_t entries, files, directories, symlinks, hardlinks;
	uint64_t content_bytes;
	uint64_t median_file_size;
	uint64_t histogram[CENSUS_BUCKETS];
	struct census_rows paths;
	struct census_rows largest; /* Directories below the paths, largest first. */

	/* While counting. */
	struct median *median;
	struct census_rows open; /* The directories that hold the last entry, outermost first. */
};

/* Counts the next entry, which lies within the saved path `path`. Both are false if out of memory. */
bool census_add(struct census *census, const char *path, const struct entry *entry);
bool census_finish(struct census *census);

void census_encode(const struct census *census, struct wire_out *out);
void census_decode(struct wire_in *in, struct census *census);

void census_free(struct census *census);
