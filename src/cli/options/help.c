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
	"KEY expands {os}, {arch}, {env:NAME}, {hash:GLOB[,GLOB...]}, {hash?:GLOB}, {paths},\n"
	"{workspace}, {branch}, {base-branch} and {commit}. The URL of one object may stand in\n"
	"its place, or - for a pipe in save, restore, inspect and verify.\n";

static void print_overview(FILE *file)
{
	fputs("cachepipe saves and restores CI caches, and says what it waited for.\n\n"
	      "Usage: cachepipe COMMAND [OPTIONS] [ARGUMENTS]\n\nCommands:\n",
	      file);
	for (enum command command = 0; command < COMMAND_NONE; command++)
		fprintf(file, "  %-13s%s\n", options_commands[command].name,
			options_commands[command].summary);
	fprintf(file,
		"\n%s\nExample:\n  export CACHEPIPE_STORE=s3://ci-cache/myrepo   # or leave it, for a local "
		"store\n"
		"  cachepipe run --auto -- cargo test            # finds the project's caches itself\n"
		"  %s\n\n"
		"Exit status: 0 done (a miss too), 1 failed, 2 usage error, 3 no match under\n"
		"--fail-on-miss, 4 failed with the destination partly updated.\n\n"
		"See cachepipe COMMAND --help for the options, --version, and man cachepipe.\n",
		keys, options_commands[COMMAND_RUN].example);
}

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
	fputs("\n* Also read from the environment: --spill-dir is CACHEPIPE_SPILL_DIR, and so on.\n"
	      "  --no-NAME turns off a switch that is on there.\n",
	      file);
}

void help_print(FILE *file, enum command command)
{
	if (command == COMMAND_NONE) {
		print_overview(file);
		return;
	}

	const struct command_spec *spec = &options_commands[command];

	fprintf(file, "Usage: cachepipe %s %s\n\n%s\n", spec->name, spec->synopsis, spec->description);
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
