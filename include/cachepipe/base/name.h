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

/* The most bytes in a name or in a symlink's text, which is what one system call can take. */
#define NAME_LIMIT 4095
#define NAME_COMPONENT_LIMIT 255

/* The most bytes in the key that an archive is stored under. */
#define KEY_LIMIT 512

#define NAME_HOME ".cachepipe/home"
#define NAME_UP ".cachepipe/up"
#define NAME_ROOT ".cachepipe/root"

bool name_is_valid(const char *name);
bool name_is_reserved(const char *name);

/* Returns the length of the anchor that starts a name, or 0 for a name in the working directory. */
size_t name_anchor_length(const char *name);

/* Compares in an archive's order: depth first, siblings by their bytes, and reserved names last. */
int name_compare(const char *a, const char *b);

/* This form suits qsort and bsearch, over pointers to names or over structs that start with one. */
int name_compare_indirect(const void *a, const void *b);

/* Returns `name` relative to `top`, which is "." for `top` itself, or NULL if it lies outside. */
const char *name_within(const char *name, const char *top);

/*
 * Returns the item that `name` lies within, or NULL. Each item has `size` bytes and starts with a pointer to
 * a name. The items must be in order, and none may lie within another.
 */
void *name_find_top(const char *name, const void *items, size_t count, size_t size);

/* Returns the part of a name after its last slash. */
const char *name_leaf(const char *name);

/* Adds a relative name to the one in `buffer`. Either of them may be ".". */
void name_append(struct buffer *buffer, const char *relative);

/* Joins two names in the same way, into a new string. `top` may also be an absolute path. */
char *name_join(const char *top, const char *relative);

/* Hashes the first `length` bytes. The hash decides where frames are cut, so it must not change. */
uint64_t name_hash(const char *name, size_t length, uint64_t seed);

/* Returns the name as a person would type it, such as "~/.m2", in a new string. */
char *name_typed(const char *name);
