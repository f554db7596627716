/*
 * AWS credentials and settings, from where the SDKs take them: the environment, a web identity token, the
 * profile (keys, a role or credential_process), the container's agent, and the instance's metadata service.
 */
#pragma once

#include "cachepipe/store/store.h"
#include "store/identity/chain.h"
#include "store/s3/auth/endpoint.h"

/* Each is the first that is set of `store_config`, the AWS_* variables and the profile; otherwise NULL. */
struct credentials_settings {
	const char *region;
	const char *endpoint; /* Of S3. */
	const char *ca_bundle;
	const char *addressing;          /* "auto", "path" or "virtual", unchecked. */
	struct endpoint_variant variant; /* Which of S3's own hosts to use, without an endpoint. */
};

/* Reads the environment and the profile, and asks no source yet. `config` must outlive the chain. */
struct credentials_chain *credentials_open(const struct store_config *config, struct error *error);

const struct credentials_settings *credentials_settings(const struct credentials_chain *chain);
