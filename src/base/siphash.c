/* OpenSSL offers this too, but only through a context that costs more to set up than a name does to hash. */
#include "base/siphash.h"

#include <endian.h>
#include <string.h>

static inline uint64_t rotate(uint64_t word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static inline uint64_t load(const uint8_t *bytes, size_t size)
{
	uint64_t word = 0;

	memcpy(&word, bytes, size);
	return le64toh(word);
}

static inline void mix(uint64_t v[4], int rounds)
{
	while (rounds-- > 0) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[0] = rotate(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] = rotate(v[2], 32);
	}
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
	v[3] ^= word;
	mix(v, 2);
	v[0] ^= word;
}

void siphash(const uint8_t key[SIPHASH_KEY_SIZE], const void *data, size_t size, uint64_t hash[2])
{
	const uint64_t k0 = load(key, 8), k1 = load(key + 8, 8);
	uint64_t v[4] = { k0 ^ 0x736f6d6570736575U, k1 ^ 0x646f72616e646f6dU ^ 0xee, k0 ^ 0x6c7967656e657261U,
			  k1 ^ 0x7465646279746573U };
	const uint8_t *bytes = data;
	size_t done = 0;

	for (; size - done >= 8; done += 8)
		absorb(v, load(bytes + done, 8));
	absorb(v, load(bytes + done, size - done) | (uint64_t)size << 56);
	v[2] ^= 0xee;
	mix(v, 4);
	hash[0] = v[0] ^ v[1] ^ v[2] ^ v[3];
	v[1] ^= 0xdd;
	mix(v, 4);
	hash[1] = v[0] ^ v[1] ^ v[2] ^ v[3];
}
