/* One stream of frames and the workers that share it: they take turns to read a frame, and unpack at once. */
#pragma once

#include "restore/source/crew.h"

/* Every frame from the end of the header, and then the index and the footer. */
bool frame_reader_run_forward(const struct crew *crew, struct error *error);

/* Only the frames that hold entries of the crew's which its sink wants, fetched by the index. */
bool frame_reader_run_indexed(const struct crew *crew, struct error *error);
