/* What the clouds' stores share, whose objects lie in buckets or containers. */
#pragma once

#include "store/remote/remote.h"

/*
 * Splits the backend's location, SCHEME://BUCKET/PREFIX, into new strings. The prefix is empty or ends in a
 * slash; or it is the whole name of the one object. A message for a bad bucket says that `wanted` must follow
 * the scheme.
 */
bool remote_read_bucket(struct backend *backend, const char *wanted, char **bucket, char **prefix,
			struct error *error);

/*
 * For a store other than S3, whose tokens must never go to S3's endpoint: names the `variable` to use
 * instead.
 */
void remote_warn_of_endpoint(const struct backend *backend, const char *variable);

/* After a refusal: if the server's clock is far from `signing.time`, notes how far it is ahead of ours. */
bool remote_correct_clock(const struct remote_request *request, _Atomic int64_t *skew);

/*
 * One look, which leaves `call` as it is, at whose upload the object is: STORE_OK if it has `mark` in the
 * metadata that `header` gives, and STORE_EXISTS if it is another writer's.
 */
enum store_result remote_find_mark(const struct call *call, const char *header, const char *mark);
