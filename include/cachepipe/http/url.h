/* URLs, by libcurl's parser. */
#pragma once

#include <stdbool.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/error.h"

/* An http or https URL, in parts that are still percent-encoded. */
struct url {
	char *scheme;
	char *host;  /* With the port, unless that is the scheme's own. */
	char *login; /* "user:password@", or empty. */
	char *path;
	char *query; /* Without the question mark; NULL if there is none. */
};

/* `text` may be relative to `base`, if that is not NULL. ERROR_USAGE gives the cause, and never the URL. */
bool url_parse(const char *text, const char *base, struct url *url, struct error *error);
void url_free(struct url *url);

bool url_same_origin(const struct url *a, const struct url *b);

/*
 * These append `text` with all but the unreserved characters encoded, as SigV4 also wants it. A path keeps
 * its slashes. Without libcurl they append nothing, and `url_parse` then refuses the URL with the cause.
 */
void url_append_path(struct buffer *out, const char *text);
void url_append_value(struct buffer *out, const char *text);

/* Appends NAME=VALUE to a query or a form, after an ampersand unless it is the first. */
void url_append_field(struct buffer *out, const char *name, const char *value);

/*
 * Decodes in place. False if that would give a NUL, or an escape is broken. libcurl's decoder lets both pass,
 * and a file:// store would have to load libcurl for it.
 */
bool url_decode(char *text, bool plus_is_space);

/* Cuts the slashes off the end, but leaves at least `keep` characters. */
void url_trim_slashes(char *text, size_t keep);
