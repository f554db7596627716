/*
 * GitHub's cache service, which has two protocols for the same steps. Each function makes one attempt, as a
 * driver's do. Only the service gets the token; the URLs that it hands out carry their own signatures.
 */
#pragma once

#include <jansson.h>

#include "store/gha/names.h"
#include "store/remote/remote.h"

/* How many names one lookup may ask for: the service takes ten, and version 2 sends the first twice. */
#define GHA_MOST_NAMES 9

/* What a lookup finds. */
struct gha_entry {
	struct gha_name name;
	char *url; /* Of its bytes, for about ten minutes. A secret. */
};

struct gha_protocol {
	int64_t tick; /* Of two entries reserved within so long, a server may not know the newer. */

	/*
	 * The newest entry that starts with the first of `names` to match any, on this job's ref or else
	 * another.
	 */
	enum store_result (*look_up)(struct call *call, const struct gha_version *version,
				     const struct gha_name *names, size_t count, struct gha_entry *entry);
	/*
	 * Sets the upload's `id`. STORE_EXISTS if the name is taken on this ref, if only by an unfinished
	 * upload.
	 */
	enum store_result (*reserve)(struct call *call, const struct gha_version *version,
				     const struct gha_name *name, struct multipart *upload);
	enum store_result (*put)(struct call *call, const struct multipart *upload, struct part *part);
	/* Joins the parts. NULL if the commit does that. */
	enum store_result (*join)(struct call *call, const struct multipart *upload,
				  const struct strings *receipts);
	enum store_result (*commit)(struct call *call, const struct gha_version *version,
				    const struct gha_name *name, const struct multipart *upload);
};

extern const struct gha_protocol gha_version_1, gha_version_2;

struct gha_service {
	struct remote_store remote;
	const struct gha_protocol *protocol;
	struct strings variables;
	char *url;         /* Without a final slash. It may hold a secret. */
	const char *token; /* May be NULL for version 1. */
	bool may_read;
};

/* Finds the service by the variables that the runner sets. Close it whatever the result. */
bool gha_service_open(struct gha_service *service, struct error *error);
void gha_service_close(struct gha_service *service);

static inline struct gha_service *gha_service_of(const struct call *call)
{
	return (struct gha_service *)call->operation->backend;
}

/* A request to the service itself, and the JSON of its reply. */
struct gha_request {
	struct remote_request remote; /* The caller sets `call` and `action`. */
	json_t *answer;
};

/*
 * POSTs `body`, which it takes over, to `path` below the service's URL.
 * With `create_only`, a conflict is STORE_EXISTS.
 */
enum store_result gha_post(struct gha_request *request, const char *path, json_t *body);

/* No content is STORE_MISSING. */
enum store_result gha_get(struct gha_request *request, const char *path);

/* Fails for a reply that says no in spite of its status, with the service's reason. */
enum store_result gha_declined(struct gha_request *request);

/* Fails for a reply that lacks what it should have. */
enum store_result gha_malformed(struct gha_request *request);

/* Fills in `entry` from two values of the answer, either of which may be NULL. */
enum store_result gha_take_entry(struct gha_request *request, const char *name, const char *url,
				 struct gha_entry *entry);

/* Frees the request, and gives `result` back. */
enum store_result gha_finish(struct gha_request *request, enum store_result result);
