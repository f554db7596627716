/* The reply to List Blobs. */
#pragma once

#include "store/page.h"

/* The names are whole ones in the container. ERROR_CORRUPT if the body is no such reply. */
bool azure_parse_page(const void *body, size_t size, struct page *page, struct error *error);
