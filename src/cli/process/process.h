/* What cachepipe changes about its own process, and how a command that it runs gets the original back. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdnoreturn.h>

/*
 * Before any thread starts. Fills closed standard descriptors, raises the limit on descriptors, and turns
 * SIGPIPE and SIGXFSZ into errors of the write.
 */
void process_init(void);

/*
 * Blocks the signals that end a job (SIGINT, SIGTERM, SIGHUP), but for any that the caller ignores, as nohup
 * does. With `relaying`, also the others that a command may be sent through us, and SIGCHLD.
 */
void process_hold_signals(bool relaying);
const sigset_t *process_ending_signals(void);
const sigset_t *process_relayed_signals(void);

/* Undoes both. Safe between fork and exec. */
void process_reset(void);

/* Ends the process as that signal does by default, without a core dump. */
noreturn void process_die_of(int number);
