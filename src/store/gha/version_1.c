/*
 * The first protocol, which Enterprise Server, act, Gitea and Forgejo speak. The service takes the bytes
 * itself.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cachepipe/base/clock.h"
#include "store/gha/service.h"

#define API "_apis/artifactcache/"

static void name_api(struct remote_request *request)
{
	remote_add_header(request, "Accept", "application/json;api-version=6.0-preview.1");
}

static void add_names(struct remote_request *request, const struct gha_name *names, size_t count)
{
	struct buffer list = { 0 };

	for (size_t i = 0; i < count; i++)
		buffer_printf(&list, "%s%s", i ? "," : "", names[i].text);
	remote_add_query(request, "keys", buffer_text(&list));
	buffer_free(&list);
}

static enum store_result look_up(struct call *call, const struct gha_version *version,
				 const struct gha_name *names, size_t count, struct gha_entry *entry)
{
	struct gha_request request = { .remote = { .call = call, .action = "look for" } };

	name_api(&request.remote);
	add_names(&request.remote, names, count);
	remote_add_query(&request.remote, "version", version->text);

	enum store_result result = gha_get(&request, API "cache");

	if (result == STORE_OK)
		result = gha_take_entry(
			&request, json_string_value(json_object_get(request.answer, "cacheKey")),
			json_string_value(json_object_get(request.answer, "archiveLocation")), entry);
	return gha_finish(&request, result);
}

/* The upload's id is its path below the service's URL. */
static enum store_result take_id(struct gha_request *request, struct multipart *upload)
{
	const json_t *id = json_object_get(request->answer, "cacheId");

	if (!json_is_integer(id))
		return gha_malformed(request);
	upload->id = text_printf(API "caches/%" JSON_INTEGER_FORMAT, json_integer_value(id));
	return STORE_OK;
}

static enum store_result reserve(struct call *call, const struct gha_version *version,
				 const struct gha_name *name, struct multipart *upload)
{
	struct gha_request request = { .remote = { .call = call, .action = "reserve", .create_only = true } };

	name_api(&request.remote);

	/* The size is optional, and is not yet known where a manifest is reserved ahead of its pack. */
	json_t *body = upload->size == STORE_UNSIZED
			       ? json_pack("{ss ss}", "key", name->text, "version", version->text)
			       : json_pack("{ss ss sI}", "key", name->text, "version", version->text,
					   "cacheSize", (json_int_t)upload->size);
	enum store_result result = gha_post(&request, API "caches", body);

	return gha_finish(&request, result == STORE_OK ? take_id(&request, upload) : result);
}

static enum store_result put(struct call *call, const struct multipart *upload, struct part *part)
{
	struct remote_request request = { .call = call, .offset = part->offset };
	char range[64];

	/* No range can say "nothing". */
	if (part->source->size == 0)
		return STORE_OK;
	snprintf(range, sizeof(range), "bytes %" PRIu64 "-%" PRIu64 "/*", part->offset,
		 part->offset + part->source->size - 1);

	char *url = text_printf("%s/%s", gha_service_of(call)->url, upload->id);

	request.url = url;
	remote_set_body(&request, part->source);
	request.wire.method = "PATCH";
	name_api(&request);
	remote_add_header(&request, "Content-Type", "application/octet-stream");
	remote_add_header(&request, "Content-Range", range);

	enum store_result result = remote_demand(&request);

	free(url);
	return remote_finish(&request, result);
}

static enum store_result commit(struct call *call, const struct gha_version *version,
				const struct gha_name *name, const struct multipart *upload)
{
	struct gha_request request = { .remote = { .call = call, .action = "finish the upload of" } };

	(void)version;
	(void)name;
	name_api(&request.remote);
	request.remote.wire.digest_timeout = remote_digest_timeout(&request.remote, upload->size);
	return gha_finish(&request, gha_post(&request, upload->id,
					     json_pack("{sI}", "size", (json_int_t)upload->size)));
}

/* act dates its entries in whole seconds. */
const struct gha_protocol gha_version_1 = {
	.tick = SECOND, .look_up = look_up, .reserve = reserve, .put = put, .commit = commit
};
