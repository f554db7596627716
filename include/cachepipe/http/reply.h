/* Understanding what servers send. Pure functions, which trust nothing in their input. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/error.h"

#define REPLY_UNKNOWN UINT64_MAX

/* Decimal digits and nothing else, below 2^63. */
bool reply_number(const char *text, uint64_t *number);

struct reply_range {
	uint64_t start, end; /* The end is not included. */
	uint64_t total;      /* May be REPLY_UNKNOWN. */
};

/* A Content-Range, such as "bytes 0-99/1000". False for one that is impossible. */
bool reply_content_range(const char *text, struct reply_range *range);

/* An HTTP or ISO 8601 date, in nanoseconds since the epoch; 0 if it is neither, or NULL. */
int64_t reply_date(const char *text);

/* The wait that a Retry-After asks for, in seconds or as a date; 0 if it makes no sense, or is NULL. */
int64_t reply_retry_after(const char *text, int64_t now);

/* The fields that matter in S3's short answers and errors. Those that are absent are empty. */
struct reply_s3 {
	char root[64]; /* The outermost element, if the document is whole. */
	char code[64];
	char message[256];
	char region[64];
	char upload_id[1025];
};

void reply_s3(const void *body, size_t size, struct reply_s3 *reply);

struct reply_item {
	char *name;
	char *upload_id; /* Of an unfinished upload. */
	bool directory;
	uint64_t size;
	int64_t modified;
};

/* One page of a listing. Starts zeroed; free it after a failure too. */
struct reply_page {
	struct reply_item *items;
	size_t count;
	size_t capacity;
	char *next;           /* What asks for the next page, or NULL on the last. */
	char *next_upload_id; /* Goes with `next` in a listing of uploads. */
};

/* Copies `item`. False means out of memory. */
bool reply_page_add(struct reply_page *page, const struct reply_item *item);
void reply_page_free(struct reply_page *page);

/* These fail with ERROR_CORRUPT if the body is no such listing. */

/* S3's ListObjectsV2 or ListMultipartUploads, with whole keys as names, decoded if they were encoded. */
bool reply_s3_page(const void *body, size_t size, struct reply_page *page, struct error *error);

/* nginx's `autoindex_format json`. */
bool reply_json_page(const void *body, size_t size, struct reply_page *page, struct error *error);

/* WebDAV's multistatus, with the last segment of each path as its name. */
bool reply_dav_page(const void *body, size_t size, struct reply_page *page, struct error *error);
