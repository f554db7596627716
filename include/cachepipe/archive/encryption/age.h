/*
 * The age format (c2sp.org/age), with X25519 recipients.
 *
 * A file is a header, which holds a random file key wrapped for each recipient, and then the payload. That is
 * cut into chunks of 64 KiB, each *sealed* (encrypted and authenticated) by itself under its number, so any
 * thread may seal or open any chunk. The last chunk is sealed as such, which makes a cut file fail. It may be
 * full, but it is empty only if it is the only one.
 */
#pragma once

#include "cachepipe/archive/encryption/identity.h"
#include "cachepipe/base/digest.h"

#define AGE_CHUNK_SIZE ((size_t)64 << 10)
#define AGE_TAG_SIZE ((size_t)16)
#define AGE_SEALED_CHUNK_SIZE (AGE_CHUNK_SIZE + AGE_TAG_SIZE)

/*
 * These sizes count the payload's nonce as part of the header. The usual header has a single recipient, and
 * no name.
 */
#define AGE_USUAL_HEADER_SIZE ((size_t)184)
#define AGE_NAMED_HEADER_SIZE ((size_t)245)
#define AGE_HEADER_LIMIT ((size_t)16 << 10)

/* What a header yields, and what it takes to seal or open the payload's chunks. */
struct age_payload {
	uint8_t key[AGE_KEY_SIZE];
	size_t offset; /* Where the first chunk starts, which is also the header's size. */
	bool is_named;
	uint8_t name_digest[DIGEST_SIZE];
};

/* Whether these first bytes are those of an age file. */
bool age_starts(const uint8_t *bytes, size_t size);

/*
 * Begins a file for one recipient, under a new file key. `header` has room for the usual size or, with a
 * `name`, for the named one. A name, which may be NULL, goes into a stanza that other programs pass over.
 * Nobody without the file key can change it, so it shows whether a file has been put in another's place.
 */
bool age_write_header(const struct age_identity *identity, const char *name, uint8_t *header,
		      struct age_payload *payload, struct error *error);

/*
 * Reads the header from a file's first bytes. Fails with ERROR_UNUSABLE if the file is for none of the
 * identities, and with ERROR_CORRUPT if the header is malformed or was altered.
 */
bool age_read_header(const struct age_identities *identities, const uint8_t *bytes, size_t size,
		     struct age_payload *payload, struct error *error);

/* Returns false if the file was written under a name, and that name is not `name`. */
bool age_may_be_named(const struct age_payload *payload, const char *name);

/* Consecutive chunks, all of them full but perhaps the last. */
struct age_chunks {
	uint64_t first; /* The number of the first, from 0. */
	const uint8_t *bytes;
	size_t size;
	bool ends_file;
};

/* Writes `age_sealed_size(plain.size)` bytes. Never seal other bytes under the same payload and number. */
bool age_seal(const struct age_payload *payload, struct age_chunks plain, uint8_t *sealed,
	      struct error *error);

/* Writes `age_plain_size(sealed.size)` bytes, which mean nothing if it fails with ERROR_CORRUPT. */
bool age_open(const struct age_payload *payload, struct age_chunks sealed, uint8_t *plain,
	      struct error *error);

/* These convert between the sizes of a payload with its tags and without. Neither counts the header. */
uint64_t age_sealed_size(uint64_t plain_size);
uint64_t age_plain_size(uint64_t sealed_size);
