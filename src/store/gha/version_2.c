/* The second protocol, which github.com speaks. The service keeps only names, and the bytes go to Azure. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/azure/blocks.h"
#include "store/gha/service.h"

#define METHOD(name) "twirp/github.actions.results.api.v1.CacheService/" name

/* Protobuf's JSON may spell a field either way. */
static const char *field(const struct gha_request *request, const char *snake_case, const char *camel_case)
{
	const char *value = json_string_value(json_object_get(request->answer, snake_case));

	return value ? value : json_string_value(json_object_get(request->answer, camel_case));
}

/* STORE_MISSING if the answer is no, which is said by leaving `ok` out. */
static enum store_result ask(struct gha_request *request, const char *method, json_t *body)
{
	enum store_result result = gha_post(request, method, body);

	if (result != STORE_OK)
		return result;
	if (!json_is_object(request->answer))
		return gha_malformed(request);
	return json_is_true(json_object_get(request->answer, "ok")) ? STORE_OK : STORE_MISSING;
}

static json_t *list_names(const struct gha_name *names, size_t count)
{
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++) {
		if (json_array_append_new(list, json_string(names[i].text)) != 0) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}

/* The first name is among the restore keys too, since some servers take only those for prefixes. */
static enum store_result look_up(struct call *call, const struct gha_version *version,
				 const struct gha_name *names, size_t count, struct gha_entry *entry)
{
	struct gha_request request = { .remote = { .call = call, .action = "look for" } };
	enum store_result result = ask(&request, METHOD("GetCacheEntryDownloadURL"),
				       json_pack("{ss so ss}", "key", names[0].text, "restore_keys",
						 list_names(names, count), "version", version->text));

	if (result == STORE_OK)
		result = gha_take_entry(&request, field(&request, "matched_key", "matchedKey"),
					field(&request, "signed_download_url", "signedDownloadUrl"), entry);
	return gha_finish(&request, result);
}

/* The upload's id is the blob's URL. */
static enum store_result take_url(struct gha_request *request, struct multipart *upload)
{
	const char *url = field(request, "signed_upload_url", "signedUploadUrl");

	if (!url)
		return gha_malformed(request);
	upload->id = text_copy(url);
	return STORE_OK;
}

static enum store_result reserve(struct call *call, const struct gha_version *version,
				 const struct gha_name *name, struct multipart *upload)
{
	struct gha_request request = { .remote = { .call = call, .action = "reserve", .create_only = true } };
	enum store_result result = ask(&request, METHOD("CreateCacheEntry"),
				       json_pack("{ss ss}", "key", name->text, "version", version->text));
	const char *reason = field(&request, "message", "message");

	/* A bare no is how some servers say that the name is taken. */
	if (result == STORE_MISSING)
		result = reason && *reason && !strstr(reason, "already exists") ? gha_declined(&request)
										: STORE_EXISTS;
	else if (result == STORE_OK)
		result = take_url(&request, upload);
	return gha_finish(&request, result);
}

static enum store_result put(struct call *call, const struct multipart *upload, struct part *part)
{
	struct remote_request request = { .call = call, .url = upload->id, .anonymous = true };

	if (part->source->size == upload->size)
		return remote_finish(&request, azure_put_blob(&request, part->source, true));
	return remote_finish(&request, azure_put_block(&request, upload, part));
}

static enum store_result join(struct call *call, const struct multipart *upload,
			      const struct strings *receipts)
{
	struct remote_request request = { .call = call, .url = upload->id, .anonymous = true };

	return receipts->count == 1 ? STORE_OK
				    : remote_finish(&request, azure_commit_blocks(&request, receipts, true));
}

static enum store_result commit(struct call *call, const struct gha_version *version,
				const struct gha_name *name, const struct multipart *upload)
{
	struct gha_request request = { .remote = { .call = call, .action = "finish the upload of" } };
	char size[24];

	snprintf(size, sizeof(size), "%" PRIu64, upload->size);

	enum store_result result =
		ask(&request, METHOD("FinalizeCacheEntryUpload"),
		    json_pack("{ss ss ss}", "key", name->text, "size_bytes", size, "version", version->text));

	return gha_finish(&request, result == STORE_MISSING ? gha_declined(&request) : result);
}

const struct gha_protocol gha_version_2 = {
	.look_up = look_up, .reserve = reserve, .put = put, .join = join, .commit = commit
};
