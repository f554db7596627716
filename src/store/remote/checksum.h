/* The checksums of a request's body by which servers check it. */
#pragma once

#include "cachepipe/http/transport.h"

enum checksum_kind {
	CHECKSUM_CRC32, /* Several times as fast. */
	CHECKSUM_MD5,   /* As in Content-MD5, which nearly every server knows. */
	CHECKSUM_NONE,
};

struct checksum {
	char base64[25], hex[33];
};

/*
 * Reads all of `source`, whose size is known. Both texts are empty for CHECKSUM_NONE, and where MD5 is
 * forbidden.
 */
bool checksum_of(const struct transport_source *source, enum checksum_kind kind, struct checksum *checksum,
		 struct error *error);
