/*
 * The keys of the age format (c2sp.org/age). An identity is an X25519 private key, and its recipient is the
 * public key that goes with it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/error.h"

#define AGE_KEY_SIZE 32
#define AGE_FINGERPRINT_LENGTH 16
#define AGE_SECRET_PREFIX "AGE-SECRET-KEY-"

/* Each identity costs every miss a search of one more store. */
#define AGE_MOST_IDENTITIES 16

struct age_identity {
	uint8_t secret[AGE_KEY_SIZE];
	uint8_t public[AGE_KEY_SIZE];
	char text[75];      /* AGE-SECRET-KEY-1... */
	char recipient[63]; /* age1... */

	/* The first hexadecimal digits of the SHA-256 of `recipient`. They do not give it away. */
	char fingerprint[AGE_FINGERPRINT_LENGTH + 1];
};

/* The first identity encrypts, and any decrypts. Starts zeroed. */
struct age_identities {
	struct age_identity *items;
	size_t count;
};

bool age_identity_generate(struct age_identity *identity, struct error *error);

/*
 * Reads an identity file, and cuts `text` up in doing so. A mistake in it is ERROR_USAGE, with a message that
 * goes on from the file's name ("holds no ...") and quotes nothing of the text.
 */
bool age_identities_parse(char *text, struct age_identities *identities, struct error *error);

/* Frees the identities, and wipes their keys from memory. */
void age_identities_free(struct age_identities *identities);
