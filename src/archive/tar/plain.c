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

bool tar_plain_header(const struct entry *entry, struct buffer *out)
{
	if (!buffer_reserve(out, LARGEST_HEADER))
		return false;

	bool is_directory = entry->kind == ENTRY_DIRECTORY;
	char name[NAME_LIMIT + 2];
	size_t length = (size_t)(stpcpy(stpcpy(name, entry->name), is_directory ? "/" : "") - name);
	char *at = (char *)out->data + out->size, *records = at + TAR_BLOCK, *end = records;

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
	out->size = (size_t)(at + TAR_BLOCK - (char *)out->data);
	return true;
}
