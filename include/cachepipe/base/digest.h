/* SHA-256, by OpenSSL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/error.h"

#define DIGEST_SIZE 32

bool digest_of(const void *data, size_t size, uint8_t digest[DIGEST_SIZE], struct error *error);

/* Whether the data has this digest. If no digest can be computed, the answer is false. */
bool digest_matches(const void *data, size_t size, const uint8_t digest[DIGEST_SIZE]);

/* Writes 2 * `size` lower-case digits and a NUL. */
void digest_hex(const uint8_t *bytes, size_t size, char *hex);

/* A digest of data that comes in pieces. */
struct digester {
	void *state;
	bool failed;
};

/* A failure in any of these is reported by `digester_end`, which also releases the digester. */
void digester_begin(struct digester *digester);
void digester_add(struct digester *digester, const void *data, size_t size);
bool digester_end(struct digester *digester, uint8_t digest[DIGEST_SIZE], struct error *error);
