/* What the HTTP and S3 drivers share: requests, redirects, ranges, and what a status means. */
#pragma once

#include "cachepipe/http/url.h"
#include "store/driver.h"

/* One request, through its redirects. The caller fills in the first group, and frees it in any case. */
struct remote_request {
	struct call *call;
	const char *action;            /* For messages: "cannot `action` OBJECT". */
	struct transport_request wire; /* Its method, and any body, sink, reply limit and grace. */
	const char *name;              /* In place of the operation's object. */
	struct buffer query;           /* Encoded. */
	struct strings headers;        /* Hold no secret, so they follow redirects. */
	bool out_of_memory;            /* While the last two were built. */
	bool probing;                  /* A refusal would be an answer, not an error. */
	enum span_purpose purpose;
	uint64_t offset, size;

	struct transport_reply reply;
	bool elsewhere; /* The reply is from an origin that the caller did not name. */

	/* What an S3 request was signed with. */
	struct {
		char region[64];
		int64_t time;
		uint64_t generation; /* Of the credentials; 0 without any. */
		bool temporary;
	} signing;
};

/* Where the two drivers differ. */
struct remote_dialect {
	/* Appends the URL of `name`, which may be empty or end in a slash. False means out of memory. */
	bool (*locate)(struct remote_request *request, const char *name, struct buffer *url);
	/* Adds the credentials. Only ever for the store's own origin. */
	bool (*authorize)(struct remote_request *request, const char *url, struct strings *headers);
	/* Sees a refusal first. May set the call's advice, and returns advice for people or NULL. */
	const char *(*diagnose)(struct remote_request *request, const struct reply_s3 *body,
				struct buffer *text);
};

/* The first member of both drivers' state. */
struct remote_store {
	struct store store;
	const struct remote_dialect *dialect;
	const char *cacert;
	const char *login; /* "user:password@", empty to use .netrc, or NULL for neither. */
	atomic_bool refuses_conditions;
};

/* Checks the CA file, which may be NULL, and opens the transport. */
bool remote_init(struct remote_store *remote, const struct remote_dialect *dialect, const char *cacert,
		 struct error *error);

/* Both do nothing if `value` is NULL. */
void remote_add_header(struct remote_request *request, const char *name, const char *value);
void remote_add_query(struct remote_request *request, const char *name, const char *value);

/* Asks that the key be free, unless `overwrite` or the server has refused to be asked. */
void remote_add_condition(struct remote_request *request, bool overwrite);

/* Whether that was asked, and the reply says that the key is not free. */
bool remote_is_taken(const struct remote_request *request);

/* True if there is a reply, whatever its status. */
bool remote_send(struct remote_request *request);

static inline bool remote_succeeded(const struct remote_request *request)
{
	return request->reply.status / 100 == 2;
}

/* Whether the reply says that the object or upload is not there, though its bucket is. */
bool remote_is_missing(const struct remote_request *request);

/* Turn an unwelcome reply, or a cause in the call's error, into its error and advice. Both are false. */
bool remote_refused(struct remote_request *request);
bool remote_failed(struct remote_request *request);

void remote_request_free(struct remote_request *request);

/* Sends a PUT of the whole object. */
enum store_result remote_put(struct remote_request *request, const struct transport_source *source,
			     bool overwrite);

/* These three are as `struct driver` wants them. */
enum store_result remote_get(struct call *call, struct remote_fetch *fetch);
enum store_result remote_stat(struct call *call, struct store_object *object);
enum store_result remote_remove(struct call *call);

/* `remote_stat`, leaving the reply in a `request` of which only `call` and `probing` need be set. */
enum store_result remote_look(struct remote_request *request, struct store_object *object);
