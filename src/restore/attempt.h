/* What every command that reads a cache does: look it up, read it into a sink, and start again if it changed.
 */
#pragma once

#include "restore/sink/sink.h"

/*
 * Leaves REPORT_HIT, _FALLBACK, _MISS or _ERROR in a report that has been started. True if a match was read
 * and the sink has finished; so false also on a miss, and where the job only looks.
 */
bool attempt_until_stable(const struct job *job, struct sink *sink, struct report *report);
