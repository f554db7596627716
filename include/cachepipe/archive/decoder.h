/* Decompresses another tool's archive (zstd, gzip or plain tar) as one stream. */
#pragma once

#include <stdint.h>

#include "cachepipe/archive/stream.h"

struct decoder;

/* `head` is the start of what `in` will give. If it is no archive, the error says what it looks like. */
struct decoder *decoder_new(const uint8_t *head, size_t head_size, struct stream_in in, struct error *error);
void decoder_free(struct decoder *decoder);

/*
 * Points `data` at the next bytes of tar, which stay valid until the next call. The size is 0 once the input
 * has ended and its checksums have matched. A section of cachepipe's own in the input is ERROR_CORRUPT, since
 * it shows that this is one of cachepipe's archives with a damaged start.
 */
bool decoder_read(struct decoder *decoder, const void **data, size_t *size, struct error *error);
