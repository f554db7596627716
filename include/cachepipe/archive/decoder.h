/* Decompresses another tool's archive (zstd, gzip or plain tar) as one stream. */
#pragma once

#include <stdint.h>

#include "cachepipe/archive/stream.h"

struct decoder;

/* `head` is the start of what `in` will give. If it is no archive, the error says what it looks like. */
struct decoder *decoder_new(const uint8_t *head, size_t head_size, struct stream_in in, struct error *error);
void decoder_free(struct decoder *decoder);

/*
 * Lends the next bytes of tar until it is called again; none once the input has ended, whole and with its
 * checksums right. Meeting a section of ours is ERROR_CORRUPT: that is our own archive, with a damaged start.
 */
bool decoder_read(struct decoder *decoder, const void **data, size_t *size, struct error *error);
