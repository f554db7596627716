/*
 * A cloud's credentials: found by asking its sources in order, kept, and renewed before they expire. A driver
 * brings the sources, and this does the rest.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"

/* Keys to sign with, a token, or both. What a cloud does not use is NULL. */
struct credentials {
	char *access_key;
	char *secret_key;
	char *session_token; /* Goes with temporary keys, or alone as a bearer token. */
	int64_t expires;     /* Nanoseconds since the epoch; 0 for never. */
	uint64_t generation; /* Which fetch they came from, counted from 1. */
};

/* Wipes and frees. A zeroed one is fine. */
void credentials_free(struct credentials *credentials);

/* Copies one part, unless it is empty or could not go into a header. A message calls it `what`. */
bool credentials_set_part(char **part, const char *text, const char *what, struct error *error);

enum credentials_result {
	CREDENTIALS_FOUND,
	CREDENTIALS_NONE,   /* No source is set up. `error` says so, with every place that was tried. */
	CREDENTIALS_FAILED, /* One is set up and did not deliver, or the call was cancelled. */
};

/*
 * Asks one source. `credentials` start zeroed, and are the caller's to free in any case. With
 * CREDENTIALS_NONE the message of `error` is a phrase that says where the source looked, and with
 * CREDENTIALS_FAILED the cause.
 */
typedef enum credentials_result credentials_fetch(const void *settings, struct credentials *credentials,
						  struct cancel *cancel, struct error *error);

/* How a source returns. */
#define credentials_none(error, ...) (error_set(error, ERROR_FAILED, __VA_ARGS__), CREDENTIALS_NONE)
#define credentials_failed(error, ...) (error_set(error, ERROR_FAILED, __VA_ARGS__), CREDENTIALS_FAILED)

static inline enum credentials_result credentials_found_if(bool ok)
{
	return ok ? CREDENTIALS_FOUND : CREDENTIALS_FAILED;
}

struct credentials_source {
	const char *name; /* For messages, such as "the profile". */
	credentials_fetch *fetch;
	bool fixed; /* Asking again would give the same. */
};

struct credentials_provider {
	const char *cloud; /* For messages, such as "AWS". */
	const struct credentials_source *sources;
	size_t count;
	void (*free_settings)(void *settings);
};

/* A provider's sources, and what the first to answer gave. Any thread may use it. */
struct credentials_chain;

/* Asks no source yet. It takes over `settings`, which each source is given. */
struct credentials_chain *credentials_chain_open(const struct credentials_provider *provider, void *settings);
const void *credentials_chain_settings(const struct credentials_chain *chain);

/* NULL is fine. */
void credentials_close(struct credentials_chain *chain);

/*
 * Fills in a copy for the caller to free. The first call asks the sources, and so does one shortly before the
 * credentials expire; the others, and all after CREDENTIALS_NONE, return at once. While one thread renews
 * credentials that are still good the others use them, as all do if the renewal fails.
 */
enum credentials_result credentials_get(struct credentials_chain *chain, struct credentials *credentials,
					struct cancel *cancel, struct error *error);

/*
 * The server called this generation expired, so the next `credentials_get` fetches again: once, however many
 * requests report it. False if that cannot help, because their source is fixed.
 */
bool credentials_expire(struct credentials_chain *chain, uint64_t generation);

/* The name of the source that delivered; NULL until one has. */
const char *credentials_origin(struct credentials_chain *chain);
