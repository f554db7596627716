/* Stands in for the file system when nothing is written, and objects to the entries that it would. */
#pragma once

#include <pthread.h>

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/entry.h"
#include "cachepipe/base/table.h"

/* Initialise `lock`, and zero the rest. */
struct verifier {
	pthread_mutex_t lock; /* Guards all below. */
	struct table names;
	struct strings link_targets;
};

/* From any thread, in any order. */
bool verifier_add(struct verifier *verifier, const struct entry *entry, struct error *error);
bool verifier_finish(struct verifier *verifier, struct error *error);
void verifier_free(struct verifier *verifier);
