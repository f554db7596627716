/*
 * The PATHs that an archive's save was asked for. There may be thousands, so they are found by their stems:
 * the text before the first wildcard, with which every name that they cover must start.
 */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/table.h"

/* Starts zeroed. */
struct asked {
	const struct strings *paths;
	struct table by_stem; /* One more than the index of the first PATH with that stem. */
	size_t *next;         /* The same for the next one, or 0. */
	size_t longest_stem;
};

/* False means out of memory. `paths` must outlive it. */
bool asked_open(struct asked *asked, const struct strings *paths);
void asked_free(struct asked *asked);

/* The length of a PATH's stem. */
size_t asked_stem(const char *path);

/* A PATH whose stem starts `name` and for which `suits` holds; or NULL. */
const char *asked_find(const struct asked *asked, const char *name,
		       bool (*suits)(const char *path, const char *name));
