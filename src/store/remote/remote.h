/*
 * What all drivers that speak HTTP share: requests, redirects, ranges, and what a status usually means. A
 * driver gives a dialect for the rest: where an object is, how a request is signed, and what its own refusals
 * mean.
 */
#pragma once

#include "cachepipe/http/reply.h"
#include "cachepipe/http/url.h"
#include "store/driver.h"

enum remote_meaning {
	REMOTE_SUCCESS,
	REMOTE_REFUSED,
	REMOTE_MISSING,       /* The object or upload is not there, though the place for it is. */
	REMOTE_TAKEN,         /* A create-only write found the key taken. */
	REMOTE_PASSING,       /* It may work later. */
	REMOTE_UNIMPLEMENTED, /* The server lacks something that was asked for. */
};

/* What a reply means. */
struct remote_verdict {
	enum remote_meaning meaning;
	char code[64];     /* The server's name for its refusal, or empty. */
	char message[256]; /* Its own words, or empty. */
	const char *hint;  /* Advice for people, or NULL. */
};

/* One request, through its redirects. The caller fills in the first group, and frees it in any case. */
struct remote_request {
	struct call *call;
	const char *action;            /* For messages: "cannot `action` OBJECT". */
	struct transport_request wire; /* Its method, and any body, sink, reply limit and grace. */
	const char *name;              /* In place of the operation's object. */
	const char *url;               /* In place of where the dialect locates that. */
	bool anonymous;                /* It gets no credentials, nor the user's headers. */
	struct buffer query;           /* Encoded. */
	struct strings headers;        /* Hold no secret, so they follow redirects. */
	bool probing;                  /* A refusal would be an answer, not an error. */
	bool create_only;              /* Set by `remote_add_condition`. */
	enum span_purpose purpose;
	uint64_t offset, size;

	struct transport_reply reply;
	struct remote_verdict verdict;
	bool elsewhere; /* The reply is from an origin that the caller did not name. */

	/*
	 * For the dialect to note what it signed with, and so to know later whether signing again could help.
	 */
	struct {
		char scope[64];
		int64_t time;
		uint64_t generation; /* Of the credentials; 0 without any. */
		bool temporary;
	} signing;
};

struct remote_dialect {
	/* Appends the URL of `name`, which may be empty or end in a slash. */
	void (*locate)(struct remote_request *request, const char *name, struct buffer *url);
	/*
	 * Adds the credentials to `headers`, which are all the others. Only ever for the store's own origin.
	 */
	bool (*authorize)(struct remote_request *request, const char *url, struct strings *headers);
	/*
	 * Corrects the verdict on a reply other than 2xx, which has come from its status and from any body of
	 * the form <Error><Code/><Message/></Error>. A redirect is followed only if it is left
	 * REMOTE_SUCCESS. May be NULL.
	 */
	void (*interpret)(struct remote_request *request);
	/*
	 * Sees a refusal by the store's own origin. May advise a retry, and returns advice for people or
	 * NULL.
	 */
	const char *(*diagnose)(struct remote_request *request, struct buffer *text);

	const char *create_only;  /* The header that asks for a key to be free, or NULL. */
	bool lacks_suffix_ranges; /* So a tail takes a second round trip. */
	bool has_login_pages;     /* Which may be the answer to anything, with 200. */
	bool takes_authorization; /* The user's own header of that name is sent, as all others always are. */
};

/* The first member of such a driver's state. */
struct remote_store {
	struct backend backend;
	const struct remote_dialect *dialect;
	const char *cacert;
	const char *login;           /* "user:password@", empty to use .netrc, or NULL for neither. */
	struct strings user_headers; /* They may hold secrets. */

	/* Learnt from the server. */
	atomic_bool refuses_create_only, refuses_if_match, changes_tags;
};

/* How a service differs from a plain HTTP server, when it is reached by a URL that it has signed. */
struct remote_signer {
	const char *parameters[3]; /* Any of these in a query marks such a URL. Ends in NULL. */
	const char *put_header;    /* What a PUT must carry, or NULL. */
	bool checks_md5;           /* A PUT may carry Content-MD5, though that was not signed. */
	bool lacks_suffix_ranges;
	void (*interpret)(struct remote_request *request);
};

/*
 * A driver's `open` calls this. It checks the settings of TLS and the user's headers. `cacert` may be NULL.
 */
bool remote_open(struct remote_store *remote, const struct remote_dialect *dialect, const char *cacert,
		 struct error *error);

/* A driver's `close` calls this. */
void remote_close(struct remote_store *remote);

/* Adds to `user_headers`, with `value` trimmed and after `scheme`, which is "Bearer " or empty. */
bool remote_add_user_header(struct remote_store *remote, const char *name, const char *scheme,
			    const char *value, struct error *error);

/* Whether the user gave a header of the name that `header` starts with. */
bool remote_has_user_header(const struct remote_store *remote, const char *header);

static inline struct remote_store *remote_of(const struct call *call)
{
	return (struct remote_store *)call->operation->backend;
}

/* Both do nothing if `value` is NULL. */
void remote_add_header(struct remote_request *request, const char *name, const char *value);
void remote_add_query(struct remote_request *request, const char *name, const char *value);

/* Asks that the key be free, unless `overwrite` or the server has refused to be asked. */
void remote_add_condition(struct remote_request *request, bool overwrite);

/* Sends the request. True if there is a reply, whatever its status. */
bool remote_send(struct remote_request *request);

static inline bool remote_succeeded(const struct remote_request *request)
{
	return request->reply.status / 100 == 2;
}

/*
 * Sends the request, and judges the reply: STORE_MISSING and STORE_EXISTS by the verdict, and a refusal is a
 * failure.
 */
enum store_result remote_perform(struct remote_request *request);

/* Sends a request whose target must be there, so any reply but 2xx is a failure. */
enum store_result remote_demand(struct remote_request *request);

/* Gives a 2xx reply that holds an error the verdict that it would have had with another status. */
void remote_interpret(struct remote_request *request);

/*
 * These turn into the call's error and advice: an unwelcome reply; a cause that is in that error already; and
 * a cause that may pass. All give STORE_FAILED.
 */
enum store_result remote_refused(struct remote_request *request);
enum store_result remote_failed(struct remote_request *request);
enum store_result remote_failed_for_now(struct remote_request *request, const char *cause);

/* Frees the request, and gives `result` back. */
enum store_result remote_finish(struct remote_request *request, enum store_result result);

/* Has `request` carry `source`: the whole object, or a part. */
void remote_set_body(struct remote_request *request, const struct transport_source *source);

/* How long a server may be silent while it puts an object of `size` in place; for `wire.digest_timeout`. */
int64_t remote_digest_timeout(const struct remote_request *request, uint64_t size);

/* Sends a PUT of the whole object, with any headers that `request` has. */
enum store_result remote_put(struct remote_request *request, const struct transport_source *source,
			     bool overwrite);

/* A driver can use these three as its own `get`, `stat` and `remove`. */
enum store_result remote_get(struct call *call, struct remote_fetch *fetch);
enum store_result remote_stat(struct call *call, struct look *look);
enum store_result remote_remove(struct call *call, const struct store_version *only);

/*
 * These do what `remote_get` and `remote_stat` do, on a `request` in which `call` is set and perhaps `url`,
 * `anonymous` or `probing`. It keeps the reply.
 */
enum store_result remote_fetch(struct remote_request *request, struct remote_fetch *fetch);
enum store_result remote_look(struct remote_request *request, struct look *look);

/* The media type of the object that a request uploads. */
static inline const char *remote_media_type(const struct remote_request *request)
{
	return store_is_encrypted(request->call->operation->store) ? "application/octet-stream"
								   : "application/zstd";
}
