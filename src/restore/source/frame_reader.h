/* One stream of frames and the workers that share it: they take turns to read a frame, and unpack at once. */
#pragma once

#include "restore/source/worker_group.h"

/* Every frame from the end of the header, and then the index and the footer. */
bool frame_reader_run_forward(const struct worker_group *group, struct error *error);

/* Only the frames that hold entries of the worker group's which its sink wants, fetched by the index. */
bool frame_reader_run_indexed(const struct worker_group *group, struct error *error);
