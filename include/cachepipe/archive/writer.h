/* Writing an archive: the header, then frames in order, then the end marker, the index and the footer. */
#pragma once

#include "cachepipe/archive/header.h"
#include "cachepipe/archive/index.h"
#include "cachepipe/archive/stream.h"

/* Set `out` and any signer, and zero the rest. */
struct writer {
	struct stream_out out;
	struct signer signer; /* The header must carry its claim; see signature.h. */

	uint64_t offset; /* The bytes written so far. */
	uint64_t frames;
	uint64_t entries;
	uint8_t header_checksum[DIGEST_SIZE];
	struct buffer records; /* Of the frames, for the index. */
	struct attachment_records attachments;
};

bool writer_header(struct writer *writer, const struct header *header, struct error *error);

/* Numbers a packed frame, and writes it after its descriptor. */
bool writer_frame(struct writer *writer, struct frame *frame, struct error *error);

/* Writes an attachment at any point after the header. A later call with the same `tag` continues it. */
bool writer_attach(struct writer *writer, const char *tag, const void *data, size_t size,
		   struct error *error);

bool writer_end(struct writer *writer, const struct stats *stats, struct error *error);

void writer_free(struct writer *writer);
