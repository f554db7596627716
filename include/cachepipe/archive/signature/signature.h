/*
 * How an archive or a manifest is signed.
 *
 * A note in the header *claims* a signer and a cache key, so that a reader can turn a stranger's archive away
 * after its first bytes. The signature itself is in a section just before the footer. It is over that key and
 * the footer's digest, from which checksums lead to every byte that a reader believes.
 */
#pragma once

#include "cachepipe/archive/header.h"
#include "cachepipe/archive/signature/ed25519.h"

#define SIGNATURE_NOTE "signer"
#define SIGNATURE_TAG "SIGN"

/* Who signs, and the cache key that the archive is for. */
struct signer {
	const struct private_key *private_key; /* NULL to leave the archive unsigned. */
	const char *cache_key;
};

struct signature_claim {
	struct public_key signer;
	const char *cache_key; /* Points into the header. */
};

/* What stood between the index and the footer. */
struct signature {
	bool is_present;
	uint8_t bytes[ED25519_SIGNATURE_SIZE];
};

/* These add the claim to a header, and append the signature's section. Without a key they do nothing. */
bool signature_add_claim(struct header *header, const struct signer *signer, struct error *error);
bool signature_encode(const struct signer *signer, const uint8_t footer_digest[DIGEST_SIZE],
		      struct buffer *out, struct error *error);

/* Returns false if the header has no claim, or a malformed one. */
bool signature_read_claim(const struct header *header, struct signature_claim *claim);

/* Takes the signature from an optional section, if that is what it holds. */
bool signature_decode(const struct buffer *section, struct signature *signature, struct error *error);

/* Fails only if the check could not be made; `holds` tells whether the claim is true. */
bool signature_verify(const struct signature_claim *claim, const struct signature *signature,
		      const uint8_t footer_digest[DIGEST_SIZE], bool *holds, struct error *error);
