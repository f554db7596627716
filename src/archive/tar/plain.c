#include "archive/tar/plain.h"

#include <string.h>

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/base/name.h"

/* What eleven octal digits hold. */
#define FIELD_LIMIT (INT64_C(1) << 33)

/* What seven do. */
#define OWNER_LIMIT (1U << 21)

/* Two blocks of header, and the records between them. */
#define LARGEST_HEADER (4 * TAR_BLOCK + NAME_LIMIT)

struct ustar {
	char name[100], mode[8], user[8], group[8], size[12], mtime[12], checksum[8], type, link[100];
	char magic[8];
	char unused[247];
};

_Static_assert(sizeof(struct ustar) == TAR_BLOCK, "a header is one block");

bool tar_plain_fits(const struct entry *entry)
{
	unsigned bits = 0;

	for (const char *at = entry->name; *at != '\0'; at++)
		bits |= (unsigned char)*at;
	return (entry->kind == ENTRY_FILE || entry->kind == ENTRY_DIRECTORY) && bits < 0x80 &&
	       entry->size < FIELD_LIMIT && entry->mtime.tv_sec >= 0 && entry->mtime.tv_sec < FIELD_LIMIT &&
	       entry->owner.user < OWNER_LIMIT && entry->owner.group < OWNER_LIMIT;
}

static char *put_digits(char *at, size_t width, uint64_t value, unsigned base)
{
	for (size_t i = width; i-- > 0; value /= base)
		at[i] = (char)('0' + value % base);
	return at + width;
}

static size_t decimal_width(uint64_t value)
{
	size_t width = 1;

	while ((value /= 10) > 0)
		width++;
	return width;
}

/* "LENGTH KEY=VALUE\n", where the length counts its own digits. */
static char *put_record(char *at, const char *key, const char *value, size_t value_size)
{
	size_t rest = strlen(key) + value_size + 1;
	size_t width = decimal_width(rest + decimal_width(rest));

	at = put_digits(at, width, rest + width, 10);
	at = mempcpy(stpcpy(at, key), value, value_size);
	*at++ = '\n';
	return at;
}

static char *put_mtime(char *at, struct timespec mtime)
{
	char text[24],
		*end = put_digits(text, decimal_width((uint64_t)mtime.tv_sec), (uint64_t)mtime.tv_sec, 10);

	*end++ = '.';
	end = put_digits(end, 9, (uint64_t)mtime.tv_nsec, 10);
	return put_record(at, " mtime=", text, (size_t)(end - text));
}

#define PUT_OCTAL(field, value) put_digits(field, sizeof(field) - 1, value, 8)

static void put_block(char *at, char type, const char *name, unsigned mode, uint64_t size, uint64_t mtime,
		      struct owner owner)
{
	struct ustar block = { .type = type };
	unsigned sum = 0;

	memcpy(block.name, name, strnlen(name, sizeof(block.name)));
	PUT_OCTAL(block.mode, mode);
	PUT_OCTAL(block.user, owner.user);
	PUT_OCTAL(block.group, owner.group);
	PUT_OCTAL(block.size, size);
	PUT_OCTAL(block.mtime, mtime);
	memset(block.checksum, ' ', sizeof(block.checksum));
	memcpy(block.magic, "ustar\00000", sizeof(block.magic));
	for (size_t i = 0; i < sizeof(block); i++)
		sum += ((const unsigned char *)&block)[i];
	*put_digits(block.checksum, 6, sum, 8) = '\0';
	memcpy(at, &block, sizeof(block));
}

/* Returns the header's size. */
static size_t put_header(char start[LARGEST_HEADER], const struct entry *entry)
{
	bool is_directory = entry->kind == ENTRY_DIRECTORY;
	char name[NAME_LIMIT + 2];
	size_t length = (size_t)(stpcpy(stpcpy(name, entry->name), is_directory ? "/" : "") - name);
	char *at = start, *records = at + TAR_BLOCK, *end = records;

	/* Only a reader that does not know pax would see the short name. */
	if (length > sizeof(((struct ustar *)0)->name)) {
		end = put_record(end, " path=", name, length);
		memcpy(name, "long", sizeof("long"));
	}
	if (entry->mtime.tv_nsec != 0)
		end = put_mtime(end, entry->mtime);

	/* The block before the records says nothing of the entry, and so compresses to almost nothing. */
	if (end > records) {
		size_t size = (size_t)(end - records);

		put_block(at, 'x', "PaxHeader", 0644, size, 0, (struct owner){ 0 });
		at = (char *)memset(end, 0, tar_padding(size)) + tar_padding(size);
	}
	put_block(at, is_directory ? '5' : '0', name, entry->mode, entry->size, (uint64_t)entry->mtime.tv_sec,
		  entry->owner);
	return (size_t)(at + TAR_BLOCK - start);
}

bool tar_plain_header(const struct entry *entry, struct buffer *out)
{
	if (!buffer_reserve(out, LARGEST_HEADER))
		return false;
	out->size += put_header((char *)out->data + out->size, entry);
	return true;
}

/* What is no digit gives nonsense, which the comparison at the end will not let pass. */
static uint64_t get_digits(const char *at, size_t width, unsigned base)
{
	uint64_t value = 0;

	for (size_t i = 0; i < width; i++)
		value = value * base + (unsigned char)(at[i] - '0') % base;
	return value;
}

#define GET_OCTAL(field) get_digits(field, sizeof(field) - 1, 8)

/* Takes the name and the nanoseconds from where `put_header` would have put them. */
static void guess_records(const char *records, size_t size, const char **name, size_t *length,
			  long *nanoseconds)
{
	const char *end = records + size, *key = memchr(records, ' ', size);
	const size_t key_size = strlen(" path=");

	if (key && (size_t)(end - key) > key_size && memcmp(key, " path=", key_size) == 0) {
		uint64_t record_size = get_digits(records, (size_t)(key - records), 10);

		if (record_size > size || records + record_size <= key + key_size)
			return;
		records += record_size;
		*name = key + key_size;
		*length = (size_t)(records - 1 - *name);
	}
	if (end - records > 10)
		*nanoseconds = (long)get_digits(end - 10, 9, 10);
}

/* This is no parser of tar. It guesses at an entry, makes that entry's header, and compares. */
size_t tar_plain_recognize(const uint8_t *bytes, size_t size, struct entry *entry, char name[NAME_LIMIT + 2])
{
	const struct ustar *first = (const void *)bytes;

	if (size < TAR_BLOCK)
		return 0;

	uint64_t records_size = first->type == 'x' ? GET_OCTAL(first->size) : 0;
	uint64_t skipped = records_size > 0 ? TAR_BLOCK + records_size + tar_padding(records_size) : 0;

	if (skipped > size - TAR_BLOCK)
		return 0;

	const struct ustar *block = (const void *)(bytes + skipped);
	const char *text = block->name;
	size_t length = strnlen(text, sizeof(block->name));
	bool is_directory = block->type == '5';

	*entry = (struct entry){
		.name = name,
		.kind = is_directory ? ENTRY_DIRECTORY : ENTRY_FILE,
		.mode = GET_OCTAL(block->mode) & 0777,
		.size = is_directory ? 0 : GET_OCTAL(block->size),
		.mtime.tv_sec = (time_t)GET_OCTAL(block->mtime),
		.owner = { (uint32_t)GET_OCTAL(block->user), (uint32_t)GET_OCTAL(block->group) },
	};
	if (records_size > 0)
		guess_records((const char *)bytes + TAR_BLOCK, (size_t)records_size, &text, &length,
			      &entry->mtime.tv_nsec);
	if (length <= is_directory || length - is_directory > NAME_LIMIT)
		return 0;
	*(char *)mempcpy(name, text, length - is_directory) = '\0';
	if (!name_is_valid(name) || (!is_directory && strcmp(name, ".") == 0) || !tar_plain_fits(entry))
		return 0;

	char header[LARGEST_HEADER];
	size_t header_size = put_header(header, entry);

	return header_size <= size && memcmp(header, bytes, header_size) == 0 ? header_size : 0;
}
