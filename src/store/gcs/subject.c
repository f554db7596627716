#include "store/gcs/subject.h"

#include <string.h>
#include <strings.h>

#include "cachepipe/base/text/textfile.h"

/* `text` is the token itself, or JSON with the token in a member that the source's format names. */
static bool take_token(const json_t *source, const char *text, struct buffer *token, struct error *error)
{
	const json_t *format = json_object_get(source, "format");
	const char *type = service_json_text(format, "type");
	const char *name = service_json_text(format, "subject_token_field_name");

	if (!type || strcmp(type, "json") != 0) {
		buffer_printf(token, "%s", text);
		return true;
	}
	if (!name)
		return fail(error, ERROR_FAILED, "its format has no \"subject_token_field_name\"");

	json_t *root = service_load_json(text, strlen(text), error);
	const char *value = service_json_text(root, name);
	bool ok = value && *value;

	if (ok)
		buffer_printf(token, "%s", value);
	else
		error_set(error, ERROR_FAILED, "what it gives is not JSON with \"%s\"", name);
	json_decref(root);
	return ok;
}

static bool read_subject(const json_t *source, const char *path, struct buffer *token, struct error *error)
{
	struct buffer content = { 0 };
	const char *text = service_read_token(path, &content, error);
	bool ok = text && take_token(source, text, token, error);

	buffer_free(&content);
	return ok;
}

/* A machine in another cloud names that cloud's metadata service here, with the header that this demands. */
static bool send_request(struct oauth_request *request, json_t *headers, struct error *error)
{
	bool is_metadata = service_is_metadata_url(request->url);
	const char *name;
	json_t *value;

	json_object_foreach(headers, name, value)
	{
		const char *text = json_string_value(value);

		oauth_add_header(request, name, text);
		is_metadata |= strncasecmp(name, "Metadata", strlen("Metadata")) == 0;
		if (text && strcasecmp(name, "Authorization") == 0)
			request->secrets[0] = strchr(text, ' ') ? strchr(text, ' ') + 1 : text;
	}
	if (is_metadata)
		return oauth_ask_metadata(request, "the metadata service", error) == CREDENTIALS_FOUND;
	return oauth_send(request, error);
}

static bool ask_for_subject(const struct gcs_grant *grant, json_t *source, const char *url,
			    struct buffer *token, struct error *error)
{
	struct oauth_request request = { .setup = grant->setup, .cancel = grant->cancel, .url = url };
	const struct buffer *body = &request.reply.body;
	bool ok = send_request(&request, json_object_get(source, "headers"), error);

	if (ok && body->size == 0)
		ok = fail(error, ERROR_FAILED, "its reply is empty");
	ok = ok && take_token(source, textfile_trim((char *)body->data), token, error);
	oauth_request_free(&request);
	return ok;
}

bool gcs_fetch_subject(const struct gcs_grant *grant, json_t *source, struct buffer *token,
		       struct error *error)
{
	const char *path = service_json_text(source, "file"), *url = service_json_text(source, "url");

	/* The source for an AWS machine has a URL too, which gives keys to sign with. */
	if (json_object_get(source, "environment_id") || !(path || url))
		return fail(error, ERROR_FAILED,
			    "only a file or a URL is supported, not AWS or an executable "
			    "(put a token in CLOUDSDK_AUTH_ACCESS_TOKEN)");
	return path ? read_subject(source, path, token, error)
		    : ask_for_subject(grant, source, url, token, error);
}
