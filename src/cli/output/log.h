/*
 * Lines for people, on standard error, from any thread. Each is escaped as a whole, so a name cannot break
 * it; callers see to it that none starts with a name.
 */
#pragma once

#include "cachepipe/base/error.h"

/* Before anything is printed. Below 0, only warnings and errors are; above, details too. */
void log_init(int verbosity);

bool log_is_terminal(void);

/* In a hurry, a line that a full pipe will not take is dropped, so that a cancelled job can clean up. */
void log_set_hurried(bool hurried);

void log_detail(const char *format, ...) PRINTF_LIKE(1);
void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

/* Shows `text` whatever the verbosity: on a terminal until the next line replaces it, elsewhere as a line. */
void log_status(const char *text);
void log_clear_status(void);

/* Names the cache that the calling thread works for, if it has a name. */
extern const struct warnings log_warnings;

/* Takes what the lower layers say as details. */
extern const struct warnings log_details;
