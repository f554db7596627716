/*
 * One request on libcurl's handles, which transport.c keeps: its options, callbacks, time limits and
 * verdict.
 */
#pragma once

#include "cachepipe/http/libcurl.h"
#include "cachepipe/http/transport.h"

/* The caller fills in the first group, and zeroes the rest. */
struct exchange {
	const struct transport_request *request;
	struct transport_reply *reply;
	struct cancel *cancel;
	struct error *error;
	CURLM *multi;
	CURL *easy;

	/* Of the system's CAs, trust only its directory. Cleared if a CA file is named. */
	bool without_bundle;

	bool wants_bundle; /* It failed before anything was sent, and might not with the bundle. */

	int64_t active_at;
	size_t header_bytes;
	bool headers_ended;
	enum transport_flow flow; /* Why a callback stopped it. */
	char cause[CURL_ERROR_SIZE];
};

/* As `transport_send`. Leaves the handles fit for the next request. */
bool exchange_perform(struct exchange *exchange);
