/* Finding the archive that a key and its fallbacks stand for. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"
#include "cachepipe/store/transfer/download.h"

/*
 * Tries the key; then each fallback, as a name and as a prefix; then the same in each fallback store.
 * Sets `result` to REPORT_HIT, _FALLBACK or _MISS, with `matched_key`, `matched_store` and `tried`, and
 * charges the time to the report's ledger. On failure, sets the report's `error` and returns false.
 *
 * On a match, `*download` is open on it. With `download` NULL nothing is downloaded, and `archive_bytes` is
 * the match's size.
 */
bool lookup(const struct job *job, struct cancel *cancel, struct report *report, struct download **download);
