/*
 * az://CONTAINER/PREFIX: block blobs in Azure Storage. This file has, in order, the signature by an account's
 * key; where blobs are, and what a refusal calls for; and the driver.
 */
#include <ctype.h>
#include <inttypes.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/digest.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/http/transport.h"
#include "store/azure/account.h"
#include "store/azure/blocks.h"
#include "store/azure/identity.h"
#include "store/azure/listing.h"
#include "store/identity/bearer.h"
#include "store/identity/chain.h"
#include "store/identity/oauth.h"
#include "store/identity/service.h"
#include "store/registry.h"
#include "store/remote/bucket.h"
#include "store/remote/remote.h"

struct azure_store {
	struct remote_store remote;
	char *container;
	char *prefix; /* Empty or ending in a slash; or the whole name of the one blob. */
	struct azure_account account;
	struct credentials_chain *chain; /* Asked only if the account has no secret. */

	/* Learnt from the server. */
	_Atomic int64_t skew;      /* How far the server's clock is ahead of ours. */
	atomic_bool renames_range; /* Range is sent as x-ms-range. */
};

static inline struct azure_store *azure_of(const struct call *call)
{
	return (struct azure_store *)call->operation->backend;
}

/*
 * A signature by the account's key is an HMAC of a text that the server builds again from what it receives:
 * the method, the values of eleven standard headers, Azure's own headers in order, the account and the path,
 * and the query in order.
 */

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

/*
 * Adds Authorization to `headers`, which are all the others. Of `wire`, only the method and the body matter.
 */
static bool azure_sign(const struct azure_account *account, const struct transport_request *wire,
		       const char *url, struct strings *headers, struct error *error)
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

#define API_VERSION "2021-08-06"

/* A request with this `name` is for the container itself, not for something under the store's prefix. */
static const char azure_container_itself[] = "";

static void locate(struct remote_request *request, const char *name, struct buffer *url)
{
	const struct azure_store *azure = azure_of(request->call);
	const struct url *endpoint = &azure->account.endpoint;

	buffer_printf(url, "%s://%s%s/%s", endpoint->scheme, endpoint->host, endpoint->path,
		      azure->container);
	if (name != azure_container_itself) {
		buffer_printf(url, "/");
		url_append_path(url, azure->prefix);
		url_append_path(url, name);
	}
	if (azure->account.sas)
		buffer_printf(url, "?%s", azure->account.sas);
}

/* The program never leaves the C locale, so the names are English. */
static void add_date(struct strings *headers, int64_t time)
{
	time_t seconds = (time_t)(time / SECOND);
	struct tm parts;
	char date[64] = "";

	if (gmtime_r(&seconds, &parts))
		strftime(date, sizeof(date), "%a, %d %b %Y %H:%M:%S GMT", &parts);
	strings_addf(headers, "x-ms-date: %s", date);
}

static char **find_range(const struct strings *headers)
{
	for (size_t i = 0; i < headers->count; i++)
		if (text_starts_with(headers->items[i], "Range:"))
			return &headers->items[i];
	return NULL;
}

static void rename_range(struct strings *headers)
{
	char **range = find_range(headers);

	if (!range)
		return;

	char *renamed = text_printf("x-ms-range%s", strchr(*range, ':'));

	free(*range);
	*range = renamed;
}

static bool authorize(struct remote_request *request, const char *url, struct strings *headers)
{
	struct azure_store *azure = azure_of(request->call);
	const struct azure_account *account = &azure->account;
	struct error *error = request->call->error;

	request->signing.time = clock_wall() + azure->skew;
	strings_add(headers, "x-ms-version: " API_VERSION);
	add_date(headers, request->signing.time);
	if (account->sas)
		return true;
	if (account->key.size == 0)
		return bearer_authorize(azure->chain, request, &account->endpoint, headers);
	if (azure->renames_range)
		rename_range(headers);
	return azure_sign(account, &request->wire, url, headers, error);
}

static bool code_is(const struct remote_request *request, const char *code)
{
	return strcmp(request->verdict.code, code) == 0;
}

/* Without credentials, this is all that a private container says of itself. It must not pass for a miss. */
static void interpret(struct remote_request *request)
{
	azure_interpret(request);
	if (code_is(request, "ResourceNotFound") && !azure_of(request->call)->account.secret_origin &&
	    !request->signing.generation)
		request->verdict.meaning = REMOTE_REFUSED;
}

/*
 * A signature fails for a clock that is off, and behind a proxy that drops Range, which it covers. Such a
 * proxy leaves Azure's own name for that header alone.
 */
static const char *diagnose_key(struct remote_request *request, struct buffer *text)
{
	struct azure_store *azure = azure_of(request->call);
	struct retry *retry = &request->call->retry;

	if (remote_correct_clock(request, &azure->skew)) {
		retry->advice = RETRY_NOW;
		return "set this machine's clock";
	}
	if (find_range(&request->headers) && retry->corrections == 0) {
		azure->renames_range = true;
		retry->advice = RETRY_NOW;
	}
	buffer_printf(text,
		      "the key in %s is not that of the account %s, or the account takes no keys, "
		      "or its firewall keeps this machine out",
		      azure->account.secret_origin, azure->account.name);
	return buffer_text(text);
}

static const char *diagnose_sas(const struct azure_account *account, struct buffer *text)
{
	buffer_printf(text,
		      "the signature in %s has expired, is for another container, or lacks a permission: "
		      "r to restore, w to save, l for fallbacks, d to remove",
		      account->secret_origin);
	return buffer_text(text);
}

static const char *diagnose(struct remote_request *request, struct buffer *text)
{
	struct azure_store *azure = azure_of(request->call);
	const struct azure_account *account = &azure->account;
	long status = request->reply.status;
	bool is_denied = status == 401 || status == 403;
	const char *hint = NULL;

	if (account->sas && strstr(request->verdict.message, "sig="))
		request->verdict.message[0] = '\0';
	if (!account->secret_origin)
		hint = bearer_diagnose(azure->chain, request,
				       "Storage Blob Data Contributor, or Reader to restore", text);
	else if (is_denied)
		hint = account->sas ? diagnose_sas(account, text) : diagnose_key(request, text);
	if (hint)
		return hint;
	if (code_is(request, "InvalidBlobOrBlock"))
		return "another program has left blocks under this name; "
		       "they go after a week, or when a blob is written there and removed";
	if (status == 413)
		return "lower --part-size, or raise the limit of a proxy before the store";
	return status < 500 && status != 429 && !request->verdict.code[0]
		       ? "is the endpoint that of a blob service, with the account's name if it is an "
			 "emulator's?"
		       : NULL;
}

static const struct remote_dialect azure_dialect = {
	.locate = locate,
	.authorize = authorize,
	.interpret = interpret,
	.diagnose = diagnose,
	.create_only = "If-None-Match: *",
	.lacks_suffix_ranges = true,
};

/*
 * Metadata by which a blob is known for ours if the reply to its commit is lost. Such a name has no hyphen.
 */
#define MARK_HEADER "x-ms-meta-cachepipeupload"

/* A page has up to 5,000 blobs, each with a long name and its properties. */
#define PAGE_LIMIT (32 * MIB)

static bool open_store(struct backend *backend, struct error *error)
{
	struct azure_store *azure = (struct azure_store *)backend;

	if (strchr(backend->name, '?'))
		return fail(error, ERROR_USAGE,
			    "cannot use the URL: az:// takes no query (put a signature in "
			    "AZURE_STORAGE_SAS_TOKEN)");
	if (!remote_read_bucket(backend, "a container's name (give the account in AZURE_STORAGE_ACCOUNT)",
				&azure->container, &azure->prefix, error))
		return false;
	azure->chain = azure_identity_open(&backend->config);

	const struct oauth_setup *setup = credentials_chain_settings(azure->chain);

	if (!azure_account_read(&setup->variables, &azure->account, error))
		return false;
	if (!azure->account.has_own_endpoint)
		remote_warn_of_endpoint(backend, "AZURE_STORAGE_SERVICE_ENDPOINT");
	return remote_open(&azure->remote, &azure_dialect, backend->config.cacert, error);
}

static void close_store(struct backend *backend)
{
	struct azure_store *azure = (struct azure_store *)backend;

	remote_close(&azure->remote);
	credentials_close(azure->chain);
	azure_account_free(&azure->account);
	free(azure->container);
	free(azure->prefix);
}

static enum store_result read_page(struct remote_request *request, struct page *page)
{
	struct call *call = request->call;
	const struct buffer *body = &request->reply.body;

	if (remote_demand(request) != STORE_OK)
		return STORE_FAILED;
	if (azure_parse_page(body->data, body->size, page, call->error))
		return STORE_OK;
	if (call->error->kind == ERROR_CORRUPT)
		call->retry.advice = RETRY_LATER;
	return remote_failed(request);
}

static enum store_result list(struct call *call, const struct page_request *asked, struct page *page)
{
	const char *prefix = azure_of(call)->prefix;
	AUTO_FREE char *start = text_printf("%s%s%s", prefix, asked->directory, asked->prefix);
	struct remote_request request = { .call = call,
					  .action = "list",
					  .wire = { .method = "GET", .reply_limit = PAGE_LIMIT },
					  .name = azure_container_itself,
					  .purpose = SPAN_METADATA };

	remote_add_query(&request, "restype", "container");
	remote_add_query(&request, "comp", "list");
	remote_add_query(&request, "delimiter", "/");
	remote_add_query(&request, "prefix", *start ? start : NULL);
	remote_add_query(&request, "marker", asked->token);

	enum store_result result = read_page(&request, page);

	page_strip(page, prefix);
	page_strip(page, asked->directory);
	return remote_finish(&request, result);
}

static enum store_result put_blob(struct call *call, const struct transport_source *source, bool overwrite)
{
	struct remote_request request = { .call = call };

	return remote_finish(&request, azure_put_blob(&request, source, overwrite));
}

static enum store_result put_block(struct call *call, const struct multipart *upload, struct part *part)
{
	struct remote_request request = { .call = call };

	return remote_finish(&request, azure_put_block(&request, upload, part));
}

/*
 * A commit that was refused may be the repetition of one that worked. Otherwise any blob that is there has
 * come since the upload began, or was there to stay: blocks are dropped only by another's commit, or by a
 * removal.
 */
static enum store_result commit_blocks(struct call *call, const struct multipart *upload,
				       const struct strings *receipts)
{
	struct remote_request request = { .call = call };

	remote_add_header(&request, MARK_HEADER, upload->mark);

	enum store_result result =
		remote_finish(&request, azure_commit_blocks(&request, receipts, upload->overwrite));

	if (result == STORE_OK)
		return result;

	enum store_result found = remote_find_mark(call, MARK_HEADER, upload->mark);

	return found == STORE_OK || (found == STORE_EXISTS && result == STORE_MISSING) ? found : result;
}

static const struct remote_driver remote = { .get = remote_get, .put = put_blob };

static const struct multipart_driver multipart = {
	.limits = &azure_block_limits,
	.put = put_block,
	.complete = commit_blocks,
};

const struct driver azure_driver = {
	.name = "azure",
	.size = sizeof(struct azure_store),
	.features = DRIVER_FILTERS | DRIVER_NEEDS_LENGTH | DRIVER_EXACT_TAGS,
	.open = open_store,
	.close = close_store,
	.stat = remote_stat,
	.remove = remote_remove,
	.list = list,
	.remote = &remote,
	.multipart = &multipart,
};
