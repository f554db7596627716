/* Variables, tools' answers and the command's options, in a cache's paths and commands. */
#pragma once

#include "project/tools.h"

struct expander {
	struct tools *tools;
	const char *directory;       /* Where the tools run. */
	const struct strings *words; /* Of the job's command; see `expand_split_command`. */
};

/*
 * Returns a new string with these replaced:
 *
 *	$NAME, ${NAME}		a variable; an empty one counts as unset
 *	$(COMMAND)		the first line that a tool prints
 *	$(COMMAND | .FIELD)	a text in the JSON object that it prints
 *	${TOOL --OPTION}	the value that the job's command gives that option of that tool
 *	$$			a dollar sign
 *
 * A value that cannot be had is ERROR_FAILED, unless it has a default, as in ${NAME:-DEFAULT} and
 * ${$(COMMAND):-DEFAULT}.
 */
char *expand(const struct expander *expander, const char *text, struct error *error);

/* Only checks the syntax. A mistake is ERROR_USAGE. */
bool expand_check(const char *text, struct error *error);

/*
 * Adds the words of a command, which may be NULL, and those of any script in it, such as `sh -c` takes. Each
 * sign that ends a command of a script becomes the word ";". This is a good guess, and no shell's parser.
 */
void expand_split_command(char *const *command, struct strings *words);
