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

/* The transport adds the length, and one of 0 is signed as none. */
static bool add_standard_headers(struct buffer *text, const struct transport_request *wire,
				 const struct strings *headers)
{
	uint64_t length = wire->source ? wire->source->size : wire->body ? strlen(wire->body) : 0;
	bool ok = true;

	for (size_t i = 0; ok && i < COUNT_OF(standard_headers); i++) {
		if (length > 0 && strcmp(standard_headers[i], "Content-Length") == 0)
			ok = buffer_printf(text, "\n%" PRIu64, length);
		else
			ok = buffer_printf(text, "\n%s", find_value(headers, standard_headers[i]));
	}
	return ok;
}

/* Adds "name:value", with the name in lower case. */
static bool add_pair(struct strings *pairs, const char *name, size_t length, const char *value)
{
	if (!strings_addf(pairs, "%.*s:%s", (int)length, name, value))
		return false;
	for (char *at = pairs->items[pairs->count - 1]; length-- > 0; at++)
		*at = (char)tolower((unsigned char)*at);
	return true;
}

/* By name: as whole strings, "a-b:1" would come before "a:1". */
static int compare_pairs(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;
	size_t a_length = strcspn(a, ":"), b_length = strcspn(b, ":");
	int order = strncmp(a, b, a_length < b_length ? a_length : b_length);

	return order ? order : (a_length > b_length) - (a_length < b_length);
}

static bool add_in_order(struct buffer *text, struct strings *pairs)
{
	if (pairs->count > 1)
		qsort(pairs->items, pairs->count, sizeof(*pairs->items), compare_pairs);
	for (size_t i = 0; i < pairs->count; i++)
		if (!buffer_printf(text, "\n%s", pairs->items[i]))
			return false;
	return true;
}

/* One with no value is not sent. */
static bool add_own_headers(struct buffer *text, const struct strings *headers)
{
	struct strings pairs = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < headers->count; i++) {
		const char *header = headers->items[i];

		if (strncasecmp(header, "x-ms-", strlen("x-ms-")) == 0 && *value_of(header))
			ok = add_pair(&pairs, header, strcspn(header, ":"), value_of(header));
	}
	ok = ok && add_in_order(text, &pairs);
	strings_free(&pairs);
	return ok;
}

/* Overwrites `query`, which may be NULL. A broken escape is the server's to refuse. */
static bool add_query(struct buffer *text, char *query)
{
	struct strings pairs = { 0 };
	bool ok = true;

	while (ok && query) {
		char *value = strsep(&query, "&");
		const char *name = strsep(&value, "=");

		if (value && url_decode(value, false))
			ok = add_pair(&pairs, name, strlen(name), value);
	}
	ok = ok && add_in_order(text, &pairs);
	strings_free(&pairs);
	return ok;
}

static bool add_signature(const struct azure_account *account, const struct buffer *text,
			  struct strings *headers, struct error *error)
{
	uint8_t mac[DIGEST_SIZE], base64[2 * DIGEST_SIZE];

	if (!HMAC(EVP_sha256(), account->key.data, (int)account->key.size, text->data, text->size, mac, NULL))
		return fail(error, ERROR_FAILED, "cannot compute HMAC-SHA256");
	EVP_EncodeBlock(base64, mac, sizeof(mac));
	return strings_addf(headers, "Authorization: SharedKey %s:%s", account->name, (const char *)base64) ||
	       fail_memory(error);
}

bool azure_sign(const struct azure_account *account, const struct transport_request *wire, const char *url,
		struct strings *headers, struct error *error)
{
	struct buffer text = { 0 };
	struct url parts;

	if (!url_parse(url, NULL, &parts, error))
		return false;

	bool spelled = buffer_printf(&text, "%s", wire->method) &&
		       add_standard_headers(&text, wire, headers) && add_own_headers(&text, headers) &&
		       buffer_printf(&text, "\n/%s%s", account->name, parts.path) &&
		       add_query(&text, parts.query);
	bool ok = spelled ? add_signature(account, &text, headers, error) : fail_memory(error);

	buffer_free(&text);
	url_free(&parts);
	return ok;
}
