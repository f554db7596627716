/* A store on a plain HTTP server: nginx, WebDAV, an artifact repository, or one presigned URL. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "store/remote/remote.h"

/* These servers send a directory in one piece. */
#define LISTING_LIMIT (64 * MIB)

struct http_store {
	struct remote_store remote;
	struct url url;
	struct strings secrets; /* Headers. */
	bool is_signed;         /* By its query. */
	bool is_azure;
	atomic_bool lists_by_dav;
};

static struct http_store *store_of(const struct call *call)
{
	return (struct http_store *)call->operation->store;
}

static bool locate(struct remote_request *request, const char *name, struct buffer *out)
{
	const struct http_store *http = store_of(request->call);
	const struct url *url = &http->url;
	bool whole = store_has(&http->remote.store, STORE_ONE_OBJECT);

	return buffer_printf(out, "%s://%s%s%s", url->scheme, url->host, url->path, whole ? "" : "/") &&
	       url_append_path(out, name) && (!url->query || buffer_printf(out, "?%s", url->query));
}

static bool has_header(const struct strings *headers, const char *header)
{
	size_t length = strcspn(header, ":") + 1;

	for (size_t i = 0; i < headers->count; i++)
		if (strncasecmp(headers->items[i], header, length) == 0)
			return true;
	return false;
}

static bool authorize(struct remote_request *request, const char *url, struct strings *headers)
{
	const struct strings *secrets = &store_of(request->call)->secrets;

	(void)url;
	for (size_t i = 0; i < secrets->count; i++)
		if (!strings_add(headers, secrets->items[i]))
			return fail_memory(request->call->error);
	return true;
}

static const char *diagnose(struct remote_request *request, const struct reply_s3 *body, struct buffer *text)
{
	struct http_store *http = store_of(request->call);
	const struct transport_source *source = request->wire.source;
	long status = request->reply.status;

	(void)body, (void)text;
	if (source && source->size == TRANSPORT_UNSIZED &&
	    (status == 411 || status == 400 || status == 501)) {
		http->remote.store.features |= DRIVER_NEEDS_LENGTH;
		request->call->advice = CALL_AGAIN_NOW;
	}
	if ((status == 401 || status == 403) && http->is_signed)
		return "the URL's signature may have expired, or be for another method";
	if (status == 401 || status == 403)
		return "check the credentials: CACHEPIPE_TOKEN, --header or .netrc";
	if (status == 407)
		return "check the credentials in the proxy's URL";
	if (status == 413)
		return "raise the server's limit on a request's size, such as nginx's client_max_body_size";
	if (status == 405 || status == 501)
		return "the server does not allow this method here";
	if (status == 302 || status == 303)
		return "a write is not sent on to such a redirect, which may lead to a login page";
	return status == 507 ? "the store is full" : NULL;
}

static enum store_result stat_object(struct call *call, struct store_object *object)
{
	const struct http_store *http = store_of(call);
	struct remote_request request = { .call = call, .probing = http->is_signed };
	enum store_result result = remote_look(&request, object);
	long status = request.reply.status;

	remote_request_free(&request);

	/* A URL that is signed for PUT allows no look. If it is simply wrong, the PUT will say so. */
	if (request.probing && store_has(&http->remote.store, STORE_ONE_OBJECT) &&
	    (status == 400 || status == 401 || status == 403 || status == 405))
		return STORE_MISSING;
	return result;
}

/* WebDAV wants each directory made before it is written in: the store's own, then those of a long key. */
static bool make_directories(struct call *call)
{
	const char *name = call->operation->name.text;
	struct error ignored;
	struct call aside = { .operation = call->operation, .cancel = call->cancel, .error = &ignored };
	struct object_name directory = { "" };
	bool made = false;

	for (size_t length = 0; name[length]; length += strcspn(name + length, "/") + 1) {
		struct remote_request request = { .call = &aside,
						  .action = "make a directory for",
						  .wire.method = "MKCOL",
						  .name = memcpy(directory.text, name, length),
						  .probing = true,
						  .purpose = SPAN_METADATA };

		made |= remote_send(&request) && remote_succeeded(&request);
		remote_request_free(&request);
		if (!strchr(name + length, '/'))
			break;
	}
	return made;
}

/* A login page answers a PUT with 200 too. */
static enum store_result confirm(struct call *call)
{
	struct store_object object;
	enum store_result result = stat_object(call, &object);

	if (result == STORE_MISSING)
		error_set(call->error, ERROR_FAILED,
			  "cannot upload %s: "
			  "the server answered with an HTML page and kept nothing (a login page?)",
			  call->operation->source);
	return result == STORE_OK ? STORE_OK : STORE_FAILED;
}

static enum store_result put_object(struct call *call, const struct transport_source *source, bool overwrite)
{
	const struct http_store *http = store_of(call);
	struct remote_request request = { .call = call };

	if (http->is_azure && !has_header(&http->secrets, "x-ms-blob-type:"))
		remote_add_header(&request, "x-ms-blob-type", "BlockBlob");

	enum store_result result = remote_put(&request, source, overwrite);
	const char *type = transport_header(&request.reply, "Content-Type");
	long status = request.reply.status;

	if (status == 409 && !overwrite && strstr(buffer_text(&request.reply.body), "BlobAlreadyExists"))
		result = STORE_EXISTS;
	else if (status == 409 && !http->is_signed && make_directories(call))
		call->advice = CALL_AGAIN_NOW;
	else if (result == STORE_OK && status == 200 && request.reply.body.size > 0 && !http->is_signed &&
		 type && text_starts_with(type, "text/html"))
		result = confirm(call);
	remote_request_free(&request);
	return result;
}

/* STORE_MISSING if the server does not list this way. */
static enum store_result read_listing(struct remote_request *request, struct reply_page *page,
				      bool (*parse)(const void *, size_t, struct reply_page *,
						    struct error *))
{
	const struct transport_reply *reply = &request->reply;
	struct call *call = request->call;

	request->action = "list";
	request->probing = true;
	request->purpose = SPAN_METADATA;
	request->wire.reply_limit = driver_limit("LISTING_BYTES", LISTING_LIMIT);
	if (!remote_send(request))
		return STORE_FAILED;
	if (!remote_succeeded(request)) {
		remote_refused(request);
		return call->advice != CALL_GIVE_UP || reply->status == 401 || cancel_raised(call->cancel)
			       ? STORE_FAILED
			       : STORE_MISSING;
	}
	if (parse(reply->body.data, reply->body.size, page, call->error))
		return STORE_OK;
	reply_page_free(page);
	return call->error->kind == ERROR_CORRUPT ? STORE_MISSING : STORE_FAILED;
}

static enum store_result list_by_index(struct call *call, const char *directory, struct reply_page *page)
{
	struct remote_request request = { .call = call, .wire.method = "GET", .name = directory };

	if (!has_header(&store_of(call)->secrets, "Accept:"))
		remote_add_header(&request, "Accept", "application/json");

	enum store_result result = read_listing(&request, page, reply_json_page);
	const char *server = transport_header(&request.reply, "Server");

	/* nginx makes the directory with the first save, and refuses one that it may not list with 403. */
	if (result == STORE_MISSING && request.reply.status == 404 &&
	    (*directory || (server && (strcasestr(server, "nginx") || strcasestr(server, "openresty")))))
		result = STORE_OK;
	remote_request_free(&request);
	return result;
}

static enum store_result list_by_dav(struct call *call, const char *directory, struct reply_page *page)
{
	struct remote_request request = {
		.call = call,
		.wire.method = "PROPFIND",
		.wire.body = "<?xml version=\"1.0\" encoding=\"utf-8\"?><propfind xmlns=\"DAV:\"><prop>"
			     "<resourcetype/><getcontentlength/><getlastmodified/></prop></propfind>",
		.name = directory,
	};

	remote_add_header(&request, "Depth", "1");
	remote_add_header(&request, "Content-Type", "application/xml");

	enum store_result result = read_listing(&request, page, reply_dav_page);

	if (result == STORE_OK)
		store_of(call)->lists_by_dav = true;
	if (result == STORE_MISSING && request.reply.status == 404)
		result = STORE_OK;
	remote_request_free(&request);
	return result;
}

static enum store_result list_objects(struct call *call, const char *directory, const char *prefix,
				      const char *token, struct reply_page *page)
{
	struct http_store *http = store_of(call);
	enum store_result result = http->lists_by_dav ? STORE_MISSING : list_by_index(call, directory, page);

	(void)prefix, (void)token;
	if (result == STORE_MISSING)
		result = list_by_dav(call, directory, page);
	if (result == STORE_MISSING)
		http->remote.store.features &= ~(unsigned)STORE_LISTS;
	return result;
}

static void close_store(struct store *store)
{
	struct http_store *http = (struct http_store *)store;

	url_free(&http->url);
	strings_free(&http->secrets);
}

static const struct remote_dialect dialect = { .locate = locate,
					       .authorize = authorize,
					       .diagnose = diagnose };
static const struct remote_driver remote = { .get = remote_get, .put = put_object };
static const struct driver driver = {
	.backend = "http",
	.stat = stat_object,
	.remove = remote_remove,
	.list = list_objects,
	.close = close_store,
	.remote = &remote,
};

/* Trims the value, as a pasted secret often ends in a newline; one inside would start another header. */
static bool add_secret(struct http_store *http, const char *name, size_t name_length, const char *kind,
		       const char *value, struct error *error)
{
	static const char blank[] = " \t\r\n";

	value += strspn(value, blank);

	size_t length = strlen(value);

	while (length > 0 && strchr(blank, value[length - 1]))
		length--;
	if (strcspn(value, "\r\n") < length)
		return fail(error, ERROR_USAGE, "the header %.*s has a line break in its value",
			    (int)name_length, name);
	return strings_addf(&http->secrets, "%.*s: %s%.*s", (int)name_length, name, kind, (int)length,
			    value) ||
	       fail_memory(error);
}

static bool gather_secrets(struct http_store *http, const struct store_config *config, struct error *error)
{
	for (size_t i = 0; i < config->headers.count; i++) {
		const char *header = config->headers.items[i];
		size_t length = strcspn(header, ": \t\r\n");

		if (length == 0 || header[length] != ':')
			return fail(error, ERROR_USAGE, "a header must be written as 'Name: value'");
		if (!add_secret(http, header, length, "", header + length + 1, error))
			return false;
	}
	return !config->token || has_header(&http->secrets, "Authorization:") ||
	       add_secret(http, "Authorization", strlen("Authorization"), "Bearer ", config->token, error);
}

static bool has_parameter(const char *query, const char *name)
{
	for (; query; query = strchr(query, '&')) {
		query += *query == '&';
		if (strncasecmp(query, name, strlen(name)) == 0 && query[strlen(name)] == '=')
			return true;
	}
	return false;
}

struct store *http_new_store(const char *location, unsigned features, const struct store_config *config,
			     struct error *error)
{
	struct url url;

	if (!url_parse(location, NULL, &url, error)) {
		error_set(error, error->kind, "cannot use the %s's URL: %s",
			  features & STORE_LISTS ? "store" : "object", error->message);
		return NULL;
	}
	if (features & STORE_LISTS)
		url_trim_slashes(url.path, 0);

	char *name = text_printf("%s://%s%s", url.scheme, url.host, url.path);
	struct store *store =
		driver_new_store(&driver, sizeof(struct http_store), name, features, config, error);
	struct http_store *http = (struct http_store *)store;

	if (!store) {
		url_free(&url);
		return NULL;
	}
	http->url = url;
	if (features & STORE_ONE_OBJECT && url.path[strlen(url.path) - 1] == '/' && !url.query) {
		error_set(error, ERROR_USAGE, "cannot use %s as a key: it names no object", store->name);
		store_close(store);
		return NULL;
	}
	http->is_azure = has_parameter(url.query, "sig");
	http->is_signed = http->is_azure || has_parameter(url.query, "X-Amz-Signature") ||
			  has_parameter(url.query, "X-Goog-Signature") ||
			  has_parameter(url.query, "Signature");
	if (http->is_signed)
		store->features |= DRIVER_NEEDS_LENGTH;

	/* A signed request with credentials as well is refused as ambiguous. */
	http->remote.login = http->is_signed ? NULL : url.login;

	struct store_config own = *config;

	if (http->is_signed)
		own.token = NULL;
	if (gather_secrets(http, &own, error) && remote_init(&http->remote, &dialect, config->cacert, error))
		return store;
	store_close(store);
	return NULL;
}
