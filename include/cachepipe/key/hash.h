/* The digests in a key. Stored keys depend on these definitions, so they must never change. */
#pragma once

#include "cachepipe/fs/path/place.h"
#include "cachepipe/key/key.h"

#define KEY_HASH_LENGTH 32

/*
 * Hashes the files that match any of `globs`, less those that a "!RULE" among them leaves out: the first 32
 * digits of the SHA-256 of what `sha256sum --zero` prints for the files' names, each once, in byte order.
 *
 * If no file matches, the hash is "none" where they are `optional`, and otherwise the error is ERROR_USAGE.
 */
bool key_hash_files(const struct strings *globs, bool optional, const struct key_context *context,
		    char hash[KEY_HASH_LENGTH + 1], struct error *error);

/*
 * Adds the names of the files that `key_hash_files` would hash, in byte order. It is no error if there are
 * none.
 */
bool key_list_files(const struct strings *globs, const struct places *places,
		    const struct key_context *context, struct strings *names, struct error *error);

/*
 * Gives 12 digits for the names that the PATHs have in an archive. Each name counts once, in byte order, so
 * it does not matter how or in which order the PATHs were typed.
 */
bool key_hash_paths(const struct key_context *context, char hash[KEY_HASH_LENGTH + 1], struct error *error);

/* Gives 12 digits for the working directory's absolute path, without symlinks. */
bool key_hash_workspace(const struct key_context *context, char hash[KEY_HASH_LENGTH + 1],
			struct error *error);
