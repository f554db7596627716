/*
 * One HTTP request and its reply, by libcurl. Nothing here retries, follows a redirect or judges a status.
 * Certificates are always checked, and libcurl starts up with the first request.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"
#include "cachepipe/base/error.h"

#define TRANSPORT_UNSIZED UINT64_MAX
#define TRANSPORT_REPLY_LIMIT (64 * KIB)

struct transport_reply {
	long status;
	struct strings headers; /* "Name: value" */
	struct buffer body;     /* A string, by `buffer_text`. Of an error reply, only the start. */
	uint64_t sent;          /* Bytes of the request's body. */
	uint64_t received;      /* Bytes of the reply's body. */
	bool sent_all;
	bool sent_twice; /* A kept connection closed on the body, and the server may have acted on it. */
	bool transient;  /* After a failure: the network is to blame, so trying again may help. */
	bool stalled;    /* After a failure: the server was silent for too long. */
};

/* A request body that can be read again from any offset. It may block, which is never taken for a stall. */
struct transport_source {
	bool (*read)(void *context, uint64_t offset, void *data, size_t size, size_t *got,
		     struct error *error);
	void *context;
	uint64_t size;          /* TRANSPORT_UNSIZED sends it in chunks, until `read` gets nothing. */
	_Atomic uint64_t *sent; /* Grows as the bytes go to the socket; may be NULL. */
};

enum transport_flow {
	TRANSPORT_MORE,
	TRANSPORT_ENOUGH, /* Hangs up, and is no failure. */
	TRANSPORT_FAILED,
};

/* Takes the body of a 2xx reply as it arrives. It may block too. */
struct transport_sink {
	enum transport_flow (*write)(void *context, const struct transport_reply *reply, const void *data,
				     size_t size, struct error *error);
	void *context;
};

/* Only `method` and `url` are needed; zero is "none" or "no limit". */
struct transport_request {
	const char *method;
	const char *url;
	const struct strings *headers; /* "Name: value" */
	const char *body;              /* A string, in place of `source`. */
	const struct transport_source *source;
	const struct transport_sink *sink;
	size_t reply_limit; /* A longer 2xx body is a failure; 0 for TRANSPORT_REPLY_LIMIT. */

	const char *cacert;
	const char *cert, *cert_key; /* The client's, in PEM. */
	bool no_proxy;
	bool netrc;
	bool fresh;  /* On a new connection. */
	bool expect; /* Gives the server a moment to refuse before the body is sent. */

	int64_t timeout;         /* For the whole request. */
	int64_t stall_timeout;   /* For silence. */
	int64_t connect_timeout; /* For connecting, if not `stall_timeout`. */
	int64_t digest_timeout;  /* For silence once the whole body has been sent, if that may be longer. */
	int64_t grace;           /* How long the request may still take after cancellation. */
};

/* Idle connections, kept for the next request. Any thread may use it. */
struct transport;

struct transport *transport_open(void);

/* Closes the idle connections. */
void transport_hang_up(struct transport *transport);

/* NULL is fine. */
void transport_close(struct transport *transport);

/*
 * True if a whole reply came, whatever its status. Otherwise the error gives the cause alone, such as
 * "cannot connect: Connection refused", and never the URL. With `transport` NULL the connection is made for
 * this request only. Free `reply` either way.
 */
bool transport_send(struct transport *transport, const struct transport_request *request,
		    struct transport_reply *reply, struct cancel *cancel, struct error *error);

/* The value of a header, or NULL. */
const char *transport_header(const struct transport_reply *reply, const char *name);

void transport_reply_free(struct transport_reply *reply);
