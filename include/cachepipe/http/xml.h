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

/* False means out of memory. */
typedef bool xml_closed(void *context, const struct xml_element *element);

/* Fails with ERROR_CORRUPT if the document is malformed or has a DOCTYPE, perhaps after some elements. */
bool xml_read(const char *body, size_t size, xml_closed *closed, void *context, struct error *error);
