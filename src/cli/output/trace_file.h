/* The file that --trace stands for, which several processes may be given at once. */
#pragma once

#include "cachepipe/measure/trace.h"
#include "cli/output/output.h"

struct trace_file {
	struct output output;
	char *path; /* The file that was chosen, if it is not the one that was named. */
};

/*
 * In a directory, makes a new file. Empties a file, unless another process is writing its trace there: then
 * lines are added to those, and a timeline, which is one document, goes to a new file beside it.
 */
bool trace_file_open(struct trace_file *file, const char *name, enum trace_format format,
		     struct error *error);
