/* What every fuzz target shares. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that no input may break. */
#define require(condition)                                                                                   \
	((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/*
 * The value of `call`, which must fill in the variable `error` if it fails. What an earlier call left does
 * not count.
 */
#define explained(call) (error.kind = ERROR_NONE, error.message[0] = '\0', fuzz_explained(call, &error))

static inline bool fuzz_explained(bool ok, const struct error *error)
{
	require(ok || (error->kind != ERROR_NONE && *error->message));
	return ok;
}

/* The input with a NUL after it and no slack, so that reading one byte too many is caught. */
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
	char *text = malloc(size + 1);

	require(text);
	memcpy(text, data, size);
	text[size] = '\0';
	return text;
}

static inline bool fuzz_has_control(const char *text)
{
	while (*text && (unsigned char)*text >= ' ' && *text != '\x7f')
		text++;
	return *text != '\0';
}
