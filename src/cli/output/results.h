/* Telling scripts what became of the caches: by --json, by --outputs and by the variables of `run`. */
#pragma once

#include "cachepipe/command/task.h"
#include "cli/output/outcome.h"
#include "cli/output/output.h"

/* Writes one line. */
void results_write_report(struct output *json, const struct outcome *outcome);

/* After a restore: the three outputs of actions/cache, overall and then for each cache that has a name. */
void results_write_outputs(struct output *outputs, const struct tasks *tasks);

/*
 * After a restore: CACHEPIPE_RESULT=`overall`, and CACHEPIPE_RESULT_NAME= for each.
 */
void results_variables(const struct tasks *tasks, enum report_result overall, struct strings *variables);
