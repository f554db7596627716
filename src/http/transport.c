/*
 * Each request runs on a line: an easy handle in a multi handle of its own, which keeps the connection. The
 * multi interface is there only so that a wait can be woken, and can end at a moment of our choosing.
 */
#include "cachepipe/http/transport.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cachepipe/base/memory.h"
#include "http/exchange.h"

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
