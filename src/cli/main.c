#include "cli/commands/describe.h"
#include "cli/commands/keys.h"
#include "cli/commands/plan.h"
#include "cli/commands/run.h"
#include "cli/commands/transfer.h"
#include "cli/options/completions.h"
#include "cli/options/help.h"
#include "cli/options/parse.h"
#include "cli/output/log.h"
#include "cli/private_keys.h"
#include "cli/process/process.h"
#include "cli/session.h"

static int (*const commands[])(struct session *) = {
	[COMMAND_SAVE] = transfer_command,    [COMMAND_RESTORE] = transfer_command,
	[COMMAND_VERIFY] = transfer_command,  [COMMAND_EXPORT] = transfer_command,
	[COMMAND_INSPECT] = describe_command, [COMMAND_PLAN] = plan_command,
	[COMMAND_ENV] = plan_print_variables, [COMMAND_LS] = keys_list,
	[COMMAND_DU] = keys_measure,          [COMMAND_RM] = keys_remove,
	[COMMAND_PRUNE] = keys_prune,         [COMMAND_KEY] = keys_print,
};

/* The commands that only talk about cachepipe. */
static bool explain(const struct options *options, struct error *error)
{
	enum command topic = options->help ? options->command : COMMAND_NONE;

	if (options->version) {
		help_print_version(stdout);
		return true;
	}
	if (!options->help && options->command == COMMAND_COMPLETIONS)
		return completions_print(stdout, options->arguments.items[0], error);
	if (!options->help && options->arguments.count > 0 &&
	    !parse_command(options->arguments.items[0], &topic, error))
		return false;
	help_print(stdout, topic);
	return true;
}

static int dispatch(struct session *session)
{
	const struct options *options = session->options;
	enum command command = options->command;
	struct error error;

	if (options->help || options->version || command == COMMAND_COMPLETIONS || command == COMMAND_HELP)
		return explain(options, &error) ? STATUS_DONE : session_fail(session, command, &error);
	if (command == COMMAND_KEYGEN)
		return private_keys_generate(&error) ? STATUS_DONE : session_fail(session, command, &error);
	if (command == COMMAND_RUN)
		return run_command(session);
	return session_open(session, &error) ? commands[command](session)
					     : session_fail(session, command, &error);
}

int main(int argc, char **argv)
{
	struct options options;
	struct session session;
	struct error error;

	if (argc < 2) {
		help_print(stderr, COMMAND_NONE);
		return STATUS_USAGE;
	}
	process_init();

	bool understood = parse(argv, &options, &error);

	private_keys_hide(&options);
	log_init(options.verbosity);
	session_init(&session, &options);

	int status = understood ? dispatch(&session) : session_refuse(&session, &error);

	status = session_close(&session, status);
	options_free(&options);
	return status;
}
