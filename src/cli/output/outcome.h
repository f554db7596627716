/* Telling people what a job did. */
#pragma once

#include "cachepipe/measure/summary.h"
#include "cachepipe/restore/restore.h"
#include "cachepipe/save/save.h"
#include "cli/options/options.h"

/* All that there is to tell of a job that has ended, to people or in JSON. It borrows what it points to. */
struct outcome {
	enum command command;
	const struct agent *agent;
	const struct cache *cache;
	const char *name; /* What --auto calls the cache, or NULL. */
	bool hides_keys;  /* Keys of --auto are mostly digests, so people are shown `name` in their place. */
	unsigned at_once;

	const struct report *report;
	struct restored restored; /* All zero for a save, */
	struct saved saved;       /* and this for any other command. */
	struct summary_totals io;
};

/* What messages call the cache. */
const char *outcome_title(const struct outcome *outcome);

/*
 * Logs the result line, and after a transfer the stalls, the advice and the spill. It does not log an error.
 */
void outcome_log(const struct outcome *outcome);

/* Logs what the store did, under -v. */
void outcome_log_io(const struct summary_totals *io);
