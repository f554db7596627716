/* Asking a service for credentials, and reading what it answers. No message quotes a secret. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "cachepipe/http/transport.h"
#include "cachepipe/http/url.h"
#include "cachepipe/store/store.h"

/* Off a cloud nothing takes the connection, and every anonymous read waits this long to learn that. */
#define SERVICE_CONNECT_TIMEOUT SECOND

/* How often a request to such a service is repeated: as --retries says, but only a few times. */
unsigned service_retries(const struct store_config *config);

/*
 * Sends a request, and again up to `retries` times while the failure looks transient. Otherwise as
 * `transport_send`.
 */
bool service_send(const struct transport_request *request, unsigned retries, struct transport_reply *reply,
		  struct cancel *cancel, struct error *error);

/* Adds a header whose value is a token from a file or a variable. */
bool service_add_token(struct strings *headers, const char *name, const char *token, struct error *error);

/*
 * Reads a file of secrets. A message calls it `what`, and does not quote a `path` that may be the secret
 * itself.
 */
bool service_read_file(const char *path, const char *what, struct buffer *text, struct error *error);

/* The trimmed content of a token file, which lies in `text`. Read it each time, since tokens rotate. */
const char *service_read_token(const char *path, struct buffer *text, struct error *error);

/* Whether a server's `message` repeats `secret`, or its start. */
bool service_echoes(const char *message, const char *secret);

/* A JSON object, for `json_decref`. The error is a phrase such as "it is empty". */
json_t *service_load_json(const void *text, size_t size, struct error *error);

/* Takes over what `json_pack` has made of valid text, and returns it as a new string. */
char *service_dump_json(json_t *value);

/* A member that is a string, or NULL. `object` may be NULL. */
const char *service_json_text(const json_t *object, const char *name);

/* An RFC 3339 time in nanoseconds since the epoch, or 0. */
int64_t service_parse_time(const char *text);

/*
 * Whether `host`, a URL's and so perhaps with a port, is this machine, or one of `others`, which end in NULL.
 */
bool service_is_local(const char *host, const char *const *others);

/* Whether a secret may be sent there: by HTTPS, or to this machine. */
bool service_check_private(const struct url *url, struct error *error);

/* Whether `url` is at an address or a name that the clouds keep for their metadata services. */
bool service_is_metadata_url(const char *url);

/* A new string: `path` at `base`, which is a URL or else a host that is reached by `scheme`. */
char *service_url(const char *scheme, const char *base, const char *path);

/*
 * Parses the URL that `variable` gives for a store, and takes the last slashes off. Free `url` in any case.
 */
bool service_read_endpoint(const char *text, const char *variable, struct url *url, struct error *error);
