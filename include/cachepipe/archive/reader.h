/*
 * Reading an archive's frames, without unpacking them, and checking that each follows from the one before. A
 * *forward* read goes through all of them to the footer. An *indexed* read is given a stream of only the
 * frames that are wanted, and checks each against its record in the index.
 */
#pragma once

#include "cachepipe/archive/header.h"
#include "cachepipe/archive/index.h"
#include "cachepipe/archive/stream.h"

/* Set `in` and any wanted attachments, and zero the rest. */
struct reader {
	struct stream_in in;
	struct attachment *attachments; /* Filled in by a forward read, and sound once it has ended. */
	size_t attachment_count;

	uint64_t offset; /* The bytes read so far. */
	uint32_t frame_size;
	uint8_t header_checksum[DIGEST_SIZE];

	/* What the frames so far have said. */
	uint64_t frames;
	uint64_t entries;
	struct buffer records;
	struct buffer last_name;
	struct signature signature;
	struct {
		uint64_t size, data_total, data_seen, end;
	} file; /* The large file whose pieces are being read. */
};

/* Finds the size of the lead and the header together, from the first bytes of one of cachepipe's archives. */
bool reader_header_size(const uint8_t *head, uint64_t *size, struct error *error);

bool reader_header(struct reader *reader, struct header *header, struct error *error);

/* Reads the next frame of a forward read. The last frame is of the kind FRAME_END. */
bool reader_next(struct reader *reader, struct frame *frame, struct error *error);

/* Reads what follows the last frame. Only when this has succeeded is the archive known to be whole. */
bool reader_end(struct reader *reader, struct index *index, struct error *error);

/* Reads the frame that `record` describes, which must be next in the stream. Set `frame_size` first. */
bool reader_indexed(struct reader *reader, const struct index_record *record, struct frame *frame,
		    struct error *error);

/* Ends an indexed read, and fails if a file is left with pieces missing. */
bool reader_indexed_end(const struct reader *reader, struct error *error);

/*
 * Reads the section that the index's `record` lists, which must be next in the stream. After the last one,
 * call `attachment_check`.
 */
bool reader_attachment(struct reader *reader, const struct attachment_record *record,
		       struct attachment *attachment, struct error *error);

/* Appends the next `size` bytes to `buffer`. */
bool reader_bytes(struct reader *reader, struct buffer *buffer, size_t size, struct error *error);

void reader_free(struct reader *reader);
