/*
 * One attempt to read one match into a sink. It picks the source that suits the object, and sees to it that
 * the sink finishes only after every check, that of the signature included.
 */
#pragma once

#include "restore/sink/sink.h"

/*
 * Reads all that the sink needs from the download in `sink->reading`, and checks it. The sink is open, and
 * has shown nothing when this returns: the caller may yet decide not to let it finish.
 */
bool attempt_read(struct sink *sink, struct error *error);
