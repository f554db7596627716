/* The statistics of an archive, which its index keeps so that they can be shown without reading it all. */
#pragma once

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/entry.h"

/* Bucket 0 counts empty files; bucket N those of at least 2^(N-1) and under 2^N bytes. */
#define STATS_BUCKETS 64
#define STATS_LARGEST 20

/* A name, and all that lies within it. */
struct stats_row {
	char *name;
	uint64_t first_entry;
	uint64_t entries;
	uint64_t bytes;
	uint64_t hardlinks;
};

struct stats_rows {
	struct stats_row *items;
	size_t count, capacity;
};

/* Statistics start zeroed. */
struct stats {
	uint64_t entries, files, directories, symlinks, hardlinks;
	uint64_t content_bytes;
	uint64_t median_file_size;
	uint64_t histogram[STATS_BUCKETS];
	struct stats_rows paths;
	struct stats_rows largest; /* Directories below the paths, largest first. */

	/* These are used only while counting. */
	struct median *median;
	struct stats_rows open; /* The directories that hold the last entry, outermost first. */
};

/* Counts the next entry, which lies within the saved path `path`. Returns false if out of memory. */
bool stats_add(struct stats *stats, const char *path, const struct entry *entry);

/* Completes the statistics after the last entry. */
void stats_finish(struct stats *stats);

void stats_encode(const struct stats *stats, struct wire_out *out);
void stats_decode(struct wire_in *in, struct stats *stats);

/* Whether the statistics count nothing but directories. */
static inline bool stats_has_no_files(const struct stats *stats)
{
	return stats->entries == stats->directories;
}

void stats_free(struct stats *stats);
