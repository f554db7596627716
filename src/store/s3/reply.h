/* Reading S3's XML. Nothing in it is trusted. */
#pragma once

#include "store/page.h"

/* The fields that matter in short answers and errors. Those that are absent are empty. */
struct s3_reply {
	char root[64]; /* The outermost element, if the document is whole. */
	char code[64];
	char message[256];
	char region[64];
	char upload_id[1026]; /* An id that fills this has been cut. */
};

void s3_parse_reply(const void *body, size_t size, struct s3_reply *reply);

/*
 * ListObjectsV2 or ListMultipartUploads, with whole keys as names, decoded if they were encoded. The `next`
 * of the latter is an upload's id, a newline, and a key. Fails with ERROR_CORRUPT if the body is no such
 * listing.
 */
bool s3_parse_page(const void *body, size_t size, struct page *page, struct error *error);
