/*
 * Reading the markers that restores place; see protocol.h. The text of a marker is a line with a name for the
 * restore that placed it, and then a line for each thing that it covers:
 *
 *	0000000000000000 .	the directory, with all below it
 *	5c1f09e2a4b7d631 *.o	the files in it that match a glob
 *
 * The number is a digest of what that restore was told to leave out, or 0. A marker that cannot be read, as
 * a crash may leave one, covers the directory.
 */
#pragma once

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/listing.h"
#include "cachepipe/fs/protocol.h"
#include "fs/share/claim.h"

#define MARKER_DIGEST_LENGTH 16
#define MARKER_WHOLE_TREE "."

struct marker {
	struct claim_view claim;
	struct strings lines; /* What it covers. */
};

/* Sets `errno` on failure. Close the marker whatever the result. */
bool marker_read(int directory, enum claim_intent intent, struct marker *marker);
void marker_close(struct marker *marker);

/* Whether a running restore placed it, other than the one named `self`, which may be NULL. */
bool marker_is_anothers_turn(const struct marker *marker, const char *self);

static inline const char *marker_glob(const char *line)
{
	return line + MARKER_DIGEST_LENGTH + 1;
}

/* Whether it covers the directory, or any of the files in a listing of that. */
bool marker_covers_any(const struct marker *marker, const struct listing *listing);

/* These wait until a directory has no live marker. */
bool marker_wait_in(int directory, struct cancel *cancel, struct error *error);
bool marker_wait(const char *path, struct cancel *cancel, struct error *error);

/* A search for the markers that cover each of many PATHs. Set `self`, and zero the rest. */
struct marker_search {
	const char *self;    /* A restore whose own markers do not count; it looks only for live ones. */
	const char *cleared; /* The last path without any. What lies above it is not searched again. */

	char *directory; /* Where one was found, or NULL. The caller frees it. */
	bool is_live;
};

/* Looks in and above the resolved `path`, which need not exist. */
bool marker_search(struct marker_search *search, const char *path, struct error *error);

/* The error for a dead marker in the directory `path`. */
bool marker_fail(const char *path, enum error_kind kind, struct error *error);
