/* The files of the state directory. Each lies in a folder for its kind, and is a series of checked parts. */
#pragma once

#include "cachepipe/job/agent.h"

/* -1 if there is no such file, or if anyone but this user could have written it. */
int state_file_open(const struct agent *agent, const char *folder, const char *name);

/* Replaces `part` with the file's next one. False if that is missing or damaged. */
bool state_file_read_part(int fd, struct buffer *part);

/*
 * Replaces the file, whole, or warns. It also removes the folder's files that were not written for a month.
 */
void state_file_write(const struct agent *agent, const char *folder, const char *name,
		      const struct buffer *parts, size_t count);

/* Does nothing if there is no such file, or it cannot be removed. */
void state_file_remove(const struct agent *agent, const char *folder, const char *name);
