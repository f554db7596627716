/* The end of an archive: a record of every frame, the statistics, and the footer that points to them. */
#pragma once

#include "cachepipe/archive/attachment.h"
#include "cachepipe/archive/frame.h"
#include "cachepipe/archive/signature/signature.h"
#include "cachepipe/archive/stats.h"

#define INDEX_FOOTER_SIZE (SECTION_OVERHEAD + 16 + DIGEST_SIZE)

/* So many of an archive's last bytes hold its index and its footer, if it has up to about 150 frames. */
#define INDEX_USUAL_TAIL (32 * KIB)

/* What the index knows of one frame. The pointers lead into the index's section. */
struct index_record {
	uint64_t offset; /* Where the descriptor starts. */
	uint64_t size;   /* The size of the descriptor and the frame. */
	uint64_t first_entry;
	uint32_t entries;
	uint64_t content_bytes;
	const uint8_t *digest, *descriptor_checksum;
	const char *first_name, *last_name;
	const uint8_t *encoded;
	size_t encoded_size;
};

/* An index starts zeroed. */
struct index {
	struct buffer section;
	struct {
		struct index_record *items; /* The last is for the end marker. */
		size_t count, capacity;
	} records;
	struct stats stats;
	struct attachment_records attachments;
	uint8_t digest[DIGEST_SIZE]; /* The footer's digest, which vouches for the whole archive. */
	struct signature signature;  /* It signs that digest, and has not been checked yet. */
};

struct index_footer {
	uint64_t index_offset;
	uint64_t index_size;
	uint8_t digest[DIGEST_SIZE]; /* Ties the header and the index together. */
};

/* Appends the record of an encoded frame whose descriptor starts at `offset`. */
bool index_record_encode(const struct frame *frame, uint64_t offset, struct buffer *records,
			 struct error *error);

/* Appends the index, of the `count` frames in `records`. */
bool index_encode(const struct buffer *records, uint64_t count, const struct stats *stats,
		  const struct attachment_records *attachments, struct buffer *out, struct error *error);

/* Makes the footer for an index that stands at `offset`. Its digest vouches for every byte before it. */
bool index_footer_make(const struct buffer *index_section, uint64_t offset,
		       const uint8_t header_checksum[DIGEST_SIZE], struct index_footer *footer,
		       struct error *error);

/* Appends the footer. */
bool index_footer_encode(const struct index_footer *footer, struct buffer *out, struct error *error);

bool index_footer_decode(const struct buffer *section, struct index_footer *footer, struct error *error);

/* Decodes `index->section`, and checks it against the footer, the header and itself. */
bool index_decode(struct index *index, const struct index_footer *footer,
		  const uint8_t header_checksum[DIGEST_SIZE], struct error *error);

/*
 * Looks only at `tail`, the last bytes of an object of `size` bytes, and fails unless they end as an archive
 * does. The index is decoded if it lies within them, and is otherwise left empty. It has not been checked
 * against a header, so nothing may be restored by it.
 */
bool index_read_tail(const struct buffer *tail, uint64_t size, struct index *index, struct error *error);

/* Decodes the footer at the end of `tail`, and fails unless it points to an index within the object. */
bool index_footer_find(const struct buffer *tail, uint64_t size, struct index_footer *footer,
		       struct error *error);

/* Takes the signature, if there is one, from the optional sections between the index and the footer. */
bool index_decode_trailer(struct index *index, const uint8_t *bytes, size_t size, struct error *error);

void index_free(struct index *index);
