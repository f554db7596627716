/* Restoring: download, decompress and stage on every worker, verify, and only then publish. */
#pragma once

#include "cachepipe/job/job.h"
#include "cachepipe/job/report.h"

/* Ends in REPORT_HIT, _FALLBACK, _MISS or _ERROR. */
void restore(const struct job *job, struct report *report);

/* Makes every check of a restore on the whole archive, and writes nothing. Ends as `restore` does. */
void restore_verify(const struct job *job, struct report *report);

/* The same, and then writes the cache to the job's `export_file` as a plain archive. */
void restore_export(const struct job *job, struct report *report);

/* Whether anything but directories and excluded files is at the job's PATHs. In doubt, it is. */
bool restore_paths_hold_files(const struct job *job);

/* Makes the working directory, as a hit would have. A failure shows when something tries to enter it. */
void restore_make_directory(const char *directory);
