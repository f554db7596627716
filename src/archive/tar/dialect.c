#include "archive/tar/dialect.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/number.h"

/* Places in a header. */
#define NAME_SIZE 100
#define SIZE_AT 124
#define SIZE_SIZE 12
#define CHECKSUM_AT 148
#define CHECKSUM_SIZE 8
#define TYPE_AT 156
#define MAGIC_AT 257

#define GNU_MAGIC "ustar  "

static uint64_t octal(const uint8_t *field, size_t size)
{
	char text[SIZE_SIZE + 1] = "";

	memcpy(text, field, size);
	return strtoull(text, NULL, 8);
}

/* Some tars sum the bytes as signed. */
static bool is_header(const uint8_t *block)
{
	int64_t stored = (int64_t)octal(block + CHECKSUM_AT, CHECKSUM_SIZE), sum = 0, signed_sum = 0;

	for (size_t i = 0; i < TAR_BLOCK; i++) {
		uint8_t byte = i >= CHECKSUM_AT && i < CHECKSUM_AT + CHECKSUM_SIZE ? ' ' : block[i];

		sum += byte;
		signed_sum += byte < 128 ? byte : byte - 256;
	}
	return stored == sum || stored == signed_sum;
}

/* Whether the text has `words`, followed by a number of at least `lowest`. */
static bool has_number(const uint8_t *text, size_t size, const char *words, unsigned lowest)
{
	const uint8_t *found = memmem(text, size, words, strlen(words));
	char digits[12] = "";

	if (!found)
		return false;
	found += strlen(words);
	memcpy(digits, found, least(sizeof(digits) - 1, (size_t)(text + size - found)));
	return strtoul(digits, NULL, 10) >= lowest;
}

static bool fail_later_volume(struct error *error)
{
	return fail(error, ERROR_CORRUPT,
		    "the archive is a later volume of a multi-volume tar, and cannot be restored by itself");
}

bool dialect_check_start(const uint8_t *bytes, size_t size, struct error *error)
{
	if (size < TAR_BLOCK || !is_header(bytes))
		return true;
	if (bytes[TYPE_AT] == 'V' && has_number(bytes, NAME_SIZE, " Volume ", 2))
		return fail_later_volume(error);
	if (bytes[TYPE_AT] != 'g')
		return true;

	const uint8_t *records = bytes + TAR_BLOCK;
	size_t length = (size_t)least(octal(bytes + SIZE_AT, SIZE_SIZE), size - TAR_BLOCK);
	bool continues_a_file = has_number(records, length, " GNU.volume.offset=", 0);
	bool has_later_label = has_number(records, length, " GNU.volume.label=", 0) &&
			       has_number(records, length, " Volume ", 2);

	if (continues_a_file || has_later_label || has_number(records, length, " SCHILY.volhdr.volno=", 2))
		return fail_later_volume(error);
	return true;
}

bool dialect_check_header(const uint8_t block[TAR_BLOCK], const char *name, struct error *error)
{
	bool is_continued = block[TYPE_AT] == 'M';
	bool is_sparse_by_star =
		block[TYPE_AT] == 'S' && memcmp(block + MAGIC_AT, GNU_MAGIC, sizeof(GNU_MAGIC)) != 0;

	if (!(is_continued || is_sparse_by_star) || !is_header(block))
		return true;
	if (is_continued)
		return fail_later_volume(error);
	return fail(error, ERROR_CORRUPT,
		    "'%s' is a sparse file in star's format, which cachepipe does not read (pack it without "
		    "-sparse, or with GNU tar)",
		    name);
}
