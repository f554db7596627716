/* What every job tells of itself. A save and a restore each return their own results besides. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/archive/signature/ed25519.h"
#include "cachepipe/base/error.h"
#include "cachepipe/base/os/machine.h"
#include "cachepipe/measure/ledger.h"
#include "cachepipe/pipeline/spill.h"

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

	bool transferred;          /* An archive was moved whole, so the stalls describe a pipeline. */
	bool has_no_files;         /* The cache holds nothing but directories. */
	struct fingerprint signer; /* Empty without a signature that holds. */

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
};

/* Zeroes the report and starts its ledger. Every job does this to the report that it is given. */
void report_start(struct report *report);

/* Closes the ledger, and forgets an error that the job got over. */
void report_end(struct report *report);
