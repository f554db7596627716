/* Ed25519 keys and signatures, by OpenSSL. No message made here quotes a key. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/digest.h"

#define ED25519_PUBLIC_SIZE 32
#define ED25519_SIGNATURE_SIZE 64

struct public_key {
	uint8_t bytes[ED25519_PUBLIC_SIZE];
};

/* A list of keys starts zeroed, and its owner frees `items`. */
struct public_keys {
	struct public_key *items;
	size_t count, capacity;
};

struct private_key;

/*
 * Both read PEM, whatever its lines end in and however they are indented. Anything but keys of the right kind
 * is ERROR_USAGE, with a message that goes after the name of the text's origin: "holds a public key, ...".
 */
struct private_key *ed25519_read_private(const char *text, struct error *error);
bool ed25519_read_public(const char *text, struct public_keys *keys, struct error *error);

/* NULL is ignored. */
void ed25519_free_private(struct private_key *key);

const struct public_key *ed25519_public_of(const struct private_key *key);

/* Several threads may sign with one key at once. */
bool ed25519_sign(const struct private_key *key, const struct buffer *message,
		  uint8_t signature[ED25519_SIGNATURE_SIZE], struct error *error);

/* Fails only if the check could not be made; its outcome is `is_valid`. */
bool ed25519_verify(const struct public_key *key, const struct buffer *message,
		    const uint8_t signature[ED25519_SIGNATURE_SIZE], bool *is_valid, struct error *error);

/* What `openssl pkey -pubin -outform DER | sha256sum` prints for a key. */
struct fingerprint {
	char text[2 * DIGEST_SIZE + 1];
};

bool ed25519_fingerprint(const struct public_key *key, struct fingerprint *fingerprint, struct error *error);
