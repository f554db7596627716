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

/* Appends `text` with all but unreserved characters encoded; a path keeps its slashes too. */
bool url_append_path(struct buffer *out, const char *text);
bool url_append_value(struct buffer *out, const char *text);

/* Decodes in place. False if that would give a NUL, or an escape is broken. */
bool url_decode(char *text, bool plus_is_space);

/* Cuts the slashes off the end, but leaves at least `keep` characters. */
void url_trim_slashes(char *text, size_t keep);
