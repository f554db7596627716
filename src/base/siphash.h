/* SipHash-2-4 with 128 bits of output: a hash whose collisions nobody can find without knowing its key. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SIPHASH_KEY_SIZE 16

/* The first number of `hash` is the first eight bytes of the standard output, read as little-endian. */
void siphash(const uint8_t key[SIPHASH_KEY_SIZE], const void *data, size_t size, uint64_t hash[2]);
