/* The `{hash:...}` of a key. */
#pragma once

#include <stdbool.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"

#define KEY_HASH_LENGTH 32

/*
 * Hashes the files that match any of `globs`, less those that a "!RULE" among them leaves out. No file at all
 * is ERROR_USAGE.
 *
 * Stored keys depend on this definition, so it must never change: the first 32 digits of the SHA-256 of what
 * `sha256sum --zero` prints for the files' names, each once, in byte order.
 */
bool key_hash(const struct strings *globs, const char *directory, const struct cancel *cancel,
	      char hash[KEY_HASH_LENGTH + 1], struct error *error);
