/* A source is one way to get the entries out of a stored object and into a sink (sink.h). */
#pragma once

#include "restore/sink/sink.h"

struct source {
	enum source_index {
		SOURCE_HAS_NO_INDEX,
		SOURCE_NEEDS_INDEX,    /* The index must have been read before `read` is called. */
		SOURCE_MEETS_INDEX,    /* `read` comes to the index at the end, and checks it. */
		SOURCE_NEEDS_MANIFEST, /* All of the manifest must have been read before then. */
	} index;

	/* Chooses the reading's budget, and feeds the sink. */
	bool (*read)(struct sink *sink, struct error *error);
};

extern const struct source source_stream;     /* An archive of ours, from its start to its end. */
extern const struct source source_indexed;    /* Only the frames that are needed, found by the index. */
extern const struct source source_index_only; /* No entries at all. */
extern const struct source source_foreign;    /* Another tool's tar. */

/* For an incremental cache: the entries with their bytes, the entries alone, and no entries at all. */
extern const struct source source_manifest, source_manifest_names, source_manifest_only;

/* For an archive of ours: chooses the reading's budget, and has the sink prepare. */
bool source_prepare(struct sink *sink, struct error *error);

/* Whether the request asks for a split, and the sink can take one. */
bool source_should_split(const struct sink *sink);

/* For a source that cannot split. Fails if the request insists, saying that it `needs` something else. */
bool source_do_without_split(const struct sink *sink, const char *needs, struct error *error);
