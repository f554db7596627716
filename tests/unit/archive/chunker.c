#include "cachepipe/archive/incremental/chunker.h"

#include <string.h>

#include "unit.h"

#define SIZE (8 * MIB)

static uint8_t *noise(size_t size)
{
	uint8_t *data = memory_new(size, 1);
	uint64_t state = 1;

	for (size_t i = 0; i < size; i++) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		data[i] = (uint8_t)(state >> 56);
	}
	return data;
}

/* Whether a chunk ends at `place`, when the data is cut from `start` on. */
static bool is_cut_at(const uint8_t *data, size_t start, size_t place)
{
	while (start < place)
		start += chunker_cut(data + start, SIZE - start);
	return start == place;
}

START_TEST(chunks_stay_within_their_bounds_and_average_about_64_KiB)
{
	AUTO_FREE uint8_t *data = noise(SIZE);
	size_t count = 0;

	for (size_t at = 0, size; at < SIZE; at += size, count++) {
		size = chunker_cut(data + at, SIZE - at);
		ck_assert(size <= CHUNK_MOST && (size >= CHUNK_LEAST || at + size == SIZE));
	}
	ck_assert(SIZE / count > 48 * KIB && SIZE / count < 96 * KIB);
	memset(data, 0, SIZE);
	ck_assert_uint_eq(chunker_cut(data, SIZE), CHUNK_MOST);
	ck_assert_uint_eq(chunker_cut(data, 5), 5);
}
END_TEST

START_TEST(a_seam_is_a_cut_wherever_the_cutting_began)
{
	AUTO_FREE uint8_t *data = noise(SIZE);

	for (size_t piece = MIB; piece < 4 * MIB; piece += MIB) {
		size_t seam = chunker_seam(data + piece, SIZE - piece);

		ck_assert(seam > 0 && seam <= CHUNKER_SEAM_REACH);
		for (size_t start = piece - MIB; start < piece; start += 211 * KIB + 1)
			ck_assert(is_cut_at(data, start, piece + seam));
	}
}
END_TEST

START_TEST(noise_is_dense_and_text_is_not)
{
	AUTO_FREE uint8_t *data = noise(64 * KIB);

	ck_assert(chunker_is_dense(data, 64 * KIB));
	for (size_t i = 0; i < 64 * KIB; i++)
		data[i] = 'a' + data[i] % 26;
	ck_assert(!chunker_is_dense(data, 64 * KIB));
}
END_TEST

UNIT_MAIN("chunker", chunks_stay_within_their_bounds_and_average_about_64_KiB,
	  a_seam_is_a_cut_wherever_the_cutting_began, noise_is_dense_and_text_is_not)
