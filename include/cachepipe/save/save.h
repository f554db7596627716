/* Saving: walk, read and compress on every worker, and upload meanwhile. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"
#include "cachepipe/restore/restore.h"

struct save_request {
	bool overwrite;
	bool update;          /* Replace the key if the tree differs from what it holds. */
	bool only_if_changed; /* Save nothing if the tree equals what was restored to these PATHs. */
	bool skip_unreadable;
	bool check_secrets;  /* Leave out each unit that holds one of the agent's secrets. */
	bool use_is_partial; /* The command failed or was skipped, so no unit counts as unused. */

	/* For an incremental cache. */
	bool seek_parent;      /* Look among the fallbacks for a parent, before trying what was restored. */
	int64_t refresh_after; /* The age of a pack at which its bytes are uploaded again. */

	/* What a restore of this cache has returned in this process, borrowed. All zero if there was none. */
	struct restored restored;
};

/* What a save has to tell besides its report. */
struct saved {
	char *parent_key;  /* The cache that the save shared bytes with, or found the tree equal to. */
	bool is_unchanged; /* With REPORT_EXISTS: the tree equals that cache. */

	bool holds_secret;       /* With REPORT_SKIPPED: nothing was stored because of a secret. */
	uint64_t withheld_units; /* These were left out for holding a secret, */
	uint64_t trimmed_units;  /* and these for having gone unused. */
};

/* The report ends in REPORT_SAVED, _EXISTS, _EMPTY, _SKIPPED or _ERROR. Free the value after any of them. */
struct saved save(const struct job *job, const struct save_request *request, struct report *report);

void saved_free(struct saved *saved);
