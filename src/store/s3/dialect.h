/* Where S3's buckets are, how requests to them are signed, and which refusals signing again can mend. */
#pragma once

#include "store/s3/auth/credentials.h"
#include "store/s3/protocol.h"

struct s3_store {
	struct s3_bucket bucket;
	struct credentials_chain *chain;
	struct url endpoint; /* Zeroed for AWS itself, where it depends on the region. */
	bool virtual_host;

	_Atomic int64_t skew; /* How far the server's clock is ahead of ours. */
	pthread_mutex_t lock;
	char region[64]; /* Under `lock`. */
};

extern const struct remote_dialect s3_dialect;

/* Whether this could be the name of a region, and so part of a host's. */
bool s3_is_region(const char *text);
