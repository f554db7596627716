#include "store/s3/dialect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "store/remote/bucket.h"
#include "store/s3/reply.h"
#include "store/s3/sigv4.h"

static struct s3_store *s3_of(const struct call *call)
{
	return (struct s3_store *)call->operation->backend;
}

bool s3_is_region(const char *text)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");

	return length > 0 && length < sizeof(((struct s3_store *)0)->region) && text[length] == '\0';
}

static void locate(struct remote_request *request, const char *name, struct buffer *url)
{
	struct s3_store *s3 = s3_of(request->call);
	const struct url *endpoint = &s3->endpoint;

	pthread_mutex_lock(&s3->lock);
	memcpy(request->signing.scope, s3->region, sizeof(s3->region));
	pthread_mutex_unlock(&s3->lock);

	buffer_printf(url, "%s://", endpoint->host ? endpoint->scheme : "https");
	if (s3->virtual_host)
		buffer_printf(url, "%s.", s3->bucket.name);
	if (endpoint->host)
		buffer_printf(url, "%s%s", endpoint->host, endpoint->path);
	else
		endpoint_append_s3(url, request->signing.scope, credentials_settings(s3->chain)->variant);
	if (!s3->virtual_host)
		buffer_printf(url, "/%s", s3->bucket.name);
	s3_append_path(&s3->bucket, name, url);
}

/*
 * A proxy on the way may drop any other header, such as Range or a gateway's own, and the signature must
 * survive that.
 */
static bool needs_signing(const char *header)
{
	static const char *const starts[] = { "x-amz-", "Content-", "If-None-Match:" };

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (strncasecmp(header, starts[i], strlen(starts[i])) == 0)
			return true;
	return false;
}

static bool sign(const struct sigv4_request *signature, const struct credentials *credentials,
		 struct strings *headers, struct error *error)
{
	CLEANUP(strings_free) struct strings covered = { 0 };

	for (size_t i = 0; i < headers->count; i++)
		if (needs_signing(headers->items[i]))
			strings_add(&covered, headers->items[i]);

	size_t first_added = covered.count;

	if (!sigv4_sign(signature, credentials, &covered, error))
		return false;
	for (size_t i = first_added; i < covered.count; i++)
		strings_add(headers, covered.items[i]);
	return true;
}

/* Without credentials a request goes unsigned, which a public bucket accepts. */
static bool authorize(struct remote_request *request, const char *url, struct strings *headers)
{
	struct call *call = request->call;
	struct s3_store *s3 = s3_of(call);
	struct credentials credentials = { 0 };
	enum credentials_result result = credentials_get(s3->chain, &credentials, call->cancel, call->error);

	if (result != CREDENTIALS_FOUND)
		return result == CREDENTIALS_NONE;
	request->signing.time = clock_wall() + s3->skew;
	request->signing.generation = credentials.generation;
	request->signing.temporary = credentials.session_token || credentials.expires;

	struct sigv4_request signature = { .method = request->wire.method,
					   .url = url,
					   .region = request->signing.scope,
					   .time = request->signing.time };
	bool ok = sign(&signature, &credentials, headers, call->error);

	credentials_free(&credentials);
	return ok;
}

static bool correct_region(struct remote_request *request)
{
	struct s3_store *s3 = s3_of(request->call);
	const char *region = transport_header(&request->reply, "x-amz-bucket-region");
	struct s3_reply body;

	s3_parse_reply(request->reply.body.data, request->reply.body.size, &body);
	if (!region || !*region)
		region = body.region;
	if (!s3_is_region(region) || strcmp(region, request->signing.scope) == 0)
		return false;
	pthread_mutex_lock(&s3->lock);
	snprintf(s3->region, sizeof(s3->region), "%s", region);
	pthread_mutex_unlock(&s3->lock);
	return true;
}

/* MinIO forgets a temporary key when it expires. */
static bool has_expired(const struct remote_request *request)
{
	return s3_code_is(request, "ExpiredToken") || s3_code_is(request, "TokenRefreshRequired") ||
	       (request->signing.temporary &&
		(s3_code_is(request, "InvalidAccessKeyId") || s3_code_is(request, "InvalidToken")));
}

static const char *explain_denial(struct remote_request *request, struct buffer *text)
{
	struct call *call = request->call;
	struct s3_store *s3 = s3_of(call);
	const char *origin = credentials_origin(s3->chain);
	struct credentials none = { 0 };
	struct error where;

	if (!request->signing.generation || !origin) {
		if (credentials_get(s3->chain, &none, call->cancel, &where) == CREDENTIALS_NONE)
			buffer_printf(text, "%s", where.message);
	} else if (has_expired(request))
		buffer_printf(text, "the credentials from %s have expired, or are wrong", origin);
	else if (s3_code_is(request, "SignatureDoesNotMatch") || s3_code_is(request, "InvalidAccessKeyId") ||
		 s3_code_is(request, "InvalidToken"))
		buffer_printf(text, "the credentials from %s are wrong", origin);
	else if (strcmp(request->wire.method, "GET") == 0 && request->name != s3_bucket_itself)
		buffer_printf(text,
			      "either the credentials from %s are wrong or may not read it, "
			      "or it does not exist and they lack s3:ListBucket, "
			      "without which a miss is answered with 403",
			      origin);
	else
		buffer_printf(text, "the credentials from %s are wrong, or do not allow this", origin);
	credentials_free(&none);
	return text->size ? buffer_text(text) : NULL;
}

static const char *diagnose(struct remote_request *request, struct buffer *text)
{
	struct call *call = request->call;
	long status = request->reply.status;
	bool expired = has_expired(request);

	if (status / 100 == 3 || status == 400 || status == 401 || status == 403) {
		bool moved = correct_region(request),
		     skewed = remote_correct_clock(request, &s3_of(call)->skew);

		if (moved || skewed ||
		    (expired && credentials_expire(s3_of(call)->chain, request->signing.generation)))
			call->retry.advice = RETRY_NOW;
	}
	if (s3_code_is(request, "RequestTimeTooSkewed"))
		return "set this machine's clock";
	if (status == 401 || status == 403 || expired || s3_code_is(request, "InvalidToken"))
		return explain_denial(request, text);
	if (status / 100 == 3 || s3_code_is(request, "AuthorizationHeaderMalformed"))
		return "check --region and --endpoint";
	if (status == 413 || s3_code_is(request, "EntityTooLarge"))
		return "lower --part-size, or raise the limit of the server or of a proxy before it";
	return status < 500 && status != 429 && !request->verdict.code[0] ? "is the endpoint an S3 service?"
									  : NULL;
}

/* A redirect that names a region is not followed, but signed for again. */
static void interpret(struct remote_request *request)
{
	if (request->reply.status / 100 == 3 && request->verdict.meaning == REMOTE_SUCCESS &&
	    !request->elsewhere && transport_header(&request->reply, "x-amz-bucket-region"))
		request->verdict.meaning = REMOTE_REFUSED;
	s3_interpret(request);
}

const struct remote_dialect s3_dialect = {
	.locate = locate,
	.authorize = authorize,
	.interpret = interpret,
	.diagnose = diagnose,
	.create_only = "If-None-Match: *",
};
