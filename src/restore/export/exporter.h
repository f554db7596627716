/*
 * The sink of `export`. It verifies a cache while it spools it, and only then writes a plain archive: a copy
 * of one of ours, another tool's tar compressed afresh, or an incremental cache rebuilt.
 */
#pragma once

#include "restore/export/rebuild.h"
#include "restore/sink/verifier.h"

struct exporter {
	struct verifier verifier; /* Its lock guards the two below as well. */
	struct spool spool;
	struct scraps scraps;
};

/* The job's `export_file` is where it writes. */
struct exporter exporter_sink(void);
