/* The digests in a key. Stored keys depend on these definitions, so they must never change. */
#pragma once

#include "cachepipe/fs/path/place.h"
#include "cachepipe/key/key.h"

#define KEY_HASH_LENGTH 32

/*
 * Hashes the files that match any of `globs`, less those that a "!RULE" among them leaves out: the first 32
 * digits of the SHA-256 of what `sha256sum --zero` prints for the files' names, each once, in byte order.
 *
 * No file at all is "none" if they are `optional`, and otherwise ERROR_USAGE.
 */
bool key_hash_files(const struct strings *globs, bool optional, const struct key_context *context,
		    char hash[KEY_HASH_LENGTH + 1], struct error *error);

/* Adds the names of the files that `key_hash_files` would hash, in byte order. There need be none. */
bool key_list_files(const struct strings *globs, const struct places *places,
		    const struct key_context *context, struct strings *names, struct error *error);

/*
 * 12 digits for the PATHs' names in an archive, each once, in byte order; so their spelling does not matter.
 */
bool key_hash_paths(const struct key_context *context, char hash[KEY_HASH_LENGTH + 1], struct error *error);

/* 12 digits for the working directory's absolute path, without symlinks. */
bool key_hash_workspace(const struct key_context *context, char hash[KEY_HASH_LENGTH + 1],
			struct error *error);
