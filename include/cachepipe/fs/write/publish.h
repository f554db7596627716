/* Showing what a restore has staged. */
#pragma once

#include "cachepipe/fs/write/destination.h"

/*
 * Moves every target of a finished destination into its place. Everything that can be refused is refused,
 * and everything that can be undone is done, before the first step that cannot; only a failure after that
 * is ERROR_PARTIAL.
 */
bool publish(const struct destination *destination, struct error *error);
