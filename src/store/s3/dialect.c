#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "store/s3/s3.h"
#include "store/s3/sigv4.h"

/* Servers allow 15 minutes, and a Date is only good to the second. */
#define TELLING_SKEW (240 * SECOND)

const char s3_bucket_itself[] = "";

bool s3_is_region(const char *text)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");

	return length > 0 && length < sizeof(((struct s3_store *)0)->region) && text[length] == '\0';
}

static bool append_origin(const struct s3_store *s3, const char *region, struct buffer *url)
{
	const struct url *endpoint = &s3->endpoint;

	if (!buffer_printf(url, "%s://", endpoint->host ? endpoint->scheme : "https") ||
	    (s3->virtual_host && !buffer_printf(url, "%s.", s3->bucket)))
		return false;
	if (endpoint->host)
		return buffer_printf(url, "%s%s", endpoint->host, endpoint->path);
	return buffer_printf(url, "s3.%s.amazonaws.com%s", region,
			     text_starts_with(region, "cn-") ? ".cn" : "");
}

static bool locate(struct remote_request *request, const char *name, struct buffer *url)
{
	struct s3_store *s3 = s3_of(request->call);

	pthread_mutex_lock(&s3->lock);
	memcpy(request->signing.region, s3->region, sizeof(s3->region));
	pthread_mutex_unlock(&s3->lock);

	if (!append_origin(s3, request->signing.region, url) ||
	    (!s3->virtual_host && !buffer_printf(url, "/%s", s3->bucket)))
		return false;
	return name == s3_bucket_itself ||
	       (buffer_append(url, "/", 1) && url_append_path(url, s3->prefix) && url_append_path(url, name));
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
					   .region = request->signing.region,
					   .time = request->signing.time };
	bool ok = sigv4_sign(&signature, &credentials, headers, call->error);

	credentials_free(&credentials);
	return ok;
}

static bool correct_region(struct remote_request *request, const struct reply_s3 *body)
{
	struct s3_store *s3 = s3_of(request->call);
	const char *region = transport_header(&request->reply, "x-amz-bucket-region");

	if (!region || !*region)
		region = body->region;
	if (!s3_is_region(region) || strcmp(region, request->signing.region) == 0)
		return false;
	pthread_mutex_lock(&s3->lock);
	snprintf(s3->region, sizeof(s3->region), "%s", region);
	pthread_mutex_unlock(&s3->lock);
	return true;
}

static bool correct_clock(struct remote_request *request)
{
	int64_t date = reply_date(transport_header(&request->reply, "Date"));

	if (!request->signing.generation || !date || llabs(date - request->signing.time) < TELLING_SKEW)
		return false;
	s3_of(request->call)->skew = date - clock_wall();
	return true;
}

static bool is(const struct reply_s3 *body, const char *code)
{
	return strcmp(body->code, code) == 0;
}

/* MinIO forgets a temporary key when it expires. */
static bool has_expired(const struct remote_request *request, const struct reply_s3 *body)
{
	return is(body, "ExpiredToken") || is(body, "TokenRefreshRequired") ||
	       (request->signing.temporary && (is(body, "InvalidAccessKeyId") || is(body, "InvalidToken")));
}

static const char *explain_denial(struct remote_request *request, const struct reply_s3 *body,
				  struct buffer *text)
{
	struct call *call = request->call;
	struct s3_store *s3 = s3_of(call);
	const char *origin = credentials_origin(s3->chain);
	struct credentials none = { 0 };
	struct error where;
	bool ok;

	if (!request->signing.generation || !origin)
		ok = credentials_get(s3->chain, &none, call->cancel, &where) == CREDENTIALS_NONE &&
		     buffer_printf(text, "%s", where.message);
	else if (has_expired(request, body))
		ok = buffer_printf(text, "the credentials from %s have expired, or are wrong", origin);
	else if (is(body, "SignatureDoesNotMatch") || is(body, "InvalidAccessKeyId") ||
		 is(body, "InvalidToken"))
		ok = buffer_printf(text, "the credentials from %s are wrong", origin);
	else if (strcmp(request->wire.method, "GET") == 0 && request->name != s3_bucket_itself)
		ok = buffer_printf(text,
				   "either the credentials from %s are wrong or may not read it, "
				   "or it does not exist and they lack s3:ListBucket, "
				   "without which a miss is answered with 403",
				   origin);
	else
		ok = buffer_printf(text, "the credentials from %s are wrong, or do not allow this", origin);
	credentials_free(&none);
	return ok ? buffer_text(text) : NULL;
}

static const char *diagnose(struct remote_request *request, const struct reply_s3 *body, struct buffer *text)
{
	struct call *call = request->call;
	long status = request->reply.status;
	bool expired = has_expired(request, body);

	if (status / 100 == 3 || status == 400 || status == 401 || status == 403) {
		bool moved = correct_region(request, body), skewed = correct_clock(request);

		if (moved || skewed ||
		    (expired && credentials_expire(s3_of(call)->chain, request->signing.generation)))
			call->advice = CALL_AGAIN_NOW;
	}
	if (is(body, "RequestTimeTooSkewed"))
		return "set this machine's clock";
	if (status == 401 || status == 403 || expired || is(body, "InvalidToken"))
		return explain_denial(request, body, text);
	if (status / 100 == 3 || is(body, "AuthorizationHeaderMalformed"))
		return "check --region and --endpoint";
	return status < 500 && status != 429 && !body->code[0] ? "is the endpoint an S3 service?" : NULL;
}

const struct remote_dialect s3_dialect = { .locate = locate, .authorize = authorize, .diagnose = diagnose };
