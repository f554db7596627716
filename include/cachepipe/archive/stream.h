/* Where an archive's bytes come from, and go to. */
#pragma once

#include <stddef.h>

#include "cachepipe/base/error.h"

struct stream_in {
	/* Reads `size` bytes, or fewer only at the end. */
	bool (*read)(void *context, void *data, size_t size, size_t *got, struct error *error);
	void *context;
};

struct stream_out {
	bool (*write)(void *context, const void *data, size_t size, struct error *error);
	void *context;
};
