/* The monitor that writes down each operation and request as it finishes. */
#pragma once

#include <stdio.h>

#include "cachepipe/base/cancel.h"

enum trace_format {
	TRACE_NDJSON,
	TRACE_TEXT,
	TRACE_PERFETTO, /* Chrome's JSON trace events. The only format that shows the workers too. */
};

struct trace;

/* Starts listening. `file` stays the caller's, who learns of write errors when closing it. */
struct trace *trace_open(FILE *file, enum trace_format format, const struct cancel *cancel);

/* Stops listening and ends the document. Fails if an event was lost for lack of memory. NULL is ignored. */
bool trace_close(struct trace *trace, struct error *error);
