/* Showing what a restore has staged. */
#pragma once

#include "cachepipe/fs/write/destination.h"

/*
 * Moves every target of a finished destination into its place, in turn with other restores (protocol.h), and
 * sets `differs`. Everything that can be refused is refused, and everything that can be undone is done,
 * before the first step that cannot. A failure after that leaves a marker, and is ERROR_PARTIAL; or
 * ERROR_CHANGED if another attempt can put it right (keep.h).
 */
bool publish(struct destination *destination, struct error *error);
