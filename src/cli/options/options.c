#include "cli/options/options.h"

#include <ctype.h>
#include <stdio.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/job/job.h"

/* clang-format off */
const struct command_spec options_commands[COMMAND_NONE] = {
	[COMMAND_SAVE] = { "save", "[OPTIONS] KEY PATH...", ARGUMENTS_KEY_AND_PATHS, 1, SIZE_MAX,
		"Pack files and upload them under a key",
		"Packs each PATH (a directory, a file or a glob; !GLOB leaves things out) and stores\n"
		"the archive as KEY. A key that exists is left alone, and no file is read.",
		"cachepipe save 'go-{os}-{hash:**/go.sum}' ~/go/pkg/mod",
		.auto_synopsis = "--auto [OPTIONS]" },
	[COMMAND_RESTORE] = { "restore", "[OPTIONS] KEY [PATH...]", ARGUMENTS_KEY_AND_PATHS, 1, SIZE_MAX,
		"Download and unpack the best match for a key",
		"Restores the PATHs from KEY or from the first fallback that matches. Without PATHs, it\n"
		"restores all that was saved below the working directory. A miss exits 0.",
		"cachepipe restore 'go-{os}-{hash:**/go.sum}' --fallback 'go-{os}-' ~/go/pkg/mod",
		.auto_synopsis = "--auto [OPTIONS]" },
	[COMMAND_RUN] = { "run", "[OPTIONS] KEY PATH... -- COMMAND [ARG...]", ARGUMENTS_KEY_AND_PATHS, 1, SIZE_MAX,
		"Restore, run a command, and save",
		"Restores, runs COMMAND, and saves if COMMAND succeeded. With --auto it saves what the\n"
		"command added; with a KEY it saves unless that very key was restored. It exits as\n"
		"COMMAND does, and an outage of the store is only a warning.",
		"cachepipe run --auto -- cargo test\n"
		"  cachepipe run 'npm-{os}-{hash:package-lock.json}' --fallback 'npm-{os}-' ~/.npm -- npm ci",
		.auto_synopsis = "--auto [OPTIONS] -- COMMAND [ARG...]" },
	[COMMAND_PLAN] = { "plan", "[OPTIONS] [--json|--yaml] [-- COMMAND [ARG...]]", ARGUMENTS_OTHER, 0, 0,
		"Show what --auto would cache, and why",
		"Shows the caches of .cachepipe.yml, or those that the lock files imply, with their paths,\n"
		"their keys and the order of the search. Touches no store.",
		"cachepipe plan --only cargo", NULL },
	[COMMAND_ENV] = { "env", "[OPTIONS] [-- COMMAND [ARG...]]", ARGUMENTS_OTHER, 0, 0,
		"Print the variables that run --auto would set",
		"Prints, as export lines for a POSIX shell, the variables that run --auto would give its\n"
		"command. Use it between restore --auto and the build.",
		"eval \"$(cachepipe env --ccache)\"", NULL },
	[COMMAND_LS] = { "ls", "[OPTIONS] [PREFIX]", ARGUMENTS_OTHER, 0, 1,
		"List the keys in the store",
		"Lists the keys that start with PREFIX, in order, with their times and sizes.",
		"cachepipe ls --store s3://ci-cache/myrepo npm-", NULL },
	[COMMAND_DU] = { "du", "[OPTIONS] [PREFIX]", ARGUMENTS_OTHER, 0, 1,
		"Show what each cache takes up in the store",
		"Shows a row for each cache under PREFIX: its keys, the bytes that only it holds, the bytes\n"
		"of a cold restore, and when it was last saved and used. A cache is a name under --auto,\n"
		"and otherwise a key.",
		"cachepipe du --store s3://ci-cache/myrepo", NULL },
	[COMMAND_RM] = { "rm", "[OPTIONS] KEY...", ARGUMENTS_KEY, 1, SIZE_MAX,
		"Remove keys from the store",
		"Removes each KEY. A key that does not exist is not an error.",
		"cachepipe rm 'npm-{os}-{hash:package-lock.json}'", NULL },
	[COMMAND_PRUNE] = { "prune", "[OPTIONS] [PREFIX]",
		ARGUMENTS_OTHER, 0, 1,
		"Remove archives by age, use, number or total size",
		"Removes the caches under PREFIX that a rule selects, the shared data that no cache still\n"
		"needs, and unfinished uploads that are over a day old. The rules are --unused-for,\n"
		"--older-than, --max-size and --keep-newest, and at least one must be given.",
		"cachepipe prune --unused-for 14d --max-size 50G --dry-run", NULL },
	[COMMAND_INSPECT] = { "inspect", "[OPTIONS] [--files] KEY", ARGUMENTS_KEY, 1, 1,
		"Show what an archive holds",
		"Shows an archive's paths, counts, file sizes and largest directories. Without --files,\n"
		"only its header and index are fetched.",
		"cachepipe inspect 'npm-{os}-{hash:package-lock.json}'", NULL },
	[COMMAND_VERIFY] = { "verify", "[OPTIONS] KEY", ARGUMENTS_KEY, 1, 1,
		"Check an archive without writing anything",
		"Downloads the whole archive and makes every check of a restore. Damage exits 1.",
		"cachepipe verify --fail-on-miss 'npm-{os}-{hash:package-lock.json}'", NULL },
	[COMMAND_EXPORT] = { "export", "[OPTIONS] KEY FILE", ARGUMENTS_KEY, 2, 2,
		"Write any cache as a plain .tar.zst",
		"Checks the cache as verify does, and then writes it to FILE, or to standard output for -,\n"
		"as an archive that tar can unpack. A miss exits 3.",
		"cachepipe export cc-linux-3f2a cache.tar.zst", NULL },
	[COMMAND_KEY] = { "key", "[OPTIONS] KEY [PATH...]", ARGUMENTS_KEY_AND_PATHS, 1, SIZE_MAX,
		"Print what a key template expands to",
		"Prints KEY with its placeholders expanded; -v lists the files that were hashed.\n"
		"The PATHs are only for {paths}.",
		"cachepipe key 'cargo-{os}-{arch}-{hash:**/Cargo.lock}'", NULL },
	[COMMAND_KEYGEN] = { "keygen", ">FILE", ARGUMENTS_OTHER, 0, 0,
		"Print a new key for --encrypt-key",
		"Prints a new age identity, as age-keygen does. Keep it among the CI's secrets.",
		"(umask 077; cachepipe keygen >cache.key)", NULL },
	[COMMAND_COMPLETIONS] = { "completions", "bash|zsh|fish", ARGUMENTS_OTHER, 1, 1,
		"Print a shell's completion script",
		"Prints the script that completes cachepipe's commands and options in that shell.",
		"source <(cachepipe completions bash)", NULL },
	[COMMAND_HELP] = { "help", "[COMMAND]", ARGUMENTS_OTHER, 0, 1,
		"Describe a command and its options",
		"Lists the commands, or describes one.",
		"cachepipe help restore", NULL },
};

const struct options options_defaults = {
	.command = COMMAND_NONE,
	.directory = ".",
	.refresh_after = 7 * 24 * 3600 * SECOND,
	.older_than = -1,
	.unused_for = -1,
	.keep_newest = UINT64_MAX,
	.max_size = UINT64_MAX,
	.stall_timeout = 15 * SECOND,
	.retries = OPTIONS_RETRIES_ADAPT,
	.level = AGENT_DEFAULT_LEVEL,
	.frame_size = AGENT_DEFAULT_FRAME_SIZE,
	.staging = "memory",
	.spill_limit = UINT64_MAX,
	.split = OPTIONS_SPLIT_OFF,
	.split_granularity = 1,
	.local_cache_size = 10 * GIB,
	.max_entries = AGENT_DEFAULT_MAX_ENTRIES,
	.max_bytes = AGENT_DEFAULT_MAX_BYTES,
	.trace_format = "ndjson",
	.progress = "auto",
};

#define FOR(command) (1U << COMMAND_##command)
#define SAVING (FOR(SAVE) | FOR(RUN))
#define RESTORING (FOR(RESTORE) | FOR(RUN))
#define MOVING (FOR(SAVE) | RESTORING)
#define READING (RESTORING | FOR(INSPECT) | FOR(VERIFY) | FOR(EXPORT))
#define ARCHIVES (FOR(SAVE) | READING)
#define STORES (ARCHIVES | FOR(LS) | FOR(DU) | FOR(RM) | FOR(PRUNE))
#define PLANNING (MOVING | FOR(PLAN) | FOR(ENV))
#define JOBS (STORES | FOR(KEY) | FOR(PLAN) | FOR(ENV))
#define ALL (~0U)

#define SETS(type, field) offsetof(struct options, field), OPTION_##type
#define ON(field) NULL, SETS(SWITCH, field)

/* The order is that of the help and the manual. The first group is also in the overview of the commands. */
const struct option_spec options_table[] = {
	{ "auto", ON(automatic), PLANNING, .value = 1, .heading = "Common options",
	  .help = "Find the project's caches, in place of KEY and PATHs" },
	{ "store", "STORE", SETS(TEXT, store), STORES, .agent = true,
	  .help = "Where caches are kept: a directory, or a URL" },
	{ "skip-on-hit", ON(skip_on_hit), FOR(RUN) | FOR(PLAN), .value = 1,
	  .help = "Do not run the command after an exact hit" },
	{ "ccache", ON(ccache), PLANNING, .value = 1, .agent = true,
	  .help = "With --auto, compile through ccache and cache it" },
	{ "reuse-outputs", ON(reuse_outputs), PLANNING, .value = 1, .agent = true,
	  .help = "With --auto, cache build and install directories too" },
	{ "fallback", "PREFIX", SETS(LIST, fallbacks), ARCHIVES,
	  .help = "On a miss, take the newest key with this prefix" },
	{ "exclude", "GLOB", SETS(LIST, excludes), MOVING,
	  .help = "Leave out what matches, by gitignore's rules" },
	{ "fallback-store", "STORE", SETS(LIST, fallback_stores), ARCHIVES, .agent = true,
	  .help = "On a miss, read from this store too" },
	{ "read-only", ON(read_only), MOVING | FOR(RM) | FOR(PRUNE), .value = 1, .agent = true,
	  .help = "Never write to the store" },
	{ "encrypt-key", "FILE", SETS(TEXT, encrypt_key), STORES, .agent = true,
	  .help = "Encrypt and decrypt with the age identities in FILE" },

	{ "only", "NAME", SETS(LIST, only), PLANNING, .heading = "Automatic caches",
	  .help = "Use only this cache, or the caches of this preset" },
	{ "config", "FILE", SETS(TEXT, config), PLANNING,
	  .help = "Read the caches from FILE (.cachepipe.yml)" },
	{ "variant", "TEXT", SETS(TEXT, variant), PLANNING, .agent = true,
	  .help = "Keep this job's build outputs apart (the job's name)" },

	{ "paths-from", "FILE", SETS(LIST, path_lists), MOVING | FOR(KEY), .heading = "What to cache",
	  .help = "Read PATHs and !GLOBs from FILE, one a line" },
	{ "sources", "DIR", SETS(LIST, sources), MOVING,
	  .help = "Set source times in DIR so that only changes rebuild" },
	{ "entry", "GLOB", SETS(LIST, units), MOVING,
	  .help = "Keep or drop each match as a whole (each file)" },
	{ "keep-unused", "AGE", SETS(TEXT, keep_unused), MOVING,
	  .help = "Drop entries unused for AGE or 'N saves' (forever)" },
	{ "check-secrets", ON(check_secrets), SAVING, .value = 1,
	  .help = "Leave out the entries that hold the job's secrets" },
	{ "no-follow", ON(no_follow), MOVING, .value = 1,
	  .help = "Take a PATH that is a symlink as the link itself" },
	{ "skip-unreadable", ON(skip_unreadable), SAVING, .value = 1,
	  .help = "Leave out what cannot be read, with a warning" },
	{ "keep-owners", ON(keep_owners), MOVING, .value = 1,
	  .help = "Save numeric owners; as root, restore them" },

	{ "clean", ON(clean), RESTORING, .value = 1, .heading = "Restoring",
	  .help = "Remove from the PATHs what the archive lacks" },
	{ "keep-existing", ON(keep_existing), RESTORING, .value = 1,
	  .help = "Add the entries that are absent; replace nothing" },
	{ "exact-first", ON(exact_first), READING, .value = 1, .agent = true,
	  .help = "Try the key in every store before any fallback" },
	{ "lookup-only", ON(lookup_only), RESTORING, .value = 1,
	  .help = "Report the match, and download nothing" },
	{ "mark-used", ON(mark_used), RESTORING, .value = 1, .agent = true,
	  .help = "Note in the store that the key was used, for prune" },
	{ "fail-on-miss", ON(fail_on_miss), READING, .value = 1,
	  .help = "Exit 3 if nothing matches" },
	{ "fail-on-fallback", ON(fail_on_fallback), READING, .value = 1,
	  .help = "Exit 3 unless the match is exact" },

	{ "overwrite", ON(overwrite), SAVING, .value = 1, .heading = "Saving",
	  .help = "Let a save replace the key if it exists" },
	{ "update", ON(update), SAVING, .value = 1,
	  .help = "Replace the key if the tree differs from it" },
	{ "save-on-failure", ON(save_on_failure), FOR(RUN), .value = 1,
	  .help = "Save even if the command fails" },
	{ "incremental", ON(incremental), SAVING, .value = 1, .agent = true,
	  .help = "Upload only the bytes that an earlier cache lacks" },
	{ "refresh-after", "AGE", SETS(TIME, refresh_after), SAVING, .agent = true,
	  .help = "Upload again the bytes that are older than AGE (7d)" },

	{ "unused-for", "AGE", SETS(TIME, unused_for), FOR(PRUNE), .heading = "Looking after a store",
	  .help = "Remove archives neither saved nor used for AGE" },
	{ "older-than", "AGE", SETS(TIME, older_than), FOR(PRUNE),
	  .help = "Remove archives saved longer ago than AGE" },
	{ "max-size", "SIZE", SETS(SIZE, max_size), FOR(PRUNE), .most = INT64_MAX,
	  .help = "Remove the least recently used archives down to SIZE" },
	{ "keep-newest", "N", SETS(COUNT, keep_newest), FOR(PRUNE), .most = INT64_MAX,
	  .help = "Keep the N newest archives; alone, remove all others" },
	{ "per-cache", ON(per_cache), FOR(PRUNE), .value = 1,
	  .help = "Count --keep-newest for each cache, system, variant and branch" },
	{ "dry-run", ON(dry_run), FOR(PRUNE), .value = 1,
	  .help = "Only say what would be removed" },
	{ "recursive", ON(recursive), FOR(LS) | FOR(DU) | FOR(PRUNE), .value = 1,
	  .help = "Include the stores nested in this one" },
	{ "files", ON(files), FOR(INSPECT), .value = 1,
	  .help = "List every entry, which reads the whole archive" },

	{ "soft-fail", ON(soft_fail), STORES, .value = 1, .agent = true, .heading = "Failures and limits",
	  .help = "Warn and exit 0 instead of 1 (the default in run)" },
	{ "no-soft-fail", ON(soft_fail), JOBS, .value = 0,
	  .help = "Let a failure exit 1" },
	{ "timeout", "TIME", SETS(TIME, timeout), JOBS, .agent = true,
	  .help = "Give up after TIME in all (never)" },
	{ "stall-timeout", "TIME", SETS(TIME, stall_timeout), STORES, .least = 1, .agent = true,
	  .help = "Drop a connection that is silent for TIME (15s)" },
	{ "retries", "N", SETS(COUNT, retries), STORES, .most = 1000, .agent = true,
	  .help = "Repeat a failed request up to N times (about 5)" },
	{ "max-entries", "N", SETS(COUNT, max_entries), ARCHIVES, .least = 1, .agent = true,
	  .help = "Refuse an archive with more entries (50000000)" },
	{ "max-bytes", "SIZE", SETS(SIZE, max_bytes), ARCHIVES, .least = 1, .agent = true,
	  .help = "Refuse an archive that unpacks to more (4T)" },

	{ "no-read-only", ON(read_only), MOVING | FOR(RM) | FOR(PRUNE), .value = 0,
	  .heading = "Access to the store",
	  .help = "Write to the store in spite of CACHEPIPE_READ_ONLY" },
	{ "header", "HEADER", SETS(LIST, headers), STORES, .agent = true,
	  .help = "Send 'Name: value' with each request" },
	{ "cacert", "FILE", SETS(TEXT, cacert), STORES, .agent = true,
	  .help = "Trust the certificate authorities in FILE" },
	{ "cert", "FILE", SETS(TEXT, cert), STORES, .agent = true,
	  .help = "Present the client certificate in FILE" },
	{ "cert-key", "FILE", SETS(TEXT, cert_key), STORES, .agent = true,
	  .help = "Read that certificate's private key from FILE" },
	{ "endpoint", "URL", SETS(TEXT, endpoint), STORES, .agent = true,
	  .help = "The S3 server, if it is not AWS" },
	{ "region", "NAME", SETS(TEXT, region), STORES, .agent = true,
	  .help = "The bucket's region" },
	{ "addressing", "STYLE", SETS(TEXT, addressing), STORES, .choices = "auto path virtual", .agent = true,
	  .help = "Where an S3 URL names the bucket" },
	{ "storage-class", "CLASS", SETS(TEXT, storage_class), SAVING, .agent = true,
	  .help = "The S3 storage class of new archives" },
	{ "sse", "KIND", SETS(TEXT, sse), MOVING, .choices = "AES256 aws:kms aws:kms:dsse", .agent = true,
	  .help = "S3 server-side encryption" },
	{ "sse-kms-key", "ID", SETS(TEXT, sse_kms_key), MOVING, .agent = true,
	  .help = "The KMS key to encrypt with" },

	{ "sign-key", "FILE", SETS(TEXT, sign_key), ARCHIVES, .agent = true, .heading = "Signatures",
	  .help = "Sign with this Ed25519 private key, and trust it" },
	{ "trust", "FILE", SETS(LIST, trusted), ARCHIVES, .agent = true,
	  .help = "Accept only what these public keys have signed" },
	{ "signed-as", "KEY", SETS(TEXT, signed_as), ARCHIVES,
	  .help = "The key that a pipe or a URL is signed for" },

	{ "level", "N", SETS(COUNT, level), SAVING, .least = 1, .most = 22, .choices = "auto", .agent = true,
	  .heading = "Speed and resources",
	  .help = "The zstd level, from 1 to 22 (3), or" },
	{ "frame-size", "SIZE", SETS(SIZE, frame_size), SAVING, .least = AGENT_MIN_FRAME_SIZE,
	  .most = AGENT_MAX_FRAME_SIZE, .agent = true,
	  .help = "The most data that is compressed as one piece (8M)" },
	{ "workers", "N", SETS(COUNT, workers), ARCHIVES, .letter = 'j', .least = 1, .most = AGENT_MAX_WORKERS,
	  .agent = true,
	  .help = "Threads that pack or extract (the usable cores)" },
	{ "connections", "N", SETS(COUNT, connections), ARCHIVES | FOR(DU) | FOR(PRUNE), .least = 1, .most = 256,
	  .agent = true,
	  .help = "Requests in flight at once (8 or more)" },
	{ "part-size", "SIZE", SETS(SIZE, part_size), ARCHIVES, .least = 64 * KIB, .most = 5 * GIB, .agent = true,
	  .help = "The size of each request (8M or more)" },
	{ "memory", "SIZE", SETS(SIZE, memory), ARCHIVES, .least = AGENT_MIN_MEMORY, .most = SIZE_MAX / 4,
	  .agent = true,
	  .help = "The budget for buffers (96M plus 16M a worker)" },
	{ "staging", "MODE", SETS(TEXT, staging), ARCHIVES, .choices = "memory file", .agent = true,
	  .help = "Where bytes wait for the network" },
	{ "spill-dir", "DIR", SETS(TEXT, spill_directory), ARCHIVES, .agent = true,
	  .help = "Where buffers overflow to ($TMPDIR or /var/tmp)" },
	{ "spill-limit", "SIZE", SETS(SIZE, spill_limit), ARCHIVES, .agent = true,
	  .help = "The most to put in --spill-dir (the free space)" },
	{ "state-dir", "DIR", SETS(TEXT, state_directory), ARCHIVES | FOR(PLAN) | FOR(ENV), .agent = true,
	  .help = "Where to note what is unchanged (~/.local/state/cachepipe)" },
	{ "local-cache", "DIR", SETS(TEXT, local_cache), MOVING, .agent = true,
	  .help = "Keep downloads in DIR for this machine's other jobs" },
	{ "local-cache-size", "SIZE", SETS(SIZE, local_cache_size), MOVING, .agent = true,
	  .help = "The size limit of the local cache (10G)" },
	{ "split", "SHARE", SETS(SHARE, split), RESTORING, .choices = "auto off", .agent = true,
	  .help = "Extract as two pipelines, by a share from 0 to 1 or" },
	{ "split-granularity", "N", SETS(COUNT, split_granularity), RESTORING, .least = 1, .agent = true,
	  .help = "Split at a multiple of N entries (1)" },

	{ "json", "FILE", SETS(OUTPUT, json), JOBS, .heading = "Output",
	  .help = "Report in JSON, to standard output or FILE" },
	{ "yaml", ON(yaml), FOR(PLAN), .value = 1,
	  .help = "Print the plan as a .cachepipe.yml to edit" },
	{ "outputs", "FILE", SETS(TEXT, outputs), RESTORING,
	  .help = "Append cache-hit= and the keys, as actions/cache does" },
	{ "trace", "FILE", SETS(TEXT, trace), STORES, .agent = true,
	  .help = "Write each operation and request to FILE" },
	{ "trace-format", "FORMAT", SETS(TEXT, trace_format), STORES, .choices = "ndjson text perfetto",
	  .agent = true,
	  .help = "The trace's format" },
	{ "progress", "WHEN", SETS(TEXT, progress), ARCHIVES, .choices = "auto always never", .agent = true,
	  .help = "When to show progress" },
	{ "quiet", ON(verbosity), JOBS, .letter = 'q', .value = -1, .agent = true,
	  .help = "Print only warnings and errors" },
	{ "verbose", ON(verbosity), JOBS, .letter = 'v', .value = 1, .agent = true,
	  .help = "Print whole keys, lookups and requests too" },

	{ "directory", "DIR", SETS(TEXT, directory), JOBS, .letter = 'C', .heading = "General",
	  .help = "Work in DIR" },
	{ "help", ON(help), ALL, .letter = 'h', .value = 1,
	  .help = "Show the help" },
	{ "version", ON(version), ALL, .letter = 'V', .value = 1,
	  .help = "Show the version, and those of the libraries" },
};
/* clang-format on */

const size_t options_count = COUNT_OF(options_table);
_Static_assert(COUNT_OF(options_table) <= OPTIONS_MAX, "raise OPTIONS_MAX");

bool options_matters(const struct option_spec *option, enum command command)
{
	return (option->commands >> command & 1) != 0;
}

struct options_variable options_variable(const struct option_spec *option)
{
	struct options_variable variable;

	snprintf(variable.name, sizeof(variable.name), "CACHEPIPE_%s", option->name);
	for (char *at = variable.name; *at; at++)
		*at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
	return variable;
}

bool options_has_key(const struct options *options)
{
	return options->command != COMMAND_NONE && !options->automatic &&
	       options_commands[options->command].arguments != ARGUMENTS_OTHER;
}

bool options_moves_archives(const struct options *options)
{
	return (ARCHIVES >> options->command & 1) != 0;
}

bool options_has_paths(const struct options *options)
{
	return options_has_key(options) &&
	       options_commands[options->command].arguments == ARGUMENTS_KEY_AND_PATHS;
}

void options_free(struct options *options)
{
	for (size_t i = 0; i < options_count; i++)
		if (options_table[i].type == OPTION_LIST)
			strings_free((struct strings *)((char *)options + options_table[i].field));
	strings_free(&options->arguments);
	strings_free(&options->copies);
}
