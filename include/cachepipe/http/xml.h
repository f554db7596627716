/* Reading XML as a series of closed elements. Nothing in the input is trusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cachepipe/base/error.h"

struct xml_element {
	const char *name; /* Without its namespace. */
	unsigned depth;   /* 0 for the root, which closes last. */
	char *text;       /* What follows its last child. May be overwritten, and lasts only for the call. */
};

/* Is called as each element closes. It returns false if memory is short, which ends the reading. */
typedef bool xml_closed(void *context, const struct xml_element *element);

/* Fails with ERROR_CORRUPT if the document is malformed or has a DOCTYPE, perhaps after some elements. */
bool xml_read(const char *body, size_t size, xml_closed *closed, void *context, struct error *error);

bool xml_is(const struct xml_element *element, unsigned depth, const char *name);

/* Replaces `*kept` with a copy of `text`. */
void xml_keep(char **kept, const char *text);

/*
 * Where the text of one of the root's children goes, cut to fit. With `name` NULL, it gets the root's name.
 */
struct xml_field {
	const char *name;
	char *text;
	size_t size;
};

#define XML_FIELD(name, array)                                                                               \
	{                                                                                                    \
		name, array, sizeof(array)                                                                   \
	}

/*
 * Leaves the fields that are absent as they are. False if the document is not whole, perhaps after some
 * fields.
 */
bool xml_read_fields(const void *body, size_t size, const struct xml_field *fields, size_t count);
