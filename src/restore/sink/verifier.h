/* The sink of `verify`. It writes nothing, and objects to the entries that a file system would refuse. */
#pragma once

#include <pthread.h>

#include "cachepipe/base/table.h"
#include "restore/sink/sink.h"

struct verifier {
	struct sink sink;
	enum sink_need need;
	pthread_mutex_t lock; /* Guards all below. */
	struct table names;
	struct strings link_targets;
};

struct verifier verifier_sink(void);

/* A verifier that is content with the header and the index, where those can be had alone. */
struct verifier verifier_of_index(void);

/* A verifier's steps, for the sinks that verify and do more. Such a sink starts with a `struct verifier`. */
bool verifier_take(struct sink *sink, struct sink_worker *worker, const struct payload *payload,
		   struct error *error);
bool verifier_take_foreign(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
			   struct tar_reader *tar, struct error *error);
bool verifier_finish(struct sink *sink, struct error *error);
void verifier_close(struct sink *sink);
