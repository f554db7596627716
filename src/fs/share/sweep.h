/* Removing the stage directories that killed restores have left. Nothing here is worth failing for. */
#pragma once

#include "cachepipe/base/table.h"

/* Removes the stage directory `name` from the directory `at`, if it is dead. */
void sweep_one(int at, const char *name);

/*
 * Sweeps the directory at the resolved `path` and all above it, but for those that `swept` remembers. A
 * restore stages in the nearest directory that exists, and a build may have made nearer ones since.
 */
void sweep_upwards(const char *path, struct table *swept);
