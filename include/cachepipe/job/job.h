/* What a command is asked to do. The command line fills it in; jobs only read it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"
#include "cachepipe/job/encryption.h"
#include "cachepipe/job/trust.h"
#include "cachepipe/store/store.h"

#define JOB_DEFAULT_LEVEL 3
#define JOB_DEFAULT_MAX_ENTRIES UINT64_C(50000000)
#define JOB_DEFAULT_MAX_BYTES (4 * TIB)
#define JOB_DEFAULT_FRAME_SIZE (8 * MIB)
#define JOB_MIN_FRAME_SIZE (64 * KIB)
#define JOB_MAX_FRAME_SIZE (128 * MIB)
#define JOB_MIN_MEMORY (16 * MIB)
#define JOB_MAX_WORKERS 1024

/* What other threads may read while the job runs. */
struct job_progress {
	_Atomic uint64_t entries;
	_Atomic uint64_t content_bytes;
	_Atomic uint64_t archive_bytes;
	_Atomic uint64_t archive_total; /* 0 while unknown, as in a save. */
	atomic_bool publishing;         /* A restore has begun to change the destination. */
};

enum job_split {
	JOB_SPLIT_OFF,
	JOB_SPLIT_SHARE,
	JOB_SPLIT_AUTO,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are grouped by meaning. */
struct job {
	/* Where. With a store of one object, `key` is only what the report calls it. */
	const char *key;
	const char *key_facts; /* What went into the key, which the archive carries; or NULL. */
	struct strings fallbacks;
	struct store *store;
	struct store **fallback_stores;
	size_t fallback_store_count;
	bool exact_first; /* Try the key in every store before any fallback. */

	/* What. */
	const char *directory;      /* The working directory; never NULL. */
	struct strings paths;       /* As typed, with `~/` and globs. */
	struct strings excludes;    /* Without the `!` of a path list. */
	struct strings withheld;    /* More excludes for a save, which the archive does not record. */
	struct strings sources;     /* Directories, as typed, whose times follow the cache; see sources/. */
	struct strings not_sources; /* The PATHs of other caches, which may lie among those. */
	bool skips_new_directories; /* An untracked directory that the job has made holds no sources. */
	bool paths_are_optional;    /* One that does not exist is not worth a warning. */
	const char *outputs[3];     /* Files that the command writes, or NULL. Never saved or cleaned away. */
	const char *export_file;    /* Where `export` writes: a path, or "-". */

	/*
	 * The parts of the cache that stand alone, such as a package's directory, as globs typed like PATHs.
	 * The manual calls them entries. A file that lies in none is a unit of its own.
	 */
	struct strings units;
	bool is_one_unit; /* Only the whole cache stands alone. */

	/* How. */
	bool keep_existing; /* A restore adds the units that are absent, and replaces nothing. */
	bool check_secrets; /* A save leaves out each unit that holds one of the job's secrets. */
	struct strings
		credential_files; /* Tools' configuration files, typed like PATHs, which may hold secrets. */
	char **command;           /* The words of `run`'s command, which may hold secrets too; or NULL. */
	int64_t keep_unused_time; /* A save leaves out the units that went unused for this long, */
	unsigned keep_unused_saves; /* or for this many saves. With both zero, no record of use is kept. */
	bool use_is_partial;        /* The command failed or was skipped, so no unit counts as unused. */
	const char *run_id;         /* Tells this job of the CI from the next, for counting saves; or NULL. */
	bool overwrite;
	bool update;          /* Replace the key if the tree differs from it. */
	bool only_if_changed; /* Save nothing if the tree equals what was restored to these PATHs. */
	bool read_only;
	bool mark_used; /* A restore notes in the store that it used the key. */
	bool lookup_only;
	bool exact_only; /* Report an inexact match without restoring it. */
	bool will_save;  /* A save follows unless the hit is exact, as in `run`. */
	bool clean;
	bool no_follow; /* A PATH that is a symlink stands for itself. */
	bool skip_unreadable;
	bool keep_owners;
	int level;
	bool level_is_auto; /* `level` is only where it starts; see save/effort.h. */
	size_t frame_size;
	enum job_split split;
	bool split_is_optional; /* Do without a split that cannot be had, rather than fail. */
	double split_share;
	uint64_t split_granularity;

	/* Incremental caches. */
	bool incremental;            /* A save uploads only the bytes that its parent lacks. */
	bool seek_parent;            /* Look among the fallbacks for one, before trying what was restored. */
	int64_t refresh_after;       /* The age of a pack at which its bytes are uploaded again. */
	const char *state_directory; /* See state.h. NULL if there is none. */
	const char *local_cache;     /* A directory for what was fetched, or NULL. */
	uint64_t local_cache_size;

	/* A save that has no other parent shares bytes with the newest cache under the first of these. */
	struct strings parent_prefixes;

	/* For a save that follows a restore in this process. The key is NULL if that restored nothing. */
	bool follows_restore;
	bool key_is_suspect; /* The restore could not use what stands under the key. */
	const char *restored_key;
	struct store *restored_store;

	struct trust trust;
	struct encryption encryption;

	/* With how much. Zero is the default, derived from the machine. */
	unsigned workers;
	unsigned connections;
	size_t part_size;
	size_t memory;
	unsigned at_once; /* The jobs that share all that, and the spill, with this one among them. */

	const char *spill_directory; /* Never NULL. */
	uint64_t spill_limit;        /* UINT64_MAX for the free space. */
	bool stage_in_file;

	uint64_t max_entries;
	uint64_t max_bytes;

	struct cancel *cancel; /* Raised by signals and the deadline; a job's own errors never raise it. */
	const struct warnings *warnings;
	struct job_progress *progress; /* Never NULL. */
};
