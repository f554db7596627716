#include "cli/options/completions.h"

#include <string.h>

#include "cli/options/options.h"

#define SHELLS "bash zsh fish"

enum offer {
	OFFER_NOTHING,
	OFFER_WORDS,
	OFFER_FILES,
	OFFER_DIRECTORIES,
};

static enum offer offer_for(const struct option_spec *option)
{
	if (option->choices)
		return OFFER_WORDS;
	if (strcmp(option->argument, "FILE") == 0)
		return OFFER_FILES;
	if (strcmp(option->argument, "DIR") == 0 || strcmp(option->argument, "STORE") == 0)
		return OFFER_DIRECTORIES;
	return OFFER_NOTHING;
}

static bool takes_next_word(const struct option_spec *option)
{
	return option->argument && option->type != OPTION_OUTPUT;
}

static void print_commands(FILE *file, unsigned commands, const char *separator)
{
	const char *before = "";

	for (enum command command = 0; command < COMMAND_NONE; command++) {
		if (commands >> command & 1) {
			fprintf(file, "%s%s", before, options_commands[command].name);
			before = separator;
		}
	}
}

/* For the inside of single quotes: a quote becomes `quote`, and each of `special` gets a backslash. */
static void print_quoted(FILE *file, const char *text, const char *quote, const char *special)
{
	for (; *text; text++) {
		if (*text == '\'')
			fputs(quote, file);
		else
			fprintf(file, "%s%c", strchr(special, *text) ? "\\" : "", *text);
	}
}

static void print_bash_value(FILE *file, const struct option_spec *option)
{
	static const char *const actions[] = {
		[OFFER_NOTHING] = "compopt +o default 2>/dev/null",
		[OFFER_FILES] = ":",
		[OFFER_DIRECTORIES] = "compopt +o default -o dirnames 2>/dev/null",
	};

	fprintf(file, "\t--%s", option->name);
	if (option->letter)
		fprintf(file, " | -%c", option->letter);
	if (option->choices)
		fprintf(file, ") words='%s' ;;\n", option->choices);
	else
		fprintf(file, ") %s; return 0 ;;\n", actions[offer_for(option)]);
}

static void print_bash_words(FILE *file, enum command command)
{
	fprintf(file, "\t\t%s:-*) words='", command == COMMAND_NONE ? "" : options_commands[command].name);
	for (size_t i = 0; i < options_count; i++)
		if (options_matters(&options_table[i], command))
			fprintf(file, " --%s", options_table[i].name);
	fputs("' ;;\n", file);
}

static void print_bash(FILE *file)
{
	fputs("# shellcheck shell=bash\n"
	      "_cachepipe() {\n"
	      "\tlocal current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
	      "\tlocal command='' words='' word\n"
	      "\tCOMPREPLY=()\n"
	      "\tfor word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
	      "\t\tcase $word in\n"
	      "\t\t--) return 0 ;;\n\t\t",
	      file);
	print_commands(file, ~0U, " | ");
	fputs(") command=${command:-$word} ;;\n"
	      "\t\tesac\n"
	      "\tdone\n"
	      "\t# Bash splits --option=value into three words.\n"
	      "\tif [[ $current == = ]]; then\n"
	      "\t\tcurrent=\n"
	      "\telif [[ $previous == = ]]; then\n"
	      "\t\tprevious=${COMP_WORDS[COMP_CWORD - 2]}\n"
	      "\tfi\n"
	      "\tcase $previous in\n",
	      file);
	for (size_t i = 0; i < options_count; i++)
		if (takes_next_word(&options_table[i]))
			print_bash_value(file, &options_table[i]);
	fputs("\t*)\n\t\tcase $command:$current in\n", file);
	for (enum command command = 0; command <= COMMAND_NONE; command++)
		print_bash_words(file, command);
	fputs("\t\tcompletions:*) words='" SHELLS "' ;;\n\t\t:* | help:*) words='", file);
	print_commands(file, ~0U, " ");
	fputs("' ;;\n"
	      "\t\tesac\n"
	      "\t\t;;\n"
	      "\tesac\n"
	      "\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
	      "}\n"
	      "complete -o default -F _cachepipe cachepipe\n",
	      file);
}

static void print_zsh_option(FILE *file, const struct option_spec *option, bool by_letter)
{
	static const char *const actions[] = {
		[OFFER_NOTHING] = " ", [OFFER_FILES] = "_files", [OFFER_DIRECTORIES] = "_files -/"
	};

	fprintf(file, " \\\n\t\t\t'%s", option->type == OPTION_LIST ? "*" : "");
	if (by_letter)
		fprintf(file, "-%c%s[", option->letter, option->argument ? "+" : "");
	else if (option->type == OPTION_OUTPUT)
		fprintf(file, "--%s=-[", option->name);
	else
		fprintf(file, "--%s%s[", option->name, option->argument ? "=" : "");
	print_quoted(file, option->help, "'\\''", "[]:");
	fputc(']', file);
	if (option->argument)
		fprintf(file, "%s:%s:", option->type == OPTION_OUTPUT ? ":" : "", option->argument);
	if (option->choices) {
		fputc('(', file);
		print_quoted(file, option->choices, "", ":");
		fputc(')', file);
	} else if (option->argument) {
		fputs(actions[offer_for(option)], file);
	}
	fputc('\'', file);
}

static void print_zsh_command(FILE *file, enum command command)
{
	fprintf(file, "\t%s)\n\t\t_arguments -s -S", options_commands[command].name);
	for (size_t i = 0; i < options_count; i++) {
		if (!options_matters(&options_table[i], command))
			continue;
		print_zsh_option(file, &options_table[i], false);
		if (options_table[i].letter)
			print_zsh_option(file, &options_table[i], true);
	}
	if (command == COMMAND_COMPLETIONS)
		fputs(" '1:shell:(" SHELLS ")'", file);
	else if (command == COMMAND_HELP)
		fputs(" '1:command:{_describe command actions}'", file);
	else
		fputs(options_commands[command].arguments == ARGUMENTS_KEY_AND_PATHS
			      ? " '1: :_guard \"^-*\" key' '*:path:_files'"
			      : " '*: :_guard \"^-*\" key'",
		      file);
	fputs("\n\t\t;;\n", file);
}

static void print_zsh(FILE *file)
{
	fputs("#compdef cachepipe\n\n_cachepipe() {\n\tlocal -a actions=(\n", file);
	for (enum command command = 0; command < COMMAND_NONE; command++) {
		fprintf(file, "\t\t'%s:", options_commands[command].name);
		print_quoted(file, options_commands[command].summary, "'\\''", "");
		fputs("'\n", file);
	}
	fputs("\t)\n"
	      "\tif ((CURRENT == 2)); then\n"
	      "\t\t_describe command actions\n"
	      "\t\treturn\n"
	      "\tfi\n"
	      "\tshift words\n"
	      "\t((CURRENT--))\n"
	      "\tlocal dashes=${words[(i)--]}\n"
	      "\tif [[ $words[1] == run ]] && ((dashes < CURRENT)); then\n"
	      "\t\tshift $dashes words\n"
	      "\t\t((CURRENT -= dashes))\n"
	      "\t\t_normal\n"
	      "\t\treturn\n"
	      "\tfi\n"
	      "\tcase $words[1] in\n",
	      file);
	for (enum command command = 0; command < COMMAND_NONE; command++)
		print_zsh_command(file, command);
	fputs("\tesac\n}\n\n"
	      "if [[ $funcstack[1] == _cachepipe ]]; then\n"
	      "\t_cachepipe \"$@\"\n"
	      "else\n"
	      "\tcompdef _cachepipe cachepipe\n"
	      "fi\n",
	      file);
}

static void print_fish_option(FILE *file, const struct option_spec *option)
{
	static const char *const actions[] = { [OFFER_NOTHING] = " -x",
					       [OFFER_FILES] = " -r -F",
					       [OFFER_DIRECTORIES] =
						       " -x -a '(__fish_complete_directories)'" };

	fputs("complete -c cachepipe", file);
	if (!options_matters(option, COMMAND_NONE)) {
		fputs(" -n '__fish_seen_subcommand_from ", file);
		print_commands(file, option->commands, " ");
		fputc('\'', file);
	}
	fprintf(file, " -l %s", option->name);
	if (option->letter)
		fprintf(file, " -s %c", option->letter);
	if (option->choices)
		fprintf(file, " -x -a '%s'", option->choices);
	else if (takes_next_word(option))
		fputs(actions[offer_for(option)], file);
	fputs(" -d '", file);
	print_quoted(file, option->help, "\\'", "\\");
	fputs("'\n", file);
}

static void print_fish(FILE *file)
{
	for (enum command command = 0; command < COMMAND_NONE; command++) {
		fprintf(file,
			"complete -c cachepipe -f -n '__fish_use_subcommand; or __fish_seen_subcommand_from "
			"help' -a %s -d '",
			options_commands[command].name);
		print_quoted(file, options_commands[command].summary, "\\'", "\\");
		fputs("'\n", file);
	}
	fputs("complete -c cachepipe -f -n '__fish_seen_subcommand_from completions' -a '" SHELLS "'\n",
	      file);
	for (size_t i = 0; i < options_count; i++)
		print_fish_option(file, &options_table[i]);
}

bool completions_print(FILE *file, const char *shell, struct error *error)
{
	if (strcmp(shell, "bash") == 0)
		print_bash(file);
	else if (strcmp(shell, "zsh") == 0)
		print_zsh(file);
	else if (strcmp(shell, "fish") == 0)
		print_fish(file);
	else
		return fail(error, ERROR_USAGE, "there are no completions for '%s' (choose from: " SHELLS ")",
			    shell);
	return true;
}
