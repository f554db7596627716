/* Keys, and the templates that make them. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/checkout/revision.h"

/* What templates are expanded against. Set the first group, zero the rest, and free it afterwards. */
struct key_context {
	const char *directory;       /* Globs start here. */
	const struct strings *paths; /* The PATHs as typed, for {paths}; may be NULL. */
	struct cancel *cancel;
	const struct warnings *warnings;
	const struct warnings *details; /* It is told of each file that is hashed; may be NULL. */
	bool follows_no_links;          /* No wildcard leads through a symlink. */
	bool skips_unreadable;          /* Wildcards pass over a directory that this user may not read. */

	struct revision revision; /* Found when a template first needs it. */
};

void key_context_free(struct key_context *context);

/*
 * Expands the placeholders that cachepipe(1) lists, and checks that the result is a valid key. Returns a new
 * string. A bad template is ERROR_USAGE.
 */
char *key_expand(const char *template, struct key_context *context, struct error *error);

/* Expands a fallback and adds it to `prefixes`. It adds two if {base-branch} could be either of two. */
bool key_expand_fallback(const char *template, struct key_context *context, struct strings *prefixes,
			 struct error *error);
