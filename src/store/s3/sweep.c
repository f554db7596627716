/* Aborting the uploads that saves have abandoned, whose parts are billed until then. */
#include <stdlib.h>

#include "cachepipe/base/memory.h"
#include "store/s3/protocol.h"

struct sweeper {
	const struct call *call;
	const struct sweep *sweep;
	size_t seen;
};

/* Here the request's prefix is a whole one in the bucket, and its directory is not used. */
static enum store_result list_uploads(struct call *call, const struct page_request *asked, struct page *page)
{
	struct remote_request request = { .call = call, .action = "list the unfinished uploads in" };

	remote_add_query(&request, "uploads", "");
	remote_add_query(&request, "prefix", *asked->prefix ? asked->prefix : NULL);
	if (asked->token) {
		size_t length = strcspn(asked->token, "\n");
		AUTO_FREE char *id = text_copy_part(asked->token, length);

		remote_add_query(&request, "key-marker", asked->token + length + 1);
		remote_add_query(&request, "upload-id-marker", length > 0 ? id : NULL);
	}
	return remote_finish(&request, s3_read_page(&request, "max-uploads", page));
}

static enum store_result find_upload(struct call *call, const struct page_item *item)
{
	struct remote_request request = { .call = call,
					  .action = "look at an unfinished upload in",
					  .wire.method = "GET",
					  .name = item->name,
					  .purpose = SPAN_METADATA };

	remote_add_query(&request, "max-parts", "1");
	remote_add_query(&request, "uploadId", item->id);
	return remote_finish(&request, remote_perform(&request));
}

/* Whether the upload is of a pack, or of a key that is being swept; and what to call it. */
static bool is_wanted(const struct sweeper *sweeper, const char *name, char key[KEY_LIMIT + 1],
		      const char **kind)
{
	const struct store *store = sweeper->call->operation->store;

	*kind = "";
	if (store_key_at(store, name, key))
		return text_starts_with(key, sweeper->sweep->prefix);
	*kind = "the pack ";
	return store->packs && store_key_at(store->packs, name, key);
}

static bool sweep_upload(void *context, const struct page_item *item, struct error *error)
{
	struct sweeper *sweeper = context;
	const struct sweep *sweep = sweeper->sweep;
	struct call call = call_aside(sweeper->call, error);
	bool is_old = item->id && item->modified != 0 && item->modified < sweep->before;
	enum store_result result = STORE_OK;
	char key[KEY_LIMIT + 1];
	const char *kind;

	sweeper->seen++;
	if (!is_old || !is_wanted(sweeper, item->name, key, &kind))
		return true;

	/* MinIO lists the uploads of other buckets too. */
	if (s3_bucket_of(&call)->mixes_uploads)
		result = CALL_WITH_RETRIES(&call, find_upload(&call, item));
	if (result == STORE_OK && !sweep->dry_run)
		result = CALL_WITH_RETRIES(&call, s3_abort(&call, item->name, item->id));
	if (result != STORE_OK)
		return result == STORE_MISSING;
	strings_addf(sweep->swept, "unfinished upload of %s%s", kind, key);
	return true;
}

bool s3_sweep(struct call *call, const struct sweep *sweep)
{
	const struct s3_bucket *bucket = s3_bucket_of(call);
	struct sweeper sweeper = { .call = call, .sweep = sweep };
	struct page_walk walk = { .fetch = list_uploads, .take = sweep_upload, .context = &sweeper };
	AUTO_FREE char *prefix = text_printf("%s%s", bucket->prefix, call->operation->store->directory);
	bool ok = page_walk(&walk, call, "", prefix) == STORE_OK;

	/* MinIO takes the prefix for a whole key. Without one it lists all, if the policy allows. */
	if (ok && sweeper.seen == 0 && *prefix && bucket->mixes_uploads &&
	    page_walk(&walk, call, "", "") != STORE_OK)
		ok = sweeper.seen == 0 && !cancel_raised(call->cancel);
	return ok;
}
