/* What a save would take, learnt without reading a file and without a word to the user. */
#pragma once

#include "cachepipe/job/job.h"

struct preview {
	struct strings asked; /* The PATHs, as names; see base/name.h. */
	struct strings found; /* The names that they stand for, in order. */
};

/* False where the save itself would fail. Close it whatever the result. */
bool preview_open(struct preview *preview, const struct job *job);
void preview_close(struct preview *preview);

/* Whether it would take anything but directories. The walk stops at the first such entry. */
bool preview_has_files(const struct job *job);
