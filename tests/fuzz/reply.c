/* What servers send: headers' values, errors, listings and credentials. No connection is made. */
#include "cachepipe/http/reply.h"

#include "cachepipe/http/url.h"
#include "fuzz.h"
#include "store/azure/listing.h"
#include "store/s3/auth/parse.h"
#include "store/s3/reply.h"
#include "store/webdav/listing.h"

static struct error error;

static void try_header(char *text)
{
	struct reply_range range;
	struct url url;
	uint64_t number;

	require(!reply_number(text, &number) || number <= INT64_MAX);
	require(!reply_content_range(text, &range) || (range.start <= range.end && range.end <= range.total));
	require(reply_date(text) >= 0 && reply_retry_after(text, 1) >= 0);
	if (explained(url_parse(text, "https://store.invalid/a/b", &url, &error))) {
		require(text_starts_with(url.scheme, "http") && !strpbrk(url.host, "\r\n"));
		url_free(&url);
	}
	url_decode(text, true);
}

static void try_listings(const uint8_t *data, size_t size)
{
	bool (*const parsers[])(const void *, size_t, struct page *,
				struct error *) = { s3_parse_page, azure_parse_page, webdav_parse_index,
						    webdav_parse_multistatus };

	for (size_t i = 0; i < COUNT_OF(parsers); i++) {
		struct page page = { 0 };

		explained(parsers[i](data, size, &page, &error));
		for (size_t item = 0; item < page.count; item++)
			require(page.items[item].name && page.items[item].modified >= 0);
		page_free(&page);
	}
}

static void try_credentials(const uint8_t *data, size_t size)
{
	bool (*const parsers[])(const void *, size_t, struct credentials *,
				struct error *) = { credentials_parse_agent, credentials_parse_process,
						    credentials_parse_sts };

	for (size_t i = 0; i < COUNT_OF(parsers); i++) {
		struct credentials got = { 0 };

		if (explained(parsers[i](data, size, &got, &error))) {
			require(*got.access_key && *got.secret_key && !fuzz_has_control(got.access_key));
			require(!got.session_token || !fuzz_has_control(got.session_token));
		}
		credentials_free(&got);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size);
	struct s3_reply reply;

	try_listings(data, size);
	try_credentials(data, size);
	try_header(text);
	s3_parse_reply(data, size, &reply);
	require(strlen(reply.message) < sizeof(reply.message) &&
		strlen(reply.upload_id) < sizeof(reply.upload_id));
	free(text);
	return 0;
}
