/* The keys with which an agent encrypts what it saves, and decrypts what it reads. */
#pragma once

#include "cachepipe/archive/encryption/identity.h"
#include "cachepipe/base/buffer.h"

/* Starts zeroed, which means no encryption. */
struct encryption {
	struct age_identities identities;
	char *key_file; /* Where they came from, which no save may pack; NULL if they came as text. */
};

/*
 * `source` is an identity file's name or its text, and `origin` what messages call it. Every failure is
 * ERROR_USAGE, so that no job goes on in the clear, and no message quotes what may be a key.
 */
bool encryption_load(struct encryption *encryption, const char *origin, const char *source,
		     struct error *error);

void encryption_free(struct encryption *encryption);

/* Makes a new identity, and appends the text of its file, which age reads too. */
bool encryption_make_key(struct buffer *text, struct error *error);
