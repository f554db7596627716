/* Reading an archive of ours: straight through if all of it is wanted, and otherwise by its index. */
#pragma once

#include "restore/reading.h"

bool native_unpack(struct unpack *unpack, struct error *error);

/* Fetches only the header and the index. The download must be able to seek. */
bool native_survey(struct unpack *unpack, struct error *error);
