/* Visiting the directories of a tree on several threads, each before those below it. */
#pragma once

#include "cachepipe/base/buffer.h"
#include "cachepipe/base/cancel.h"

/* Visits one directory, "." first, and adds to `below` the plain names of those in it that need a visit. */
typedef bool descend_visit(void *context, const char *directory, struct strings *below, struct error *error);

/* Stops at the first failure, or on cancellation. */
bool descend(unsigned workers, struct cancel *cancel, descend_visit *visit, void *context,
	     struct error *error);
