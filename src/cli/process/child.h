/* The command of `run`. */
#pragma once

#include <stdbool.h>

#include "cachepipe/base/buffer.h"

struct child_end {
	int status; /* As a shell gives it: 128 + `signal`, 127 if not found, 126 if it cannot be run. */
	int signal; /* The signal that the command died of, or 0. */
	bool interrupted; /* We were told to stop while it ran. */
};

/*
 * Runs `argv` in `directory` with the variables in `settings` set and all else as cachepipe found it, passes
 * signals on to it, and waits. No watchdog may be running. Fails, with `end` filled in, if it could not be
 * started.
 */
bool child_run(char **argv, const char *directory, const struct strings *settings, struct child_end *end,
	       struct error *error);
