#include "cli/options/help.h"

#include <archive.h>
#include <expat.h>
#include <jansson.h>
#include <openssl/crypto.h>
#include <string.h>
#include <yaml.h>
#include <zlib.h>
#include <zstd.h>

#include "cachepipe/job/job.h"

#define HELP_COLUMN 32

static const char keys[] =
	"A KEY names a cache, and may hold {os}, {arch}, {env:NAME}, {hash:GLOB[,GLOB...]},\n"
	"{hash?:GLOB}, {paths}, {workspace}, {branch}, {base-branch} and {commit}. It may also be\n"
	"the URL of one object, or - for a pipe in save, restore, inspect and verify.\n";

static const char variables[] = "* Also read from the environment: --store is CACHEPIPE_STORE, and so on.\n"
				"  --no-NAME turns off a switch that is on there.\n";

static void print_option(FILE *file, const struct option_spec *option)
{
	int width = option->letter ? fprintf(file, "  -%c, --%s", option->letter, option->name)
				   : fprintf(file, "      --%s", option->name);

	if (option->type == OPTION_OUTPUT)
		width += fprintf(file, "[=%s]", option->argument);
	else if (option->argument)
		width += fprintf(file, " %s", option->argument);
	fprintf(file, "%*s%s%s", HELP_COLUMN - width, option->agent ? "* " : "", option->help,
		option->choices ? ": " : "");
	for (const char *at = option->choices; at && *at; at++)
		fputc(*at == ' ' ? '|' : *at, file);
	fputc('\n', file);
}

static void print_options(FILE *file, enum command command)
{
	const char *heading = NULL;

	for (size_t i = 0; i < options_count; i++) {
		const struct option_spec *option = &options_table[i];

		if (option->heading)
			heading = option->heading;
		if (!options_matters(option, command))
			continue;
		if (heading)
			fprintf(file, "\n%s:\n", heading);
		heading = NULL;
		print_option(file, option);
	}
	fprintf(file, "\n%s", variables);
}

static void print_overview(FILE *file)
{
	fputs("cachepipe saves and restores CI caches. Put it in front of a build:\n\n"
	      "  export CACHEPIPE_STORE=s3://ci-cache/myrepo   # or leave it unset, for a local store\n"
	      "  cachepipe run --auto -- cargo test            # finds the project's caches itself\n\n"
	      "Usage: cachepipe COMMAND [OPTIONS] [ARGUMENTS]\n\nCommands:\n",
	      file);
	for (enum command command = 0; command < COMMAND_NONE; command++)
		fprintf(file, "  %-13s%s\n", options_commands[command].name,
			options_commands[command].summary);

	fprintf(file, "\n%s:\n", options_table[0].heading);
	for (size_t i = 0; i == 0 || !options_table[i].heading; i++)
		print_option(file, &options_table[i]);
	fprintf(file,
		"\n%s\n"
		"Exit status: 0 done (a miss too), 1 failed, 2 usage error, 3 no match under\n"
		"--fail-on-miss, 4 failed with the destination partly updated.\n\n"
		"cachepipe help COMMAND lists all the options of a command, and man cachepipe explains "
		"them.\n",
		variables);
}

void help_print(FILE *file, enum command command)
{
	if (command == COMMAND_NONE) {
		print_overview(file);
		return;
	}

	const struct command_spec *spec = &options_commands[command];

	fprintf(file, "Usage: cachepipe %s %s\n", spec->name, spec->synopsis);
	if (spec->auto_synopsis)
		fprintf(file, "   or: cachepipe %s %s\n", spec->name, spec->auto_synopsis);
	fprintf(file, "\n%s\n", spec->description);
	if (strstr(spec->synopsis, "KEY"))
		fprintf(file, "\n%s", keys);
	if (strstr(spec->synopsis, "OPTIONS"))
		print_options(file, command);
	fprintf(file, "\nExample:\n  %s\n", spec->example);
}

void help_print_version(FILE *file)
{
	XML_Expat_Version expat = XML_ExpatVersionInfo();

	fprintf(file, "cachepipe %s\n", CACHEPIPE_VERSION);
	fprintf(file, "libzstd %s\n%s\n", ZSTD_versionString(), archive_version_string());
	fprintf(file, "libcurl %s\n", store_libcurl_version());
	fprintf(file, "OpenSSL %s\n", OpenSSL_version(OPENSSL_VERSION_STRING));
	fprintf(file, "expat %d.%d.%d\n", expat.major, expat.minor, expat.micro);
	fprintf(file, "libyaml %s\n", yaml_get_version_string());
	fprintf(file, "jansson %s\nzlib %s\n", jansson_version_str(), zlibVersion());
}
