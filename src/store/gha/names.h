/*
 * Objects as the entries of GitHub's cache. The service ignores case, forbids commas, takes every key for
 * a prefix too, and never replaces an entry. So an entry's name is
 *
 *	cachepipe-PATH~GENERATION
 *
 * PATH is the store's prefix and the key, with "!a" for "A" and "=2c" for a comma or any other odd byte.
 * It never holds a "~", so all up to there, the stem, is a prefix of that one object's names. An object is
 * replaced by saving another generation, since the service offers the newest. A PATH that is too long is
 * cut, and ends in "+" and the key's SHA-256.
 *
 * Only the entries of one "version" can match each other. Each store has its own, as do its packs.
 */
#pragma once

#include "cachepipe/base/digest.h"
#include "store/call.h"

/* The service's limit. */
#define GHA_NAME_LIMIT 512

/* The characters that a stem leaves room for. */
#define GHA_GENERATION_LIMIT 16

struct gha_name {
	char text[GHA_NAME_LIMIT + 1];
};

struct gha_version {
	char text[2 * DIGEST_SIZE + 1];
};

bool gha_version_of(const struct store *store, struct gha_version *version, struct error *error);

bool gha_stem(const struct store *store, const char *key, struct gha_name *stem, struct error *error);

/*
 * What the stems of all keys that start with `prefix` start with. If it is cut, so may those of other keys.
 */
struct gha_name gha_prefix(const struct store *store, const char *prefix);

bool gha_name_starts_with(const struct gha_name *name, const struct gha_name *start);

/* Whether only the entry itself can tell its whole key. */
bool gha_name_is_cut(const struct gha_name *name);

/* The key that a whole name was made from, if it was made here: compare with its stem before believing it. */
void gha_key_in(const struct store *store, const struct gha_name *name, char key[KEY_LIMIT + 1]);
