/* Asking the agent: variables and tools' answers in a cache's paths and commands. No shell is involved. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

/* Runs each command once in each directory. Set `cancel`, and zero the rest. */
struct tools {
	struct cancel *cancel;
	struct strings questions, answers;
};

/*
 * What `command` prints in `directory`: on standard output, or failing that on standard error. The text stays
 * in `tools`. A command that is missing or fails is ERROR_FAILED.
 */
const char *tools_ask(struct tools *tools, const char *directory, const char *command, struct error *error);
void tools_free(struct tools *tools);

/*
 * Replaces $NAME, ${NAME}, ${NAME:-DEFAULT}, $(COMMAND) and $$. An empty variable counts as unset, and one
 * without a default is then ERROR_FAILED. Returns a new string.
 */
char *expand(const char *text, struct tools *tools, const char *directory, struct error *error);

/* Only checks the syntax. A mistake is ERROR_USAGE. */
bool expand_check(const char *text, struct error *error);
