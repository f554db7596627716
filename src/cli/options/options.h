/* The commands and their options: one table each, behind the parser, the help and the completions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"

enum command {
	COMMAND_SAVE,
	COMMAND_RESTORE,
	COMMAND_RUN,
	COMMAND_PLAN,
	COMMAND_ENV,
	COMMAND_LS,
	COMMAND_DU,
	COMMAND_RM,
	COMMAND_PRUNE,
	COMMAND_INSPECT,
	COMMAND_VERIFY,
	COMMAND_EXPORT,
	COMMAND_KEY,
	COMMAND_KEYGEN,
	COMMAND_COMPLETIONS,
	COMMAND_HELP,
	COMMAND_NONE,
};

/* What a command's arguments are. */
enum command_arguments {
	ARGUMENTS_OTHER,
	ARGUMENTS_KEY,           /* The first is a KEY. */
	ARGUMENTS_KEY_AND_PATHS, /* And the rest are PATHs. */
};

struct command_spec {
	const char *name;
	const char *synopsis; /* What follows the name. */
	enum command_arguments arguments;
	size_t least, most; /* Arguments. */
	const char *summary;
	const char *description;
	const char *example;
	const char *auto_synopsis; /* The form with --auto, if that stands in for a KEY; or NULL. */
};

extern const struct command_spec options_commands[COMMAND_NONE];

/* What the command line and the environment said. Zero is unset, unless `options_defaults` has a value. */
struct options {
	enum command command;
	struct strings arguments;
	char **program;        /* What follows `--` in `run`. */
	struct strings copies; /* Of the variables that fields below point to. */

	const char *directory;
	struct strings fallbacks, excludes, path_lists, sources;
	struct strings units;
	const char *keep_unused;
	int check_secrets;
	int no_follow, skip_unreadable, keep_owners;
	int overwrite, clean, keep_existing, lookup_only, fail_on_miss, fail_on_fallback;
	int skip_on_hit, save_on_failure, soft_fail, read_only;
	int64_t older_than, unused_for;
	uint64_t max_size, keep_newest;
	int recursive, per_cache, mark_used;
	int dry_run, files;

	int automatic, yaml, reuse_outputs, ccache;
	const char *config, *variant;
	struct strings only;

	const char *store;
	struct strings fallback_stores, headers;
	const char *token, *cacert, *cert, *cert_key;
	const char *endpoint, *region, *addressing, *storage_class, *sse, *sse_kms_key;
	int exact_first;
	int64_t timeout, stall_timeout;
	uint64_t retries;

	int incremental, update;
	int64_t refresh_after;
	const char *state_directory, *local_cache;
	uint64_t local_cache_size;

	uint64_t level, frame_size, workers, connections, part_size, memory;
	const char *staging, *spill_directory;
	uint64_t spill_limit;
	double split;
	uint64_t split_granularity;
	uint64_t max_entries, max_bytes;

	const char *sign_key, *signed_as;
	struct strings trusted;
	bool has_sign_key_variable; /* Even an empty one. */

	const char *encrypt_key;
	bool is_encrypt_key_withheld; /* Its variable is set but empty, which implies `read_only`. */

	const char *json, *outputs, *trace, *trace_format, *progress;
	int verbosity;
	int help, version;
};

#define OPTIONS_RETRIES_ADAPT UINT64_MAX
#define OPTIONS_SPLIT_OFF (-1.0)
#define OPTIONS_SPLIT_AUTO (-2.0)

extern const struct options options_defaults;

/* Each names the type of the field that it sets. */
enum option_type {
	OPTION_SWITCH, /* int, which becomes `value`. */
	OPTION_COUNT,  /* uint64_t; 0 for the one word in `choices`. */
	OPTION_SIZE,   /* uint64_t */
	OPTION_TIME,   /* int64_t */
	OPTION_SHARE,  /* double */
	OPTION_TEXT,   /* const char *; one of `choices`, if there are any. */
	OPTION_OUTPUT, /* const char *, given only after `=`; otherwise "-". */
	OPTION_LIST,   /* struct strings */
};

struct option_spec {
	const char *name;
	const char *argument; /* What the help calls the value. FILE and DIR are completed as such. */
	size_t field;         /* Its offset in `struct options`. */
	enum option_type type;
	unsigned commands; /* A bit for each that it matters to. */
	const char *help;
	const char *heading; /* Of the group that starts here. */
	char letter;
	/*
	 * Describes the agent, not the call: it has a variable, and no command refuses it. Such a switch
	 * also has a --no- form, with or without a row for that.
	 */
	bool agent;
	int value;
	uint64_t least, most; /* A `most` of 0 is no bound. */
	const char *choices;  /* Separated by spaces. */
};

#define OPTIONS_MAX 128

extern const struct option_spec options_table[];
extern const size_t options_count;

bool options_matters(const struct option_spec *option, enum command command);

struct options_variable {
	char name[48];
};

/* CACHEPIPE_SPILL_DIR for --spill-dir. */
struct options_variable options_variable(const struct option_spec *option);

/* Whether the command only makes a plan, and touches no store. */
static inline bool options_only_plans(const struct options *options)
{
	return options->command == COMMAND_PLAN || options->command == COMMAND_ENV;
}

/* Whether the first argument is a KEY. */
bool options_has_key(const struct options *options);

/* Whether the command reads or writes what a cache holds. */
bool options_moves_archives(const struct options *options);

/* Whether PATHs follow the KEY. */
bool options_has_paths(const struct options *options);

void options_free(struct options *options);
