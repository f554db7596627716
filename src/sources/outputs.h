/* What a cache's PATHs lead to in the file system just now. */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/fs/path/place.h"

/* Starts zeroed. */
struct outputs {
	struct strings paths; /* Absolute, with the globs expanded; also those that do not exist yet. */
	bool are_filled;      /* Something is there, besides empty directories. */
	bool are_filled_outside;
};

/* `typed` are the PATHs, and `top` is what "outside" refers to. Free the outputs whatever the result. */
bool outputs_find(struct outputs *outputs, const struct places *places, const struct strings *typed,
		  const char *top, struct cancel *cancel, struct error *error);
void outputs_free(struct outputs *outputs);

/* Whether a name in a directory is one of those that cachepipe gives its own files. */
bool outputs_is_own_name(const char *leaf);
