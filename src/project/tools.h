/* Asking the agent's tools for their versions and directories. No shell is involved. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

/* Runs each command once in each directory. Set the first two fields, and zero the rest. */
struct tools {
	struct cancel *cancel;
	const struct warnings *warnings;

	struct {
		struct answer *items;
		size_t count, capacity;
	} answers;
	struct strings silent; /* The programs that were given up on, which are asked nothing more. */
};

/*
 * What `command` prints in `directory`: on standard output, or failing that on standard error. The text stays
 * in `tools`. A command that is missing, fails or takes too long is ERROR_FAILED.
 */
const char *tools_ask(struct tools *tools, const char *directory, const char *command, struct error *error);

/* Drops the answers, so that the tools are asked anew. */
void tools_forget(struct tools *tools);

void tools_free(struct tools *tools);
