/* Output for machines, as JSON values. Each is NULL if memory ran out. */
#pragma once

#include <jansson.h>

#include "cli/output/outcome.h"

/* The command and the key are null if the command line did not get that far. */
json_t *record_report(const struct outcome *outcome);

/* A row of `ls` or `prune`. `store` may be NULL. */
json_t *record_object(const struct store_object *object, const char *store);

struct record_time {
	char text[32];
};

/* Seconds since the epoch as "2024-05-17T09:30:00Z". */
struct record_time record_time(int64_t when);

/* "hit", "miss" and so on. */
const char *record_result(enum report_result result);

/* Appends `item`, which it takes over, to `*array`. On failure frees both, and leaves NULL there. */
void record_append(json_t **array, json_t *item);
