/*
 * Where an exported archive goes. A file appears whole, by a rename, or not at all. Standard output, and
 * whatever else is no regular file, is written to as it is.
 */
#pragma once

#include "cachepipe/archive/stream.h"

struct outlet {
	const char *name;
	int fd;
	char *path, *temporary; /* NULL unless it is a file. */
};

/* `name` is a path, or "-". Close the outlet whatever the result. */
bool outlet_open(struct outlet *outlet, const char *name, struct error *error);
struct stream_out outlet_stream(struct outlet *outlet);
bool outlet_commit(struct outlet *outlet, struct error *error);

/* Removes a file that was not committed. */
void outlet_close(struct outlet *outlet);
