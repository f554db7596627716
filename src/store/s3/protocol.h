/*
 * S3's calls on objects, listings and uploads in parts, apart from where a bucket is and how requests to it
 * are signed. So another service that has copied them needs only a dialect and a variant.
 */
#pragma once

#include <string.h>

#include "store/remote/checksum.h"
#include "store/remote/remote.h"

/* Where such services differ. */
struct s3_variant {
	/* Metadata of ours, by which a finished upload is known if the last reply is lost. */
	const char *mark_header;
	bool completes_conditionally;
	/* Adds what a new object is stored with, such as its storage class. May be NULL. */
	void (*describe_object)(struct remote_request *request);
};

/* The first member of such a driver's state. */
struct s3_bucket {
	struct remote_store remote;
	const struct s3_variant *variant;
	char *name;
	char *prefix;       /* Empty or ending in a slash; or the whole key of the one object. */
	bool mixes_uploads; /* The server may list unfinished uploads wrongly, as MinIO does. */

	/* The `enum checksum_kind` to send, which moves on if the server does not know it. */
	atomic_int checksum;
};

static inline struct s3_bucket *s3_bucket_of(const struct call *call)
{
	return (struct s3_bucket *)call->operation->backend;
}

void s3_close_bucket(struct s3_bucket *bucket);

/* A request with this `name` is for the bucket itself, not for something under the store's prefix. */
extern const char s3_bucket_itself[];

/* A dialect's `locate` calls this to append what follows the bucket's own URL. */
void s3_append_path(const struct s3_bucket *bucket, const char *name, struct buffer *url);

/* A dialect and a driver can use these as their own functions. */
void s3_interpret(struct remote_request *request);
enum store_result s3_remove(struct call *call, const struct store_version *only);
enum store_result s3_list(struct call *call, const struct page_request *asked, struct page *page);
bool s3_sweep(struct call *call, const struct sweep *sweep);
extern const struct remote_driver s3_remote;
extern const struct multipart_driver s3_multipart;

/* S3's limits have a file to themselves, so that a test can link smaller ones. */
extern const struct s3_limits {
	struct part_limits parts;
	unsigned page_items;
} s3_limits;

static inline bool s3_code_is(const struct remote_request *request, const char *code)
{
	return strcmp(request->verdict.code, code) == 0;
}
