/* The sink of `inspect`. It describes the archive, and verifies whatever entries it has to read for that. */
#pragma once

#include "cachepipe/restore/inspect.h"
#include "restore/sink/verifier.h"

struct lister {
	struct verifier verifier;
	struct inspect_listener listener;
	struct inspection *inspection; /* Filled in when it finishes. */
};

struct lister lister_sink(const struct inspect_listener *listener, struct inspection *inspection);
