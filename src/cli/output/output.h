/* A file that an option names for us to write. A zeroed one is not wanted, and takes anything silently. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "cachepipe/base/error.h"

struct output {
	FILE *file;
	const char *name;
	bool is_stdout;
	int failure; /* The first `errno`. */
};

/* `name` may be NULL, or "-" for standard output. One that cannot be written is ERROR_USAGE. */
bool output_open(struct output *output, const char *option, const char *name, bool append,
		 struct error *error);

/* Writes `value` as one line, and takes it over. NULL counts as running out of memory. */
void output_json(struct output *output, json_t *value);

/* The same for a piece of a larger document, after the text `before`. */
void output_json_part(struct output *output, const char *before, json_t *value);

/* Fails if anything that was written has been lost. */
bool output_close(struct output *output, struct error *error);
