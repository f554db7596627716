/* Telling scripts what became of the caches: by --json, by --outputs and by the variables of `run`. */
#pragma once

#include "cachepipe/command/task.h"
#include "cli/output/output.h"

/* One line. A cache that was passed over is "skipped". */
void results_write_report(struct output *json, const char *command, const struct cache *cache);

/* After a restore: the three outputs of actions/cache, overall and then for each cache that has a name. */
void results_write_outputs(struct output *outputs, const struct caches *caches);

/*
 * After a restore: CACHEPIPE_RESULT=`overall`, and CACHEPIPE_RESULT_NAME= for each.
 */
void results_variables(const struct caches *caches, enum report_result overall, struct strings *variables);
