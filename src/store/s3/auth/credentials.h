/*
 * AWS credentials and settings, from where the SDKs take them: the environment, a web identity token, the
 * profile (keys or credential_process), the container's agent, and the instance's metadata service.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"
#include "cachepipe/store/store.h"

struct credentials {
	char *access_key;
	char *secret_key;
	char *session_token; /* Or NULL. */
	int64_t expires;     /* Nanoseconds since the epoch; 0 for never. */
	uint64_t generation; /* Which fetch they came from, counted from 1. */
};

/* Wipes and frees. A zeroed one is fine. */
void credentials_free(struct credentials *credentials);

/* Each is the first that is set of `store_config`, the AWS_* variables and the profile; otherwise NULL. */
struct credentials_settings {
	const char *region;
	const char *endpoint; /* Of S3. */
	const char *ca_bundle;
	const char *addressing; /* "auto", "path" or "virtual", unchecked. */
};

/* The sources in their order, and what the first to answer gave. Any thread may use it. */
struct credentials_chain;

/* Reads the environment and the profile, and asks no source yet. `config` must outlive the chain. */
struct credentials_chain *credentials_open(const struct store_config *config, struct error *error);
void credentials_close(struct credentials_chain *chain);

const struct credentials_settings *credentials_settings(const struct credentials_chain *chain);

enum credentials_result {
	CREDENTIALS_FOUND,
	CREDENTIALS_NONE,   /* No source is set up. `error` says so, with every place that was tried. */
	CREDENTIALS_FAILED, /* One is set up and did not deliver, or the call was cancelled. */
};

/*
 * Fills in a copy for the caller to free. The first call asks the sources, and so does one shortly before the
 * credentials expire; the others, and all after CREDENTIALS_NONE, return at once. While one thread renews
 * credentials that are still good the others use them, as all do if the renewal fails.
 */
enum credentials_result credentials_get(struct credentials_chain *chain, struct credentials *credentials,
					struct cancel *cancel, struct error *error);

/*
 * The server called this generation expired, so the next `credentials_get` fetches again: once, however many
 * requests report it. False if that cannot help, because the keys are fixed in the environment.
 */
bool credentials_expire(struct credentials_chain *chain, uint64_t generation);

/* For messages: "the environment", "the profile" and so on; NULL until credentials have been found. */
const char *credentials_origin(struct credentials_chain *chain);
