/* Writing an archive: the header, then frames in order, then the end marker, the index and the footer. */
#pragma once

#include "cachepipe/archive/header.h"
#include "cachepipe/archive/index.h"
#include "cachepipe/archive/stream.h"

/* Set `out`, and zero the rest. */
struct emit {
	struct stream_out out;
	uint64_t offset; /* The bytes written so far. */
	uint64_t frames;
	uint64_t entries;
	uint8_t header_checksum[DIGEST_SIZE];
	struct buffer records;
};

bool emit_header(struct emit *emit, const struct header *header, struct error *error);

/* Numbers a packed frame, and writes it after its descriptor. */
bool emit_frame(struct emit *emit, struct frame *frame, struct error *error);

bool emit_end(struct emit *emit, const struct census *census, struct error *error);

void emit_free(struct emit *emit);
