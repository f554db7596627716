/* What the files of the S3 driver share. */
#pragma once

#include "store/remote/remote.h"
#include "store/s3/auth/credentials.h"

struct s3_store {
	struct remote_store remote;
	struct credentials_chain *chain;
	char *bucket;
	char *prefix;        /* Empty or ending in a slash; or the whole key of the one object. */
	struct url endpoint; /* Zeroed for AWS itself, where it depends on the region. */
	bool virtual_host;

	_Atomic int64_t skew; /* How far the server's clock is ahead of ours. */
	pthread_mutex_t lock;
	char region[64]; /* Under `lock`. */
};

static inline struct s3_store *s3_of(const struct call *call)
{
	return (struct s3_store *)call->operation->store;
}

/* As a request's `name`: the bucket itself, rather than something under the store's prefix. */
extern const char s3_bucket_itself[];

/* Addresses, signatures, and the refusals that can be mended. */
extern const struct remote_dialect s3_dialect;

/* Whether this could be the name of a region, and so part of a host's. */
bool s3_is_region(const char *text);

/* Adds what a new object is stored with: its type, storage class and encryption. */
void s3_describe_object(struct remote_request *request);

/* Sends a request for a page of objects or of uploads, and takes the store's prefix off their names. */
bool s3_read_page(struct remote_request *request, struct reply_page *page);

extern const struct multipart_driver s3_multipart;

bool s3_sweep(struct call *call, const struct sweep *sweep);
