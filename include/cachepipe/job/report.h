/* What a job did. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/archive/signature/ed25519.h"
#include "cachepipe/base/buffer.h"
#include "cachepipe/base/error.h"
#include "cachepipe/base/machine.h"
#include "cachepipe/measure/ledger.h"
#include "cachepipe/pipeline/spill.h"
#include "cachepipe/store/store.h"

enum report_result {
	REPORT_ERROR,
	REPORT_HIT,
	REPORT_FALLBACK,
	REPORT_MISS,
	REPORT_SAVED,
	REPORT_EXISTS,
	REPORT_EMPTY,
	REPORT_SKIPPED,
};

struct report_arm {
	uint64_t first_entry;
	uint64_t entries;
	unsigned workers;
	int64_t elapsed;
};

struct report_split {
	int64_t marshal_time;
	struct report_arm arms[2];
	size_t arm_count; /* 0 without a split. */
};

/* What a restore did with the times of the sources. Directories are not counted. */
struct report_sources {
	bool were_judged;
	uint64_t count, unchanged;
	char first_changed[256];
	char left_alone[512]; /* Why times did not go back; empty if they did. */
};

struct report {
	enum report_result result;
	struct error error; /* With REPORT_ERROR. */

	char *matched_key;                 /* Also set when the match turned out corrupt. */
	const struct store *matched_store; /* One of the job's. */
	struct strings tried;              /* Each lookup that found nothing, for people. */
	bool short_of_path;                /* The archive was saved without one of the PATHs. */
	bool kept_existing;  /* A restore left out some units, or the only one, because the job had them. */
	bool has_no_files;   /* It holds nothing but directories. */
	bool own_key_is_bad; /* What stands under the job's key, in its store, was passed over. */
	struct fingerprint signer; /* Empty without a signature that holds. */
	bool foreign;              /* Another tool's archive. */
	bool transferred;          /* An archive was moved whole, so the stalls describe a pipeline. */

	char *parent_key;  /* The cache that a save shared bytes with, or found the tree equal to. */
	bool is_unchanged; /* With REPORT_EXISTS: it was the latter. */

	bool holds_secret;       /* With REPORT_SKIPPED: that is why a save stored nothing. */
	uint64_t withheld_units; /* A save left these out for holding a secret, */
	uint64_t trimmed_units;  /* and these for having gone unused. */

	struct ledger ledger; /* From the first lookup to the end of the commit or the publishing. */
	uint64_t entries;
	uint64_t files;
	uint64_t median_file_size;
	uint64_t archive_bytes;
	uint64_t content_bytes;
	uint64_t reused_bytes; /* Content that did not have to be moved. */
	struct spill spill;

	/* What was really used, for advice. */
	unsigned workers;
	unsigned connections;
	size_t memory;              /* The budget, */
	size_t transfer_memory;     /* and what the workers left of it. */
	struct machine_usage usage; /* By the whole process meanwhile, once the report is ended. */

	struct report_split split;
	struct report_sources sources;
};

/* Zeroes the report and starts its ledger. Every job does this to the report that it is given. */
void report_start(struct report *report);

/* Closes the ledger, and forgets an error that the job got over. */
void report_end(struct report *report);

void report_free(struct report *report);
