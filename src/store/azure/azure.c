#include "store/azure/azure.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "store/azure/blocks.h"
#include "store/azure/dialect.h"
#include "store/azure/identity.h"
#include "store/azure/listing.h"
#include "store/identity/oauth.h"
#include "store/remote/bucket.h"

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
