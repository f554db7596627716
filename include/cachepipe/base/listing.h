/* The names in one directory, read whole so that no descriptor stays open while a walk is below it. */
#pragma once

#include "cachepipe/base/buffer.h"

struct listing_item {
	const char *name;
	bool is_directory;
	bool is_regular; /* It is also false where the file system does not say. */
};

/* A listing starts zeroed, and can be filled again and again. */
struct listing {
	struct listing_item *items;
	size_t count, capacity;
	struct buffer names;
};

/* Lists the directory `fd`, without "." and "..", in no order. Failure empties it, and sets `errno`. */
bool listing_read(struct listing *listing, int fd);
bool listing_read_path(struct listing *listing, const char *path);

/* Sorts the items by the bytes of their names. */
void listing_sort(struct listing *listing);

/* Whether the listing, which must be sorted, has this name. */
bool listing_has(const struct listing *listing, const char *name);

void listing_free(struct listing *listing);
