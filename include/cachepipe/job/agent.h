/*
 * The agent is the machine that runs a job of the CI. These are its settings, which all caches of a command
 * share. The command line fills them in, and everything else only reads them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"
#include "cachepipe/job/encryption.h"
#include "cachepipe/job/trust.h"
#include "cachepipe/store/store.h"

#define AGENT_DEFAULT_LEVEL 3
#define AGENT_DEFAULT_MAX_ENTRIES UINT64_C(50000000)
#define AGENT_DEFAULT_MAX_BYTES (4 * TIB)
#define AGENT_DEFAULT_FRAME_SIZE (8 * MIB)
#define AGENT_MIN_FRAME_SIZE (64 * KIB)
#define AGENT_MAX_FRAME_SIZE (128 * MIB)
#define AGENT_MIN_MEMORY (16 * MIB)
#define AGENT_MAX_WORKERS 1024

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are grouped by meaning. */
struct agent {
	/* The stores. Only `store` is ever written to. */
	struct store *store;
	struct store **fallback_stores;
	size_t fallback_store_count;
	bool exact_first; /* A key is tried in every store before any fallback. */
	bool read_only;
	struct trust trust;
	struct encryption encryption;

	/* The step of the CI in which this process runs. */
	const char *directory; /* The working directory; never NULL. */
	char **command;        /* The words of `run`'s command, or NULL. */
	const char *run_id;    /* Tells this job of the CI from the next, for counting saves; or NULL. */
	const char
		*outputs[3]; /* Files that cachepipe writes, or NULL. They are never saved or cleaned away. */

	/* What the agent keeps from one job to the next. */
	const char *state_directory; /* See state.h. NULL if there is none. */
	const char *local_cache;     /* A directory for what was fetched, or NULL. */
	uint64_t local_cache_size;

	/* How a save or an export compresses. */
	int level;
	bool level_is_auto; /* `level` is only where a save starts; see save/effort.h. */
	size_t frame_size;

	/* The budget, which jobs that run at once divide. Zero means a default that suits the machine. */
	unsigned workers;
	unsigned connections;
	size_t part_size;
	size_t memory;

	const char *spill_directory; /* Never NULL. */
	uint64_t spill_limit;        /* UINT64_MAX for the free space. */
	bool stage_in_file;

	/* The size of the largest cache that may be saved or restored. */
	uint64_t max_entries;
	uint64_t max_bytes;

	struct cancel *cancel; /* Raised by signals and the deadline; a job's own errors never raise it. */
	const struct warnings *warnings;
};

/* The same agent without warnings, for a reading that the user has not asked for. It borrows from `agent`. */
static inline struct agent agent_quiet(const struct agent *agent)
{
	struct agent quiet = *agent;

	quiet.warnings = NULL;
	return quiet;
}
