/*
 * Caches that share sources. A cache, here, is a list of PATHs, whatever key it is saved under.
 *
 * The times that the sources have now are safe for the outputs that are there now: a build or a restore has
 * seen to that. A later time is safe too. So while another cache has outputs, it *holds* its sources, and a
 * restore may only move their times forward. That makes the latest time win, in any order.
 *
 * A cache may also turn up with outputs after another has put times back. It is then *exposed*, and unless
 * its restore replaces those outputs altogether, all its sources are made new.
 */
#pragma once

#include "sources/source_registry.h"

/* What the registry says of one cache, besides its PATHs and sources. */
struct sharer {
	/* It has outputs outside the checkout, which another container may not see. */
	bool is_filled_outside;
	bool has_put_back;
	bool is_exposed;
	int64_t newest; /* The latest time among the outputs that it last restored. */
};

struct sharing {
	struct site *site;
	char id[2 * 8 + 1];
	struct sharer own;
	bool is_filled; /* Its own PATHs. */

	struct {
		struct source_registry *items; /* Several, if the sources lie in several checkouts. */
		size_t count, capacity;
	} registries;
	struct strings held; /* The roots that other caches hold. */
	char holder[256];    /* A PATH of one of those, for people. */

	/* Of the kind ERROR_NONE, unless a registry cannot be kept. Then no time may go back. */
	struct error failure;
};

/*
 * Reads the registries, and leaves the other caches' PATHs out of the site. With `to_write`, it first waits
 * for their locks. Close the sharing whatever the result.
 */
bool sharing_open(struct sharing *sharing, struct site *site, bool to_write, struct error *error);
void sharing_close(struct sharing *sharing);

bool sharing_is_held(const struct sharing *sharing, const char *path);

/*
 * Looks at this cache's PATHs again, and writes `own` to the registries. A failure to is kept in `failure`.
 */
bool sharing_write(struct sharing *sharing, struct error *error);

/* The record of the sources as this cache's last restore found them. Reading is false if there is none. */
void sharing_keep_record(struct sharing *sharing, const struct buffer *record);
bool sharing_read_record(const struct sharing *sharing, struct buffer *record);
