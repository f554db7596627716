/* The names in one directory, read whole so that no descriptor stays open while a walk is below it. */
#pragma once

#include "cachepipe/base/buffer.h"

struct listing_item {
	const char *name;
	bool is_directory;
	bool is_regular; /* False too where the file system does not say. */
};

/* Starts zeroed, and can be reused. */
struct listing {
	struct listing_item *items;
	size_t count, capacity;
	struct buffer names;
};

/* Lists the directory `fd`, without "." and "..", in no order. Failure empties it, and sets `errno`. */
bool listing_read(struct listing *listing, int fd);
bool listing_read_path(struct listing *listing, const char *path);

/* By the bytes of the names. */
void listing_sort(struct listing *listing);

/* In a sorted listing. */
bool listing_has(const struct listing *listing, const char *name);

void listing_free(struct listing *listing);
