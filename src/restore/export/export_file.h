/*
 * Where an exported archive goes. A file appears whole, by a rename, or not at all. Standard output, and
 * whatever else is no regular file, is written to as it is.
 */
#pragma once

#include "cachepipe/archive/stream.h"

struct export_file {
	const char *name;
	int fd;
	char *path, *temporary; /* NULL unless it is a file. */
};

/* `name` is a path, or "-". Close the export file whatever the result. */
bool export_file_open(struct export_file *output, const char *name, struct error *error);
struct stream_out export_file_stream(struct export_file *output);
bool export_file_commit(struct export_file *output, struct error *error);

/* Removes a file that was not committed. */
void export_file_close(struct export_file *output);
