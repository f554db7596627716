/* Stands in for the file system when nothing is written, and objects to the entries that it would. */
#pragma once

#include <pthread.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/entry.h"
#include "cachepipe/base/table.h"

/* Initialise `lock`, and zero the rest. */
struct audit {
	pthread_mutex_t lock; /* Guards all below. */
	struct table names;
	struct strings link_targets;
};

/* From any thread, in any order. */
bool audit_add(struct audit *audit, const struct entry *entry, struct error *error);
bool audit_finish(struct audit *audit, struct error *error);
void audit_free(struct audit *audit);
