/*
 * Whose caches an agent accepts, and whose signature it puts on its own.
 *
 * The checks fail with ERROR_UNUSABLE and a reason that can follow a cache's name: "it is unsigned". Where
 * nobody is trusted in particular, everybody is, and they pass.
 */
#pragma once

#include "cachepipe/archive/header.h"
#include "cachepipe/archive/index.h"

/* Starts zeroed, which signs nothing and accepts everything. */
struct trust {
	struct private_key *private_key; /* Or NULL. */
	struct public_keys accepted;     /* The private key's own is among them. */
	struct fingerprint own;          /* Of the private key, or empty. */
	char *key_file;                  /* Where the private key was read from, or NULL. */
	char *signed_as;                 /* The key of a pipe or a URL, which has none itself; else NULL. */
};

/*
 * `source` is PEM, or the name of a file of it; `origin` is the option or variable that gave it. A key that
 * will not do is ERROR_USAGE.
 */
bool trust_add_private_key(struct trust *trust, const char *origin, const char *source, struct error *error);
bool trust_add_public_keys(struct trust *trust, const char *origin, const char *source, struct error *error);

void trust_free(struct trust *trust);

/* Whether only signed caches are accepted. */
static inline bool trust_is_required(const struct trust *trust)
{
	return trust->accepted.count > 0;
}

/*
 * Whether a cache that failed to be read with this error is itself at fault, so that a search may go past it
 * and a save replace it. A later cachepipe's format counts as a fault only under --trust, since its signature
 * cannot be checked.
 */
bool trust_rejects(const struct trust *trust, const struct error *error);

/* For a save under `key`. */
struct signer trust_signer(const struct trust *trust, const char *key);

/* Turns away, by its header alone, what does not even claim a trusted signature for `key`. */
bool trust_check_claim(const struct trust *trust, const char *key, const struct header *header,
		       struct error *error);

/*
 * Checks the claim and the signature of the archive found under `key`, which is NULL if it has none. If it is
 * rightly signed, by anyone, `signer` says by whom; otherwise that is left empty.
 */
bool trust_check_signature(const struct trust *trust, const char *key, const struct header *header,
			   const struct index *index, struct fingerprint *signer, struct error *error);
