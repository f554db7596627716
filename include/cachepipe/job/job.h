/*
 * A job is one save or one restore of one cache, by an agent. What only one of the two directions needs to
 * know is in its request: see save/save.h and restore/restore.h.
 */
#pragma once

#include <stdatomic.h>

#include "cachepipe/job/agent.h"
#include "cachepipe/job/cache.h"

/* What other threads may read while the job runs. */
struct job_progress {
	_Atomic uint64_t entries;
	_Atomic uint64_t content_bytes;
	_Atomic uint64_t archive_bytes;
	_Atomic uint64_t archive_total; /* 0 while unknown, as in a save. */
	atomic_bool publishing;         /* A restore has begun to change the destination. */
};

struct job {
	const struct agent *agent;
	const struct cache *cache;
	unsigned at_once;              /* How many jobs, counting this one, divide the agent's budget. */
	struct job_progress *progress; /* Never NULL. */
};
