/* Looking into an archive without restoring it. */
#pragma once

#include "cachepipe/base/entry.h"
#include "cachepipe/restore/restore.h"

/* Bucket 0 counts empty files; bucket N those of at least 2^(N-1) and under 2^N bytes. */
#define INSPECT_BUCKETS 64

struct inspect_row {
	char *name; /* As the caller would type it: "node_modules", "~/.cargo". */
	uint64_t entries;
	uint64_t bytes;
};

struct inspect_rows {
	struct inspect_row *items;
	size_t count;
	size_t capacity;
};

struct inspection {
	/* 0 for another tool's archive, which has no frames, `asked` or `excludes`. */
	unsigned format_version;
	uint64_t frames;
	uint64_t archive_bytes; /* What a restore into an empty directory fetches. */
	bool is_incremental;
	uint64_t manifest_bytes, packs, pack_bytes; /* Zero unless it is. */
	uint64_t lost_packs; /* Those that no store of the agent has; not counted if entries are wanted. */
	uint64_t entries, files, content_bytes, median_file_size;
	uint64_t directories, symlinks, hardlinks;
	uint64_t histogram[INSPECT_BUCKETS];
	struct strings asked;       /* The PATHs of the save, found or not. */
	struct strings asked_names; /* The same as the archive names them. */
	struct strings excludes;
	char *key_facts; /* What went into a key of --auto; or NULL. */
	struct inspect_rows paths;
	struct inspect_rows largest; /* Directories, by the bytes below them, largest first. */
};

/* Hears each entry, in the archive's order, if it wants them. */
struct inspect_listener {
	bool wants_entries;
	bool (*entry)(void *context, const struct entry *entry, struct error *error);
	void *context;
};

/*
 * Fetches only the header and the index, where there is one, the store can seek and no entries are wanted.
 * Ends in REPORT_HIT, _FALLBACK, _MISS or _ERROR; free `inspection` and the value after any.
 */
struct restored inspect(const struct job *job, const struct restore_request *request,
			const struct inspect_listener *listener, struct inspection *inspection,
			struct report *report);
void inspect_free(struct inspection *inspection);
