/*
 * The two forms in which HTTP servers list a directory. Both fail with ERROR_CORRUPT if the body is something
 * else.
 */
#pragma once

#include "store/page.h"

/* nginx's `autoindex_format json`. */
bool webdav_parse_index(const void *body, size_t size, struct page *page, struct error *error);

/* WebDAV's multistatus, with the last segment of each path as its name. */
bool webdav_parse_multistatus(const void *body, size_t size, struct page *page, struct error *error);
