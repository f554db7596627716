/*
 * A request is reduced to its canonical form, which the server rebuilds from what it receives; the signature
 * is an HMAC of that form's digest, under a key derived from the secret, the day and the region. Unlike other
 * services, S3 encodes the path once and does not normalise it.
 */
#include "store/s3/sigv4.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/digest.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/http/url.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define HEX_SIZE (2 * DIGEST_SIZE + 1)

struct signing {
	const struct sigv4_request *request;
	const struct credentials *credentials;
	const char *service;
	const char *payload_hash;
	char day[sizeof("YYYYMMDD")];
	char moment[sizeof("YYYYMMDDTHHMMSSZ")];
	struct url url;
	struct buffer canonical;
	struct buffer header_names;
};

/*
 * Servers decode what they receive and encode it their own way, whichever way it was sent. Overwrites `text`.
 * A broken escape is the server's to refuse.
 */
static void encode_again(struct buffer *buffer, char *text, bool is_path)
{
	if (!text || !url_decode(text, false))
		return;
	if (is_path)
		url_append_path(buffer, text);
	else
		url_append_value(buffer, text);
}

/* Orders "name=value" by name first: as whole strings, "a-b=1" would come before "a=1". */
static int compare_parameters(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;

	for (; *a && *a == *b; a++)
		b++;
	return (*a == '=' ? 0 : *a) - (*b == '=' ? 0 : *b);
}

static void add_query(struct signing *signing)
{
	CLEANUP(strings_free) struct strings parameters = { 0 };

	for (char *rest = signing->url.query; rest;) {
		CLEANUP(buffer_free) struct buffer pair = { 0 };
		char *value = strsep(&rest, "&");
		char *name = strsep(&value, "=");

		if (!*name)
			continue;
		encode_again(&pair, name, false);
		buffer_printf(&pair, "=");
		encode_again(&pair, value, false);
		strings_add(&parameters, buffer_text(&pair));
	}
	if (parameters.count > 1)
		qsort(parameters.items, parameters.count, sizeof(char *), compare_parameters);
	for (size_t i = 0; i < parameters.count; i++)
		buffer_printf(&signing->canonical, "%s%s", i ? "&" : "", parameters.items[i]);
}

/* Turns "Name:  a  b " into "name:a b", in place. */
static void normalise_header(char *header)
{
	char *in = header;

	for (; *in != ':'; in++)
		*in = (char)tolower((unsigned char)*in);

	char *value = ++in, *out = value;

	for (; *in; in++) {
		if (!isblank((unsigned char)*in))
			*out++ = *in;
		else if (out > value && in[1] && !isblank((unsigned char)in[1]))
			*out++ = ' ';
	}
	*out = '\0';
}

static int compare_names(const char *a, const char *b)
{
	for (; *a != ':' && *a == *b; a++)
		b++;
	return (*a == ':' ? 0 : (unsigned char)*a) - (*b == ':' ? 0 : (unsigned char)*b);
}

/* Keeps `sorted` in order of name. The values of a repeated name stay in the order in which they are sent. */
static void insert_header(struct strings *sorted, const char *header)
{
	const char *colon = strchr(header, ':');

	if (!colon || !colon[1 + strspn(colon + 1, " \t")])
		return;
	strings_add(sorted, header);

	size_t at = sorted->count - 1;
	char *added = sorted->items[at];

	normalise_header(added);
	for (; at > 0 && compare_names(sorted->items[at - 1], added) > 0; at--)
		sorted->items[at] = sorted->items[at - 1];
	sorted->items[at] = added;
}

static void add_headers(struct signing *signing, const struct strings *headers)
{
	CLEANUP(strings_free) struct strings sorted = { 0 };

	for (size_t i = 0; i < headers->count; i++)
		insert_header(&sorted, headers->items[i]);
	for (size_t i = 0; i < sorted.count; i++) {
		const char *header = sorted.items[i];
		int length = (int)strcspn(header, ":");

		if (i > 0 && compare_names(sorted.items[i - 1], header) == 0) {
			buffer_printf(&signing->canonical, ",%s", header + length + 1);
		} else {
			buffer_printf(&signing->canonical, "\n%s", header);
			buffer_printf(&signing->header_names, "%s%.*s", i ? ";" : "", length, header);
		}
	}
}

static void make_canonical(struct signing *signing, const struct strings *headers)
{
	struct buffer *canonical = &signing->canonical;

	buffer_printf(canonical, "%s\n", signing->request->method);
	encode_again(canonical, signing->url.path, true);
	buffer_printf(canonical, "\n");
	add_query(signing);
	add_headers(signing, headers);
	buffer_printf(canonical, "\n\n%s\n%s", buffer_text(&signing->header_names), signing->payload_hash);
}

static bool hmac(const void *key, size_t key_size, const char *text, uint8_t result[DIGEST_SIZE])
{
	uint8_t fresh[DIGEST_SIZE];

	if (!HMAC(EVP_sha256(), key, (int)key_size, (const uint8_t *)text, strlen(text), fresh, NULL))
		return false;
	memcpy(result, fresh, DIGEST_SIZE);
	return true;
}

static bool compute_signature(const struct signing *signing, const char *text, char hex[HEX_SIZE])
{
	const char *steps[] = { signing->request->region, signing->service, "aws4_request", text };
	char *secret = text_printf("AWS4%s", signing->credentials->secret_key);
	uint8_t key[DIGEST_SIZE];
	bool ok = hmac(secret, strlen(secret), signing->day, key);

	for (size_t i = 0; ok && i < COUNT_OF(steps); i++)
		ok = hmac(key, sizeof(key), steps[i], key);
	if (ok)
		digest_hex(key, sizeof(key), hex);
	OPENSSL_cleanse(secret, strlen(secret));
	free(secret);
	return ok;
}

static bool authorize(const struct signing *signing, struct strings *headers, struct error *error)
{
	uint8_t digest[DIGEST_SIZE];
	char hex[HEX_SIZE];

	if (!digest_of(signing->canonical.data, signing->canonical.size, digest, error))
		return false;
	digest_hex(digest, sizeof(digest), hex);

	AUTO_FREE char *scope = text_printf("%s/%s/%s/aws4_request", signing->day, signing->request->region,
					    signing->service);
	AUTO_FREE char *text = text_printf(ALGORITHM "\n%s\n%s\n%s", signing->moment, scope, hex);

	if (!compute_signature(signing, text, hex))
		return fail(error, ERROR_FAILED, "cannot compute HMAC-SHA256");
	strings_addf(headers, "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
		     signing->credentials->access_key, scope, buffer_text(&signing->header_names), hex);
	return true;
}

static bool set_time(struct signing *signing, struct error *error)
{
	time_t seconds = (time_t)(signing->request->time / SECOND);
	struct tm utc;

	return (gmtime_r(&seconds, &utc) && strftime(signing->day, sizeof(signing->day), "%Y%m%d", &utc) &&
		strftime(signing->moment, sizeof(signing->moment), "%Y%m%dT%H%M%SZ", &utc)) ||
	       fail(error, ERROR_FAILED, "cannot sign a request: the clock is out of range");
}

static void add_own_headers(const struct signing *signing, struct strings *headers)
{
	strings_addf(headers, "Host: %s", signing->url.host);
	strings_addf(headers, "x-amz-date: %s", signing->moment);
	strings_addf(headers, "x-amz-content-sha256: %s", signing->payload_hash);
	if (signing->credentials->session_token)
		strings_addf(headers, "x-amz-security-token: %s", signing->credentials->session_token);
}

bool sigv4_sign(const struct sigv4_request *request, const struct credentials *credentials,
		struct strings *headers, struct error *error)
{
	struct signing signing = {
		.request = request,
		.credentials = credentials,
		.service = request->service ? request->service : "s3",
		.payload_hash = request->payload_hash ? request->payload_hash : "UNSIGNED-PAYLOAD",
	};
	bool ok = url_parse(request->url, NULL, &signing.url, error) && set_time(&signing, error);

	if (ok) {
		add_own_headers(&signing, headers);
		make_canonical(&signing, headers);
		ok = authorize(&signing, headers, error);
	}
	buffer_free(&signing.header_names);
	buffer_free(&signing.canonical);
	url_free(&signing.url);
	return ok;
}
