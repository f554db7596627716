/*
 * AWS Signature Version 4, as S3 wants it. libcurl has a signer too, but before version 8 it signs a URL as
 * typed, where S3 signs its canonical form.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/error.h"
#include "store/identity/chain.h"

struct sigv4_request {
	const char *service; /* NULL for S3. */
	const char *method;
	const char *url; /* As it is sent: percent-encoded, with the query in any order. */
	const char *region;
	const char *payload_hash; /* The body's SHA-256 in hexadecimal, or NULL to leave it unsigned. */
	int64_t time;             /* Nanoseconds since the epoch, by the server's clock if that is known. */
};

/*
 * Signs one attempt. Each "Name: value" in `headers` is covered, but for those without a value, which tell
 * libcurl to send none. Appends Host, x-amz-date, x-amz-content-sha256, x-amz-security-token if there is a
 * token, and Authorization; so every attempt needs a fresh list.
 */
bool sigv4_sign(const struct sigv4_request *request, const struct credentials *credentials,
		struct strings *headers, struct error *error);
