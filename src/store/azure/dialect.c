#include "store/azure/dialect.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cachepipe/base/clock.h"
#include "store/azure/shared_key.h"
#include "store/azure/signed_url.h"
#include "store/identity/bearer.h"
#include "store/identity/service.h"
#include "store/remote/bucket.h"

#define API_VERSION "2021-08-06"

const char azure_container_itself[] = "";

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

const struct remote_dialect azure_dialect = {
	.locate = locate,
	.authorize = authorize,
	.interpret = interpret,
	.diagnose = diagnose,
	.create_only = "If-None-Match: *",
	.lacks_suffix_ranges = true,
};
