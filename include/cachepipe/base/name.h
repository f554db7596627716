/*
 * The names of entries in an archive: relative, with single slashes, and with no "." or ".." in them. The
 * working directory itself is ".". What lies outside it has a reserved name, which starts with an anchor:
 *
 *	.cachepipe/home/.m2	~/.m2
 *	.cachepipe/up/2/out	../../out
 *	.cachepipe/root/opt	/opt
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"

/* In bytes, for names and for the text of symlinks: what one system call can take. */
#define NAME_LIMIT 4095
#define NAME_COMPONENT_LIMIT 255

/* In bytes, for the key that an archive is stored under. */
#define KEY_LIMIT 512

#define NAME_HOME ".cachepipe/home"
#define NAME_UP ".cachepipe/up"
#define NAME_ROOT ".cachepipe/root"

bool name_is_valid(const char *name);
bool name_is_reserved(const char *name);

/* The length of the anchor that starts a name; 0 for the working directory. */
size_t name_anchor_length(const char *name);

/* The order of an archive: depth first, siblings by their bytes, and reserved names after all others. */
int name_compare(const char *a, const char *b);

/* For qsort and bsearch, over pointers to names or structs that start with one. */
int name_compare_indirect(const void *a, const void *b);

/* `name` relative to `top`, which is "." for `top` itself; NULL if it lies outside. */
const char *name_within(const char *name, const char *top);

/*
 * The item that `name` lies within, or NULL. Items are `size` bytes, start with a pointer to a name, are in
 * order and do not overlap.
 */
void *name_find_top(const char *name, const void *items, size_t count, size_t size);

const char *name_leaf(const char *name);

/* Adds a relative name to the one in `buffer`. Either of them may be ".". */
void name_append(struct buffer *buffer, const char *relative);

/* The same as a new string. `top` may also be an absolute path. */
char *name_join(const char *top, const char *relative);

/* Of the first `length` bytes. It decides where frames are cut, so a change changes what saves write. */
uint64_t name_hash(const char *name, size_t length, uint64_t seed);

/* Returns the name as a person would type it, such as "~/.m2", in a new string. */
char *name_typed(const char *name);
