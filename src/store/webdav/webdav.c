/* http:// and https://: any server that takes GET and PUT, and that may list by a JSON index or by WebDAV. */
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/base/thread.h"
#include "store/registry.h"
#include "store/remote/checksum.h"
#include "store/webdav/listing.h"

/* An HTTP server lists a directory in one reply, however large the directory is. */
#define LISTING_LIMIT (64 * MIB)

#define SWEEP_CONNECTIONS 8

struct webdav_store {
	struct remote_store remote;
	struct remote_dialect dialect; /* It depends on the signer. */
	struct url url;
	const struct remote_signer *signer; /* Whose signature the query is; or NULL. */
	atomic_bool lists_by_dav;
	atomic_bool refuses_md5;
	atomic_bool has_long_keys; /* A listing has shown a directory of theirs. */
};

static struct webdav_store *store_of(const struct call *call)
{
	return (struct webdav_store *)call->operation->backend;
}

static bool is_one_object(const struct webdav_store *store)
{
	return backend_has(&store->remote.backend, STORE_ONE_OBJECT);
}

static void append_path(const struct webdav_store *store, const char *name, struct buffer *out)
{
	buffer_printf(out, "%s%s", store->url.path, is_one_object(store) ? "" : "/");
	url_append_path(out, name);
}

static void append_query(const struct webdav_store *store, struct buffer *out)
{
	if (store->url.query)
		buffer_printf(out, "?%s", store->url.query);
}

static void locate(struct remote_request *request, const char *name, struct buffer *out)
{
	const struct webdav_store *store = store_of(request->call);

	buffer_printf(out, "%s://%s", store->url.scheme, store->url.host);
	append_path(store, name, out);
	append_query(store, out);
}

static bool sends_md5(const struct webdav_store *store, const struct transport_source *source)
{
	return source->size != TRANSPORT_UNSIZED && !store->refuses_md5 &&
	       (!store->signer || store->signer->checks_md5);
}

/* There is no one way in which a server says that a body does not match its Content-MD5. */
static bool complains_of_digest(const struct remote_request *request)
{
	const char *body = buffer_text(&request->reply.body);
	bool is_refusal =
		request->reply.status == 400 || request->reply.status == 409 || request->reply.status == 422;

	return is_refusal &&
	       (strcasestr(body, "MD5") || strcasestr(body, "digest") || strcasestr(body, "checksum"));
}

static void advise_on_md5(struct remote_request *request)
{
	struct retry *retry = &request->call->retry;

	if (retry->advice != RETRY_NEVER)
		return;
	if (request->verdict.meaning == REMOTE_UNIMPLEMENTED) {
		store_of(request->call)->refuses_md5 = true;
		retry->advice = RETRY_NOW;
	} else if (complains_of_digest(request)) {
		retry->advice = RETRY_LATER;
	}
}

static const char *diagnose(struct remote_request *request, struct buffer *text)
{
	struct webdav_store *store = store_of(request->call);
	const struct transport_source *source = request->wire.source;
	long status = request->reply.status;
	bool sent_chunks = source && source->size == TRANSPORT_UNSIZED;

	(void)text;
	if (sent_chunks && (status == 411 || status == 400 || status == 501)) {
		store->remote.backend.features |= DRIVER_NEEDS_LENGTH;
		request->call->retry.advice = RETRY_NOW;
	}
	if (source && sends_md5(store, source))
		advise_on_md5(request);
	if ((status == 401 || status == 403) && store->signer)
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

static enum store_result stat_object(struct call *call, struct look *look)
{
	const struct webdav_store *store = store_of(call);
	struct remote_request request = { .call = call, .probing = store->signer };
	enum store_result result = remote_look(&request, look);
	long status = request.reply.status;
	bool was_refused = status == 400 || status == 401 || status == 403 || status == 405;

	/* A URL that is signed for PUT allows no look. If it is simply wrong, the PUT will say so. */
	if (store->signer && is_one_object(store) && was_refused)
		result = STORE_MISSING;
	return remote_finish(&request, result);
}

/* The status of a MKCOL of the first `length` characters of `path`; 0 without a reply. */
static long make_directory(const struct call *call, const char *path, size_t length)
{
	const struct webdav_store *store = store_of(call);
	struct error ignored;
	struct call aside = call_aside(call, &ignored);
	struct buffer url = { 0 };
	struct remote_request request = { .call = &aside,
					  .action = "make a directory for",
					  .wire.method = "MKCOL",
					  .probing = true,
					  .purpose = SPAN_METADATA };

	buffer_printf(&url, "%s://%s%.*s/", store->url.scheme, store->url.host, (int)length, path);
	append_query(store, &url);
	request.url = buffer_text(&url);

	long status = remote_send(&request) ? request.reply.status : 0;

	remote_finish(&request, STORE_OK);
	buffer_free(&url);
	return status;
}

static bool lacks_parent(long status)
{
	return status == 409 || status == 404;
}

/*
 * Makes the directory that the first `length` characters of `path` lie in, and first any that are missing
 * above it. 405 says that it is there, as when another job has just made it.
 */
static bool make_parent(const struct call *call, const char *path, size_t length)
{
	const char *slash = memrchr(path, '/', length);

	if (!slash || slash == path)
		return false;
	length = (size_t)(slash - path);

	long status = make_directory(call, path, length);

	if (lacks_parent(status) && make_parent(call, path, length))
		status = make_directory(call, path, length);
	return status / 100 == 2 || status == 405;
}

/* WebDAV wants each directory made before it is written in. */
static bool make_directories(const struct call *call)
{
	CLEANUP(buffer_free) struct buffer path = { 0 };

	append_path(store_of(call), call->operation->name, &path);
	return make_parent(call, buffer_text(&path), path.size);
}

static bool answered_with_page(const struct remote_request *request)
{
	const char *type = transport_header(&request->reply, "Content-Type");

	return request->reply.status == 200 && request->reply.body.size > 0 && type &&
	       text_starts_with(type, "text/html");
}

/* A login page answers a PUT with 200 too. */
static enum store_result confirm(struct call *call)
{
	struct look look = { 0 };
	enum store_result result = stat_object(call, &look);

	if (result == STORE_MISSING)
		error_set(call->error, ERROR_FAILED,
			  "cannot upload %s: "
			  "the server answered with an HTML page and kept nothing (a login page?)",
			  call->operation->source);
	return result == STORE_OK ? STORE_OK : STORE_FAILED;
}

static bool add_checksum(struct remote_request *request, const struct transport_source *source)
{
	bool may_check = sends_md5(store_of(request->call), source);
	struct checksum checksum;

	if (!checksum_of(source, may_check ? CHECKSUM_MD5 : CHECKSUM_NONE, &checksum, request->call->error))
		return false;
	remote_add_header(request, "Content-MD5", checksum.base64[0] ? checksum.base64 : NULL);
	return true;
}

static enum store_result put_object(struct call *call, const struct transport_source *source, bool overwrite)
{
	const struct webdav_store *store = store_of(call);
	const char *header = store->signer ? store->signer->put_header : NULL;
	struct remote_request request = { .call = call };

	if (header && !remote_has_user_header(&store->remote, header))
		strings_add(&request.headers, header);

	enum store_result result =
		add_checksum(&request, source) ? remote_put(&request, source, overwrite) : STORE_FAILED;

	if (store->signer)
		return remote_finish(&request, result);
	if (lacks_parent(request.reply.status) && call->retry.corrections < 2 && make_directories(call))
		call->retry.advice = RETRY_NOW;
	else if (result == STORE_OK && answered_with_page(&request))
		result = confirm(call);
	return remote_finish(&request, result);
}

static enum store_result stored_size(struct call *call, uint64_t *size)
{
	struct remote_request request = { .call = call,
					  .action = "look for",
					  .wire.method = "HEAD",
					  .probing = true,
					  .purpose = SPAN_METADATA };

	if (store_of(call)->signer)
		return STORE_MISSING;

	/* A cache on the way must not answer with what was there before. */
	remote_add_header(&request, "Cache-Control", "no-cache");

	enum store_result result = remote_perform(&request);
	const char *length = transport_header(&request.reply, "Content-Length");

	if (result == STORE_OK && (request.reply.status != 200 || !length || !reply_number(length, size)))
		result = STORE_MISSING;
	return remote_finish(&request, result);
}

/* STORE_MISSING if the server does not list this way. */
static enum store_result read_listing(struct remote_request *request, struct page *page,
				      bool (*parse)(const void *, size_t, struct page *, struct error *))
{
	const struct transport_reply *reply = &request->reply;
	struct call *call = request->call;

	request->action = "list";
	request->probing = true;
	request->purpose = SPAN_METADATA;
	request->wire.reply_limit = LISTING_LIMIT;
	if (!remote_send(request))
		return STORE_FAILED;
	if (!remote_succeeded(request)) {
		remote_refused(request);

		bool is_failure = call->retry.advice != RETRY_NEVER || reply->status == 401 ||
				  cancel_raised(call->cancel);

		return is_failure ? STORE_FAILED : STORE_MISSING;
	}
	if (parse(reply->body.data, reply->body.size, page, call->error))
		return STORE_OK;
	page_free(page);
	return call->error->kind == ERROR_CORRUPT ? STORE_MISSING : STORE_FAILED;
}

static enum store_result list_by_index(struct call *call, const char *directory, struct page *page)
{
	struct remote_request request = { .call = call, .wire.method = "GET", .name = directory };

	if (!remote_has_user_header(remote_of(call), "Accept:"))
		remote_add_header(&request, "Accept", "application/json");

	enum store_result result = read_listing(&request, page, webdav_parse_index);
	const char *server = transport_header(&request.reply, "Server");
	bool is_nginx = server && (strcasestr(server, "nginx") || strcasestr(server, "openresty"));

	/* nginx makes the directory with the first save, and refuses one that it may not list with 403. */
	if (result == STORE_MISSING && request.reply.status == 404 && (*directory || is_nginx))
		result = STORE_OK;
	return remote_finish(&request, result);
}

static enum store_result list_by_dav(struct call *call, const char *directory, struct page *page)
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

	enum store_result result = read_listing(&request, page, webdav_parse_multistatus);

	if (result == STORE_OK)
		store_of(call)->lists_by_dav = true;
	if (result == STORE_MISSING && request.reply.status == 404)
		result = STORE_OK;
	return remote_finish(&request, result);
}

static enum store_result list_objects(struct call *call, const struct page_request *request,
				      struct page *page)
{
	struct webdav_store *store = store_of(call);
	enum store_result result =
		store->lists_by_dav ? STORE_MISSING : list_by_index(call, request->directory, page);

	if (result == STORE_MISSING)
		result = list_by_dav(call, request->directory, page);
	if (result == STORE_MISSING && !*request->directory)
		store->remote.backend.features &= ~(unsigned)STORE_LISTS;
	for (size_t i = 0; result == STORE_OK && i < page->count; i++)
		if (naming_is_directory(page->items[i].name))
			store->has_long_keys = true;
	return result;
}

/* One directory, in the search for those that removed long keys have left empty. */
struct sweeper {
	const struct call *call;
	const char *wanted;            /* What the names that matter start with. */
	const char *directory;         /* Within the store. */
	struct strings subdirectories; /* Those of long keys. */
	size_t names;                  /* The number of all its items, */
	atomic_size_t removed;         /* and of those that have been removed. */
};

static bool note_item(void *context, const struct page_item *item, struct error *error)
{
	struct sweeper *sweeper = context;
	AUTO_FREE char *name = text_printf("%s%s/", sweeper->directory, item->name);
	bool is_wanted = text_starts_with(name, sweeper->wanted) || text_starts_with(sweeper->wanted, name);

	(void)error;
	sweeper->names += *item->name != '\0';
	if (item->directory && naming_is_directory(item->name) && is_wanted &&
	    strlen(name) < sizeof(struct object_name))
		strings_add(&sweeper->subdirectories, name);
	return true;
}

static bool sweep_below(struct sweeper *sweeper, unsigned connections, struct error *error);

/* An empty directory does little harm, so a server that keeps it has not failed. */
static bool remove_directory(const struct sweeper *sweeper)
{
	AUTO_FREE char *name =
		text_printf("%s%s", sweeper->call->operation->store->directory, sweeper->directory);
	struct error ignored;
	struct call call = call_aside(sweeper->call, &ignored);
	struct remote_request request = { .call = &call,
					  .action = "remove a directory of",
					  .wire.method = "DELETE",
					  .name = name,
					  .probing = true,
					  .purpose = SPAN_METADATA };

	return remote_finish(&request, remote_perform(&request)) != STORE_FAILED;
}

static bool sweep_some(void *context, size_t first, size_t end, struct error *error)
{
	struct sweeper *outer = context;

	for (size_t i = first; i < end; i++) {
		struct sweeper inner = { .call = outer->call,
					 .wanted = outer->wanted,
					 .directory = outer->subdirectories.items[i] };

		if (!sweep_below(&inner, 1, error))
			return false;
		if (inner.names == inner.removed && remove_directory(&inner))
			outer->removed++;
	}
	return true;
}

static bool sweep_below(struct sweeper *sweeper, unsigned connections, struct error *error)
{
	AUTO_FREE char *path =
		text_printf("%s%s", sweeper->call->operation->store->directory, sweeper->directory);
	struct page_walk walk = { .fetch = list_objects, .take = note_item, .context = sweeper };
	const struct call call = call_aside(sweeper->call, error);
	enum store_result result = page_walk(&walk, &call, path, "");
	bool ok = result != STORE_FAILED && thread_loop(sweeper->subdirectories.count, 1, connections,
							call.cancel, sweep_some, sweeper, error);

	/* A directory that cannot be listed is not known to be empty. */
	sweeper->names += result == STORE_MISSING;
	strings_free(&sweeper->subdirectories);
	return ok;
}

/*
 * WebDAV removes a directory with all that it holds, so each is listed just before. A key that is saved into
 * it within that round trip is lost, which costs a miss.
 */
static bool sweep_directories(struct call *call, const struct sweep *sweep)
{
	struct object_name prefixes[2];
	size_t count = naming_prefixes(sweep->prefix, prefixes);

	if (count == 0 || sweep->dry_run || !store_of(call)->has_long_keys)
		return true;

	struct sweeper top = { .call = call, .wanted = prefixes[count - 1].text, .directory = "" };

	return sweep_below(&top, SWEEP_CONNECTIONS, call->error);
}

static bool read_location(struct webdav_store *store, struct error *error)
{
	struct backend *backend = &store->remote.backend;
	struct url *url = &store->url;

	if (!url_parse(backend->name, NULL, url, error))
		return fail(error, error->kind, "cannot use the %s's URL: %s",
			    is_one_object(store) ? "object" : "store", error->message);
	if (!is_one_object(store))
		url_trim_slashes(url->path, 0);
	free(backend->name);
	backend->name = text_printf("%s://%s%s", url->scheme, url->host, url->path);
	if (is_one_object(store) && url->path[strlen(url->path) - 1] == '/' && !url->query)
		return fail(error, ERROR_USAGE, "cannot use %s as a key: it names no object", backend->name);
	return true;
}

static bool open_store(struct backend *backend, struct error *error)
{
	struct webdav_store *store = (struct webdav_store *)backend;
	const char *token = backend->config.token;

	if (!read_location(store, error))
		return false;
	store->signer = registry_find_signer(store->url.query);
	store->dialect = (struct remote_dialect){ .locate = locate,
						  .diagnose = diagnose,
						  .create_only = "If-None-Match: *",
						  .has_login_pages = true,
						  .takes_authorization = true };
	if (!remote_open(&store->remote, &store->dialect, backend->config.cacert, error))
		return false;

	/* A signed request with credentials as well is refused as ambiguous. */
	if (store->signer) {
		backend->features |= DRIVER_NEEDS_LENGTH;
		store->dialect.interpret = store->signer->interpret;
		store->dialect.lacks_suffix_ranges = store->signer->lacks_suffix_ranges;
		return true;
	}
	store->remote.login = store->url.login;
	if (!token || remote_has_user_header(&store->remote, "Authorization:"))
		return true;
	return remote_add_user_header(&store->remote, "Authorization", "Bearer ", token, error);
}

static void close_store(struct backend *backend)
{
	struct webdav_store *store = (struct webdav_store *)backend;

	url_free(&store->url);
	remote_close(&store->remote);
}

static const struct remote_driver remote = { .get = remote_get,
					     .put = put_object,
					     .stored_size = stored_size };

const struct driver webdav_driver = {
	.name = "http",
	.size = sizeof(struct webdav_store),
	.features = STORE_MAY_ALIAS,
	.limitation = "the server offers neither a JSON index nor WebDAV",
	.open = open_store,
	.close = close_store,
	.stat = stat_object,
	.remove = remote_remove,
	.list = list_objects,
	.sweep = sweep_directories,
	.remote = &remote,
};
