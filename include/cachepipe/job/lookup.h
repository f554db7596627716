/*
 * The search for a cache. It offers matches one at a time, best first, so that its caller can go on past one
 * that turns out to be damaged or untrusted.
 *
 * The order is the key; then each fallback, as a name and as a prefix, newest first; then the same in each
 * fallback store. With `exact_first` the key is tried in every store before any fallback. No object is
 * offered twice.
 */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"
#include "cachepipe/store/transfer/download.h"

struct match {
	char *key;
	struct store *store;       /* One of the agent's. */
	uint64_t size;             /* DOWNLOAD_END if the store does not say. */
	struct download *download; /* Opened in the round trip that found the match. */
};

/* Closes the download too, and leaves the match zeroed. */
void match_free(struct match *match);

struct lookup;

/* Asks no store yet. `job` and `cancel` must outlive it. */
struct lookup *lookup_open(const struct job *job, struct cancel *cancel);

/* Opens a search of the agent's stores for keys that start with `prefixes`, which must outlive it. */
struct lookup *lookup_open_prefixes(const struct agent *agent, const struct strings *prefixes,
				    struct cancel *cancel);

/* Passes over the remaining keys of the prefix that gave the last match. */
void lookup_skip_prefix(struct lookup *lookup);

/* NULL is fine. */
void lookup_close(struct lookup *lookup);

/*
 * The next match, for the caller to free; STORE_MISSING after the last. Its time is charged to the network.
 */
enum store_result lookup_next(struct lookup *lookup, struct match *match, struct ledger *ledger,
			      struct error *error);

/* Hands over a line for people about each place where nothing was found so far. */
struct strings lookup_take_tried(struct lookup *lookup);
