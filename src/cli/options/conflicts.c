#include "cli/options/conflicts.h"

#include <string.h>
#include <unistd.h>

#include "cachepipe/store/store.h"

static bool is_dash(const char *text)
{
	return text && strcmp(text, "-") == 0;
}

static bool key_is_pipe(const struct options *options)
{
	return options_has_key(options) && options->arguments.count > 0 &&
	       is_dash(options->arguments.items[0]);
}

static bool exports_to_pipe(const struct options *options)
{
	return options->command == COMMAND_EXPORT && options->arguments.count > 1 &&
	       is_dash(options->arguments.items[1]);
}

const char *conflicts_stdout_owner(const struct options *options)
{
	if (options->command == COMMAND_RUN)
		return "the command";
	if (options->yaml)
		return "the YAML";
	if (exports_to_pipe(options))
		return "the archive";
	return options->command == COMMAND_SAVE && key_is_pipe(options) ? "the archive" : NULL;
}

static bool check_automatic(const struct options *options, struct error *error)
{
	const char *extra = NULL;

	if (options->command == COMMAND_RUN && (!options->program || !options->program[0]))
		return fail(error, ERROR_USAGE,
			    "run needs a command after -- (usage: cachepipe run --auto -- COMMAND [ARG...])");
	if (options->arguments.count > 0)
		extra = "KEY or PATH";
	else if (options->fallbacks.count > 0)
		extra = "--fallback";
	else if (options->path_lists.count > 0)
		extra = "--paths-from";
	else if (options->excludes.count > 0)
		extra = "--exclude";
	else if (options->sources.count > 0)
		extra = "--sources";
	else if (options->units.count > 0)
		extra = "--entry";
	else if (options->keep_unused)
		extra = "--keep-unused";
	return !extra ||
	       fail(error, ERROR_USAGE, "--auto%s takes no %s (describe the caches in .cachepipe.yml)",
		    options->config || options->only.count > 0 ? ", which --config and --only imply," : "",
		    extra);
}

static bool check_arguments(const struct options *options, struct error *error)
{
	const struct command_spec *command = &options_commands[options->command];
	bool saves = options->command == COMMAND_SAVE || options->command == COMMAND_RUN;
	const char *problem = NULL;

	if (options->automatic && !options_only_plans(options))
		return check_automatic(options, error);
	if (options->command == COMMAND_EXPORT && options->arguments.count == 1)
		problem = "needs a FILE, or - for standard output";
	else if (options->arguments.count < command->least)
		problem = options_has_key(options) ? "needs a KEY" : "needs an argument";
	else if (options->arguments.count > command->most)
		problem = "was given too many arguments";
	else if (options->command == COMMAND_RUN && (!options->program || !options->program[0]))
		problem = "needs a command after --";
	else if (saves && options->arguments.count < 2 && options->path_lists.count == 0)
		problem = "needs a PATH, or --paths-from";
	return !problem || fail(error, ERROR_USAGE, "%s %s (usage: cachepipe %s %s)", command->name, problem,
				command->name, command->synopsis);
}

static bool check_pipe(const struct options *options, struct error *error)
{
	if (options->command == COMMAND_RUN || options->command == COMMAND_RM ||
	    options->command == COMMAND_KEY)
		return fail(error, ERROR_USAGE, "%s needs a key, not '-'",
			    options_commands[options->command].name);
	if (options->command == COMMAND_SAVE)
		return !isatty(STDOUT_FILENO) ||
		       fail(error, ERROR_USAGE,
			    "will not write an archive to a terminal (redirect the output)");
	if (options->command == COMMAND_RESTORE && options->split != OPTIONS_SPLIT_OFF)
		return fail(error, ERROR_USAGE,
			    "--split needs a store that can seek, and standard input cannot");
	for (size_t i = 0; i < options->path_lists.count; i++)
		if (is_dash(options->path_lists.items[i]))
			return fail(error, ERROR_USAGE,
				    "the archive and --paths-from cannot both be standard input");
	return !isatty(STDIN_FILENO) ||
	       fail(error, ERROR_USAGE, "will not read an archive from a terminal (redirect the input)");
}

static bool check_key(const struct options *options, struct error *error)
{
	for (size_t i = 1; options->command == COMMAND_RM && i < options->arguments.count; i++)
		if (is_dash(options->arguments.items[i]))
			return check_pipe(options, error);
	if (!options_has_key(options) || !store_is_location(options->arguments.items[0]))
		return true;
	if (options->fallbacks.count > 0)
		return fail(error, ERROR_USAGE, "--fallback needs a key, but KEY names one object");
	return !key_is_pipe(options) || check_pipe(options, error);
}

/* A signature is for one key, so that a cache cannot be copied under another. */
static bool check_signed_as(const struct options *options, struct error *error)
{
	bool signs_or_checks = options->sign_key || options->trusted.count > 0;
	bool names_one_object =
		options->arguments.count > 0 && store_is_location(options->arguments.items[0]);

	if (options->signed_as && !names_one_object)
		return fail(error, ERROR_USAGE,
			    "--signed-as is for a pipe or a URL: a key is signed as itself");
	if (options_moves_archives(options) && names_one_object && signs_or_checks && !options->signed_as)
		return fail(error, ERROR_USAGE,
			    "a pipe or a URL has no key to be signed for (give one with --signed-as KEY)");
	return true;
}

static bool has_rule_to_prune_by(const struct options *options)
{
	return options->older_than >= 0 || options->unused_for >= 0 || options->max_size != UINT64_MAX ||
	       options->keep_newest != UINT64_MAX;
}

bool conflicts_check(const struct options *options, struct error *error)
{
	const char *owner = conflicts_stdout_owner(options);

	if (!check_arguments(options, error) || !check_key(options, error))
		return false;
	if (!check_signed_as(options, error))
		return false;
	if (exports_to_pipe(options) && isatty(STDOUT_FILENO))
		return fail(error, ERROR_USAGE,
			    "will not write an archive to a terminal (redirect the output)");
	if (owner && is_dash(options->json))
		return fail(error, ERROR_USAGE, "standard output is taken by %s: use --json=FILE", owner);
	if (options->skip_on_hit && options->save_on_failure)
		return fail(
			error, ERROR_USAGE,
			"--skip-on-hit cannot be combined with --save-on-failure: "
			"what a failed command left would be a hit, and the command would never run again");
	if (options->clean && options->keep_existing)
		return fail(error, ERROR_USAGE,
			    "--keep-existing cannot be combined with --clean, which removes what is there");
	if (options->clean && !options->automatic && options->arguments.count < 2 &&
	    options->path_lists.count == 0)
		return fail(error, ERROR_USAGE, "--clean needs the PATHs that it may remove files from");
	if (options->per_cache && options->keep_newest == UINT64_MAX)
		return fail(error, ERROR_USAGE,
			    "--per-cache needs --keep-newest, which it applies to each cache");
	if (options->command == COMMAND_PRUNE && !has_rule_to_prune_by(options))
		return fail(error, ERROR_USAGE,
			    "prune needs --older-than or --max-size, or else --unused-for or --keep-newest");
	return true;
}
