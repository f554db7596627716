/* A restore in two arms, each with its own workers and its own ranges of the download. */
#pragma once

#include "restore/source/frame_reader.h"

/* Divides `whole` by the job's split, runs both arms, and notes them in the report. */
bool arms_run(const struct frame_reader_plan *whole, struct error *error);
