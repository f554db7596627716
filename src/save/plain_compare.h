/*
 * Comparing the tree with a plain archive, as two streams of tar: so the level and the frames do not matter.
 */
#pragma once

#include "save/stored.h"

/*
 * Whether the archive is sound, and holds just what a save would. It stops at the first difference. Any
 * failure counts as one, and is left for the save itself to meet and report.
 */
bool plain_is_unchanged(struct stored *archive);
