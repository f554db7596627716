/*
 * Keys as the names of objects, relative to their store.
 *
 * A simple key (up to 200 of `A-Z a-z 0-9 . _ -`, with no dot first) is KEY.tar.zst. Any other is written in
 * lower-case base32 without padding and cut into runs of 200 characters; each run gets an "@" in front, a
 * slash joins them, and ".tar.zst" ends the last. So no two keys share a name, no segment passes 255 bytes
 * nor a name 1,024, and keys that start alike have names that start alike. In an encrypted store every name
 * has ".age" after that.
 */
#pragma once

#include <stdbool.h>

#include "cachepipe/store/store.h"

#define NAMING_SUFFIX ".tar.zst"
#define NAMING_ENCRYPTED_SUFFIX ".age"

/* Directories that no key can produce, and that do not start with a dot, which nginx would not list. */
#define NAMING_PACKS "@packs"
#define NAMING_MARKS "@used"
#define NAMING_ENCRYPTED "@age"

struct object_name {
	char text[848];
};

/* A key that is empty, too long or holds a control character is ERROR_USAGE. */
bool naming_encode(const char *key, struct object_name *name, struct error *error);

bool naming_is_simple(const char *key);

/* A new string, or NULL: `name` within `directory`. */
char *naming_join(const char *directory, const char *name);

/* False unless `name` is exactly what some key is written as. */
bool naming_decode(const char *name, char key[KEY_LIMIT + 1]);

/* Whether `segment` is a directory that long keys lie in. */
bool naming_is_directory(const char *segment);

/* What the names of all keys that start with `prefix` start with. Returns how many answers: up to two. */
size_t naming_prefixes(const char *prefix, struct object_name prefixes[2]);
