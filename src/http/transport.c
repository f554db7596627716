/*
 * Each request runs on a line: an easy handle in a multi handle of its own, which keeps the connection. The
 * multi interface is there only so that a wait can be woken, and can end at a moment of our choosing.
 */
#include "cachepipe/http/transport.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/text/units.h"
#include "cachepipe/http/libcurl.h"

/* The caller fills in the first group, and zeroes the rest. */
struct exchange {
	const struct transport_request *request;
	struct transport_reply *reply;
	struct cancel *cancel;
	struct error *error;
	CURLM *multi;
	CURL *easy;

	/* Trusts the system's directory of CAs but not its bundle. Naming a CA file clears this. */
	bool without_bundle;

	bool wants_bundle; /* The handshake failed, and might succeed with the bundle. */

	int64_t active_at;
	size_t header_bytes;
	bool headers_ended;
	enum transport_flow flow; /* Why a callback stopped it. */
	char cause[CURL_ERROR_SIZE];
};

#define BUFFER_SIZE (256L * 1024)
#define MAX_HEADER_BYTES (256 * KIB)
#define EXPECT_MILLISECONDS 250L

/* A download that brings fewer bytes a second than this falls behind, until it counts as silent. */
#define TRICKLE 256

static curl_socket_t on_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
	int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
	int unsent = 2 * BUFFER_SIZE;

	/* Megabytes draining slowly from the kernel's buffer would look like silence. */
	if (fd >= 0)
		(void)setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent, sizeof(unsent));
	(void)context, (void)purpose;
	return fd;
}

static bool take_header(struct exchange *exchange, const char *line, size_t length)
{
	struct transport_reply *reply = exchange->reply;

	exchange->header_bytes += length;
	if (exchange->header_bytes > MAX_HEADER_BYTES)
		return fail(exchange->error, ERROR_FAILED, "the reply's headers are too long");
	while (length > 0 && strchr(" \t\r\n", line[length - 1]))
		length--;

	/* An interim reply, such as 100 Continue, has headers of its own. */
	if (length > 5 && memcmp(line, "HTTP/", 5) == 0) {
		strings_free(&reply->headers);
		exchange->headers_ended = false;
	}
	if (length == 0) {
		libcurl.easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &reply->status);
		exchange->headers_ended = true;
		return true;
	}
	strings_addf(&reply->headers, "%.*s", (int)length, line);
	return true;
}

static size_t on_header(char *line, size_t one, size_t length, void *context)
{
	struct exchange *exchange = context;

	(void)one;
	exchange->active_at = clock_now();
	if (take_header(exchange, line, length))
		return length;
	exchange->flow = TRANSPORT_FAILED;
	return 0;
}

static enum transport_flow take_body(struct exchange *exchange, const char *data, size_t size)
{
	const struct transport_request *request = exchange->request;
	struct transport_reply *reply = exchange->reply;
	bool success = reply->status / 100 == 2;
	size_t limit = success && request->reply_limit ? request->reply_limit : TRANSPORT_REPLY_LIMIT;

	if (success && request->sink)
		return request->sink->write(request->sink->context, reply, data, size, exchange->error);
	if (size <= limit - reply->body.size)
		return buffer_append(&reply->body, data, size) || fail_memory(exchange->error)
			       ? TRANSPORT_MORE
			       : TRANSPORT_FAILED;
	if (!success)
		return TRANSPORT_ENOUGH;
	error_set(exchange->error, ERROR_FAILED, "the reply is longer than the limit of %s",
		  units_size(limit).text);
	return TRANSPORT_FAILED;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
	struct exchange *exchange = context;

	(void)one;
	if (size == 0)
		return 0;

	int64_t arrived = clock_now();
	int64_t earned = exchange->active_at + (int64_t)size * SECOND / TRICKLE;
	bool trickles = exchange->request->sink && earned < arrived;

	exchange->reply->received += size;
	exchange->flow = take_body(exchange, data, size);
	exchange->active_at = clock_now() - (trickles ? arrived - earned : 0);
	return exchange->flow == TRANSPORT_MORE ? size : 0;
}

static size_t on_send(char *data, size_t one, size_t size, void *context)
{
	struct exchange *exchange = context;
	const struct transport_source *source = exchange->request->source;
	struct transport_reply *reply = exchange->reply;
	size_t got;

	(void)one;
	if (!source->read(source->context, reply->sent, data, size, &got, exchange->error)) {
		exchange->flow = TRANSPORT_FAILED;
		return CURL_READFUNC_ABORT;
	}
	if (source->sent)
		*source->sent += got;
	reply->sent += got;
	reply->sent_all = got == 0 || reply->sent == source->size;
	exchange->active_at = clock_now();
	return got;
}

/* libcurl starts over by itself if a kept connection turns out to be closed. */
static int on_rewind(void *context, curl_off_t offset, int origin)
{
	struct exchange *exchange = context;

	if (origin != SEEK_SET || exchange->request->source->size == TRANSPORT_UNSIZED)
		return exchange->reply->sent == 0 ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
	exchange->reply->sent_twice |= exchange->reply->sent_all;
	exchange->reply->sent = (uint64_t)offset;
	exchange->reply->sent_all = exchange->reply->sent == exchange->request->source->size;
	return CURL_SEEKFUNC_OK;
}

static int milliseconds(int64_t duration)
{
	return duration / MILLISECOND < INT_MAX ? (int)(duration / MILLISECOND) : INT_MAX;
}

#define SET(option, value) (libcurl.easy_setopt(easy, CURLOPT_##option, value) == CURLE_OK)

static bool set_body(CURL *easy, struct exchange *exchange)
{
	const struct transport_request *request = exchange->request;

	if (request->body)
		return SET(POSTFIELDS, request->body);
	if (!request->source)
		return SET(NOBODY, (long)(strcmp(request->method, "HEAD") == 0));

	uint64_t size = request->source->size;

	exchange->reply->sent_all = size == 0;
	return SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, size == TRANSPORT_UNSIZED ? -1 : (curl_off_t)size) &&
	       SET(READFUNCTION, on_send) && SET(READDATA, exchange) && SET(SEEKFUNCTION, on_rewind) &&
	       SET(SEEKDATA, exchange) && SET(UPLOAD_BUFFERSIZE, BUFFER_SIZE) &&
	       SET(EXPECT_100_TIMEOUT_MS, EXPECT_MILLISECONDS);
}

/* The curl program reads these variables, and its library does not. */
static const char *ca_file(const struct transport_request *request)
{
	const char *files[] = { request->cacert, getenv("CURL_CA_BUNDLE"), getenv("SSL_CERT_FILE") };

	for (size_t i = 0; i < COUNT_OF(files); i++)
		if (files[i] && *files[i])
			return files[i];
	return NULL;
}

/* A libcurl that was built for no one system, as the static program's is, names no bundle itself. */
static const char *system_bundle(void)
{
	static const char *const places[] = {
		"/etc/ssl/certs/ca-certificates.crt",                /* Debian, Alpine */
		"/etc/pki/tls/certs/ca-bundle.crt",                  /* Red Hat */
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
		"/etc/ssl/ca-bundle.pem",                            /* SUSE */
		"/etc/ssl/cert.pem",                                 /* Alpine */
	};

	if (libcurl.version_info(CURLVERSION_NOW)->cainfo)
		return NULL;
	for (size_t i = 0; i < COUNT_OF(places); i++)
		if (access(places[i], R_OK) == 0)
			return places[i];
	return NULL;
}

static bool set_trust(CURL *easy, struct exchange *exchange)
{
	const char *cacert = ca_file(exchange->request);

	if (cacert)
		exchange->without_bundle = false;
	else
		cacert = system_bundle();
	if (cacert && !SET(PROXY_CAINFO, cacert))
		return false;
	if (exchange->without_bundle)
		return SET(CAINFO, (char *)NULL);
	return !cacert || SET(CAINFO, cacert);
}

/* Without a password of some kind, OpenSSL would ask the terminal for that of an encrypted key. */
static bool set_identity(CURL *easy, const struct transport_request *request)
{
	if (!request->cert)
		return true;
	return SET(SSLCERT, request->cert) && SET(SSLKEY, request->cert_key) && SET(KEYPASSWD, "");
}

static bool set_route(CURL *easy, const struct transport_request *request)
{
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* Otherwise a cancelled request waits for its name lookup. */
	(void)SET(QUICK_EXIT, 1L);
#endif
	return SET(URL, request->url) && SET(PATH_AS_IS, 1L) && SET(NOSIGNAL, 1L) &&
	       SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(TCP_KEEPALIVE, 1L) &&
	       SET(FRESH_CONNECT, (long)request->fresh) && SET(OPENSOCKETFUNCTION, on_socket) &&
	       SET(SUPPRESS_CONNECT_HEADERS, 1L) && (!request->no_proxy || SET(PROXY, "")) &&
	       (!request->netrc || SET(NETRC, (long)CURL_NETRC_OPTIONAL));
}

/*
 * Older libcurl gives one of a host's addresses half of its time to connect, by default 150 s, before it
 * tries the next: every attempt would stall on a dead one. A retry also looks the name up afresh.
 */
static bool set_failover(CURL *easy, const struct transport_request *request)
{
	int64_t timeout = request->connect_timeout ? request->connect_timeout : request->stall_timeout;

	return SET(CONNECTTIMEOUT_MS, (long)milliseconds(timeout)) &&
	       (!request->fresh || SET(DNS_CACHE_TIMEOUT, 0L));
}

static bool add_header(struct curl_slist **list, const char *header)
{
	struct curl_slist *longer = libcurl.slist_append(*list, header);

	if (longer)
		*list = longer;
	return longer != NULL;
}

static bool configure(struct exchange *exchange, struct curl_slist **headers)
{
	const struct transport_request *request = exchange->request;
	CURL *easy = exchange->easy;
	bool ok = add_header(headers, request->expect ? "Expect: 100-continue" : "Expect:");

	for (size_t i = 0; ok && request->headers && i < request->headers->count; i++)
		ok = add_header(headers, request->headers->items[i]);

	/* After a name that it could not resolve, libcurl 7.76 keeps its buffer, and refuses to resize it. */
	if (request->sink)
		(void)SET(BUFFERSIZE, BUFFER_SIZE);
	return ok && set_route(easy, request) && set_failover(easy, request) && set_trust(easy, exchange) &&
	       set_identity(easy, request) && set_body(easy, exchange) &&
	       SET(CUSTOMREQUEST, request->method) && SET(HTTPHEADER, *headers) &&
	       SET(USERAGENT, "cachepipe/" CACHEPIPE_VERSION) && SET(HEADERFUNCTION, on_header) &&
	       SET(HEADERDATA, exchange) && SET(WRITEFUNCTION, on_body) && SET(WRITEDATA, exchange) &&
	       SET(ERRORBUFFER, exchange->cause);
}

static bool is_transient(CURLcode code)
{
	return code == CURLE_COULDNT_RESOLVE_PROXY || code == CURLE_COULDNT_RESOLVE_HOST ||
	       code == CURLE_COULDNT_CONNECT || code == CURLE_SSL_CONNECT_ERROR ||
	       code == CURLE_OPERATION_TIMEDOUT || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
	       code == CURLE_GOT_NOTHING || code == CURLE_PARTIAL_FILE || code == CURLE_SEND_FAIL_REWIND;
}

/* libcurl passes the server's alert on only in OpenSSL's words. */
static bool is_about_our_certificate(const char *cause)
{
	const char *alert = strstr(cause, " alert ");

	return alert && (strstr(alert, "certificate") || strstr(alert, "unknown ca"));
}

static bool explain(struct exchange *exchange, CURLcode code)
{
	/* libcurl quotes a proxy's URL, password and all. */
	bool quotable = exchange->cause[0] && !strpbrk(exchange->cause, "@?");
	const char *cause = quotable ? exchange->cause : libcurl.easy_strerror(code);
	const char *summary = strrchr(cause, ':');
	long number = 0;

	exchange->reply->transient = is_transient(code);
	exchange->reply->stalled = code == CURLE_OPERATION_TIMEDOUT;
	exchange->wants_bundle = exchange->without_bundle &&
				 (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE);
	libcurl.easy_getinfo(exchange->easy, CURLINFO_OS_ERRNO, &number);
	if (code == CURLE_COULDNT_CONNECT && number != 0 && summary)
		return fail(exchange->error, ERROR_FAILED, "%.*s: %s", (int)(summary - cause), cause,
			    strerror((int)number));
	if (code == CURLE_SSL_CERTPROBLEM)
		return fail(exchange->error, ERROR_FAILED,
			    "%s (--cert needs a certificate in PEM, and its key, not encrypted, there or in "
			    "--cert-key)",
			    cause);
	if (is_about_our_certificate(cause)) {
		exchange->reply->transient = false;
		return fail(exchange->error, ERROR_FAILED,
			    "%s (the server wants a client certificate that it trusts: see --cert)", cause);
	}
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		return fail(exchange->error, ERROR_FAILED, "%s (name a private CA with --cacert)", cause);
	return fail(exchange->error, ERROR_FAILED, "%s", cause);
}

static bool judge(struct exchange *exchange, CURLcode code)
{
	if (exchange->flow != TRANSPORT_MORE)
		return exchange->flow == TRANSPORT_ENOUGH;

	/* A server that refuses a body may hang up on it, and the refusal is the better story. */
	if (code == CURLE_SEND_ERROR && exchange->reply->status >= 300)
		return true;
	if (code == CURLE_OK && (!exchange->headers_ended || exchange->reply->status < 200)) {
		exchange->reply->transient = true;
		return fail(exchange->error, ERROR_FAILED, "the connection ended before the reply");
	}
	return code == CURLE_OK || explain(exchange, code);
}

static int64_t after(int64_t moment, int64_t duration)
{
	return duration > 0 && duration < INT64_MAX - moment ? moment + duration : INT64_MAX;
}

static int64_t allowed_silence(const struct exchange *exchange)
{
	const struct transport_request *request = exchange->request;
	bool is_digesting = request->body || exchange->reply->sent_all;

	return is_digesting && request->digest_timeout > request->stall_timeout ? request->digest_timeout
										: request->stall_timeout;
}

static bool give_up(struct exchange *exchange, bool stalled)
{
	const struct transport_request *request = exchange->request;

	if (!cancel_check(exchange->cancel, exchange->error))
		return false;
	exchange->reply->transient = true;
	exchange->reply->stalled = stalled;
	return fail(exchange->error, ERROR_FAILED,
		    stalled ? "the connection stalled: silent for %.3gs" : "no answer in %.3gs",
		    (double)(stalled ? allowed_silence(exchange) : request->timeout) / SECOND);
}

/* Once libcurl 7.88 has given up an address, it waits to be called again before it tries the next. */
static CURLMcode advance(struct exchange *exchange)
{
	int running;
	long sent = 0;
	CURLMcode code = libcurl.multi_perform(exchange->multi, &running);

	libcurl.easy_getinfo(exchange->easy, CURLINFO_REQUEST_SIZE, &sent);
	return code == CURLM_OK && sent == 0 ? libcurl.multi_perform(exchange->multi, &running) : code;
}

static bool drive(struct exchange *exchange)
{
	const struct transport_request *request = exchange->request;
	CURLM *multi = exchange->multi;
	int64_t deadline = after(exchange->active_at, request->timeout);
	CURLMcode code;
	int count;

	while ((code = advance(exchange)) == CURLM_OK) {
		const CURLMsg *message = libcurl.multi_info_read(multi, &count);

		if (message)
			return judge(exchange, message->data.result);

		int64_t now = clock_now();
		int64_t stall = after(exchange->active_at, allowed_silence(exchange));

		if (cancel_raised(exchange->cancel) && now + request->grace < deadline)
			deadline = now + request->grace;
		if (now >= deadline || now >= stall)
			return give_up(exchange, now >= stall);

		int64_t wait = (stall < deadline ? stall : deadline) - now;

		code = libcurl.multi_poll(multi, NULL, 0, milliseconds(wait + MILLISECOND), NULL);
		if (code != CURLM_OK)
			break;
	}
	return fail(exchange->error, ERROR_FAILED, "libcurl failed: %s", libcurl.multi_strerror(code));
}

static void wake(void *multi)
{
	(void)libcurl.multi_wakeup(multi);
}

/* Performs one request as `transport_send` describes, and leaves the handles fit for the next request. */
static bool exchange_perform(struct exchange *exchange)
{
	struct curl_slist *headers = NULL;
	struct cancel_watch watch;
	bool ok = (configure(exchange, &headers) &&
		   libcurl.multi_add_handle(exchange->multi, exchange->easy) == CURLM_OK) ||
		  fail(exchange->error, ERROR_FAILED,
		       "cannot set libcurl up: out of memory, or it was built without a feature");

	if (ok) {
		exchange->active_at = clock_now();
		cancel_watch(exchange->cancel, &watch, wake, exchange->multi);
		ok = drive(exchange);
		cancel_unwatch(exchange->cancel, &watch);
		libcurl.multi_remove_handle(exchange->multi, exchange->easy);
	}
	libcurl.easy_reset(exchange->easy);
	libcurl.slist_free_all(headers);
	return ok;
}

struct line {
	CURLM *multi;
	CURL *easy;
	struct line *next;
};

struct transport {
	pthread_mutex_t lock;
	struct line *idle; /* Under `lock`. */
};

static pthread_once_t start_once = PTHREAD_ONCE_INIT;
static CURLcode started;

/*
 * Parsing the system's bundle of certificates costs each connection tens of milliseconds. Where libcurl also
 * trusts a directory, from which only the one that is needed is read, the bundle is left out until a server
 * cannot be verified without it.
 */
static atomic_bool directory_suffices;

static void start_curl(void)
{
	started = libcurl.global_init(CURL_GLOBAL_DEFAULT);
	directory_suffices = started == CURLE_OK && libcurl.version_info(CURLVERSION_NOW)->capath;
}

static void close_line(struct line *line)
{
	libcurl.easy_cleanup(line->easy);
	libcurl.multi_cleanup(line->multi);
	free(line);
}

static struct line *take_line(struct transport *transport)
{
	struct line *line = NULL;

	if (transport) {
		pthread_mutex_lock(&transport->lock);
		line = transport->idle;
		if (line)
			transport->idle = line->next;
		pthread_mutex_unlock(&transport->lock);
	}
	if (line || pthread_once(&start_once, start_curl) != 0 || started != CURLE_OK)
		return line;
	line = memory_new(1, sizeof(*line));
	*line = (struct line){ .multi = libcurl.multi_init(), .easy = libcurl.easy_init() };

	/* One to the store, and one to where it redirects. */
	if (line->multi && line->easy &&
	    libcurl.multi_setopt(line->multi, CURLMOPT_MAXCONNECTS, 2L) == CURLM_OK)
		return line;
	close_line(line);
	return NULL;
}

static void return_line(struct transport *transport, struct line *line)
{
	if (!transport) {
		close_line(line);
		return;
	}
	pthread_mutex_lock(&transport->lock);
	line->next = transport->idle;
	transport->idle = line;
	pthread_mutex_unlock(&transport->lock);
}

struct transport *transport_open(void)
{
	struct transport *transport = memory_new(1, sizeof(*transport));

	transport->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	return transport;
}

void transport_hang_up(struct transport *transport)
{
	pthread_mutex_lock(&transport->lock);
	while (transport->idle) {
		struct line *line = transport->idle;

		transport->idle = line->next;
		close_line(line);
	}
	pthread_mutex_unlock(&transport->lock);
}

void transport_close(struct transport *transport)
{
	if (!transport)
		return;
	transport_hang_up(transport);
	pthread_mutex_destroy(&transport->lock);
	free(transport);
}

bool transport_send(struct transport *transport, const struct transport_request *request,
		    struct transport_reply *reply, struct cancel *cancel, struct error *error)
{
	*reply = (struct transport_reply){ 0 };
	if (!cancel_check(cancel, error) || !libcurl_load(error))
		return false;

	struct line *line = take_line(transport);

	if (!line)
		return fail(error, ERROR_FAILED, "cannot start libcurl: out of memory or descriptors");

	struct exchange exchange = { .request = request,
				     .reply = reply,
				     .cancel = cancel,
				     .error = error,
				     .multi = line->multi,
				     .easy = line->easy,
				     .without_bundle = directory_suffices };
	bool ok = exchange_perform(&exchange);

	if (exchange.wants_bundle) {
		directory_suffices = exchange.without_bundle = false;
		ok = exchange_perform(&exchange);
	}
	return_line(transport, line);
	return ok;
}

const char *transport_header(const struct transport_reply *reply, const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < reply->headers.count; i++) {
		const char *header = reply->headers.items[i];

		if (strncasecmp(header, name, length) == 0 && header[length] == ':')
			return header + length + 1 + strspn(header + length + 1, " \t");
	}
	return NULL;
}

void transport_reply_free(struct transport_reply *reply)
{
	strings_free(&reply->headers);
	buffer_free(&reply->body);
}
