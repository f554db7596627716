/*
 * The signature is an HMAC of a text that the server builds again from what it receives: the method, the
 * values of eleven standard headers, Azure's own headers in order, the account and the path, and the query in
 * order.
 */
#include "store/azure/shared_key.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/digest.h"
#include "cachepipe/base/memory.h"

static const char *const standard_headers[] = {
	"Content-Encoding",
	"Content-Language",
	"Content-Length",
	"Content-MD5",
	"Content-Type",
	"Date",
	"If-Modified-Since",
	"If-Match",
	"If-None-Match",
	"If-Unmodified-Since",
	"Range",
};

static const char *value_of(const char *header)
{
	const char *value = strchr(header, ':') + 1;

	return value + strspn(value, " \t");
}

static const char *find_value(const struct strings *headers, const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < headers->count; i++)
		if (strncasecmp(headers->items[i], name, length) == 0 && headers->items[i][length] == ':')
			return value_of(headers->items[i]);
	return "";
}

/* The transport adds the length, and a length of 0 is signed as none. */
static void add_standard_headers(struct buffer *text, const struct transport_request *wire,
				 const struct strings *headers)
{
	uint64_t length = wire->source ? wire->source->size : wire->body ? strlen(wire->body) : 0;

	for (size_t i = 0; i < COUNT_OF(standard_headers); i++) {
		if (length > 0 && strcmp(standard_headers[i], "Content-Length") == 0)
			buffer_printf(text, "\n%" PRIu64, length);
		else
			buffer_printf(text, "\n%s", find_value(headers, standard_headers[i]));
	}
}

/* Adds "name:value", with the name in lower case. */
static void add_pair(struct strings *pairs, const char *name, size_t length, const char *value)
{
	strings_addf(pairs, "%.*s:%s", (int)length, name, value);
	for (char *at = pairs->items[pairs->count - 1]; length-- > 0; at++)
		*at = (char)tolower((unsigned char)*at);
}

/* By name: as whole strings, "a-b:1" would come before "a:1". */
static int compare_pairs(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;
	size_t a_length = strcspn(a, ":"), b_length = strcspn(b, ":");
	int order = strncmp(a, b, a_length < b_length ? a_length : b_length);

	return order ? order : (a_length > b_length) - (a_length < b_length);
}

static void add_in_order(struct buffer *text, struct strings *pairs)
{
	if (pairs->count > 1)
		qsort(pairs->items, pairs->count, sizeof(*pairs->items), compare_pairs);
	for (size_t i = 0; i < pairs->count; i++)
		buffer_printf(text, "\n%s", pairs->items[i]);
}

/* libcurl does not send a header that has no value. */
static void add_own_headers(struct buffer *text, const struct strings *headers)
{
	CLEANUP(strings_free) struct strings pairs = { 0 };

	for (size_t i = 0; i < headers->count; i++) {
		const char *header = headers->items[i];

		if (strncasecmp(header, "x-ms-", strlen("x-ms-")) == 0 && *value_of(header))
			add_pair(&pairs, header, strcspn(header, ":"), value_of(header));
	}
	add_in_order(text, &pairs);
}

/* Overwrites `query`, which may be NULL. A broken escape is the server's to refuse. */
static void add_query(struct buffer *text, char *query)
{
	CLEANUP(strings_free) struct strings pairs = { 0 };

	while (query) {
		char *value = strsep(&query, "&");
		const char *name = strsep(&value, "=");

		if (value && url_decode(value, false))
			add_pair(&pairs, name, strlen(name), value);
	}
	add_in_order(text, &pairs);
}

bool azure_sign(const struct azure_account *account, const struct transport_request *wire, const char *url,
		struct strings *headers, struct error *error)
{
	CLEANUP(buffer_free) struct buffer text = { 0 };
	uint8_t mac[DIGEST_SIZE], base64[2 * DIGEST_SIZE];
	struct url parts;

	if (!url_parse(url, NULL, &parts, error))
		return false;
	buffer_printf(&text, "%s", wire->method);
	add_standard_headers(&text, wire, headers);
	add_own_headers(&text, headers);
	buffer_printf(&text, "\n/%s%s", account->name, parts.path);
	add_query(&text, parts.query);
	url_free(&parts);
	if (!HMAC(EVP_sha256(), account->key.data, (int)account->key.size, text.data, text.size, mac, NULL))
		return fail(error, ERROR_FAILED, "cannot compute HMAC-SHA256");
	EVP_EncodeBlock(base64, mac, sizeof(mac));
	strings_addf(headers, "Authorization: SharedKey %s:%s", account->name, (const char *)base64);
	return true;
}
