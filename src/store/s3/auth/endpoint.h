/* The names of AWS's own hosts, which depend on the partition that a region lies in. */
#pragma once

#include <stdbool.h>

#include "cachepipe/base/buffer.h"

struct endpoint_variant {
	bool fips;       /* Its cryptography is validated under FIPS 140. */
	bool dual_stack; /* It has IPv6 addresses too. */
};

/* Each appends a host, such as s3.eu-west-1.amazonaws.com. */
void endpoint_append_s3(struct buffer *url, const char *region, struct endpoint_variant variant);

/* `region` may be NULL, or one that only another service knows, such as "auto". */
void endpoint_append_sts(struct buffer *url, const char *region, struct endpoint_variant variant);

/* The region for which a request to STS is signed. */
const char *endpoint_sts_region(const char *region);
