/* The values of the headers that servers send. Pure functions, which trust nothing in their input. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
