#include "cachepipe/archive/tar/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/name.h"
#include "cachepipe/base/number.h"

/* Enough for a volume's header, and for a block that starts in one loan of bytes and ends in the next. */
#define WINDOW_SIZE (8 * KIB)

struct tar_reader {
	struct archive *archive;
	tar_source *source;
	void *context;
	struct buffer unread; /* Of a tar in memory; not owned. */
	bool source_failed;
	struct error source_error;

	/* For the checks of raw blocks: what the source lent last, and the bytes just before. */
	const uint8_t *lent;
	size_t lent_size;
	uint64_t lent_from; /* Their place in the tar. */
	uint8_t window[WINDOW_SIZE];

	char name[NAME_LIMIT + 1];
	char link[NAME_LIMIT + 1];
};

/*
 * libarchive misreads two things that some tars write, and says nothing: a sparse file in star's format, and
 * a later volume of several. So the raw blocks are searched for both, and such an archive is refused by name.
 */

/* Where the fields of a header are. */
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

/* Looks at the first bytes of a tar, where a volume says that it is a later one. */
static bool check_raw_start(const uint8_t *bytes, size_t size, struct error *error)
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

/* Looks at the last block that was read for the entry `name`, which need not be a header. */
static bool check_raw_header(const uint8_t block[TAR_BLOCK], const char *name, struct error *error)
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

/* Slides the window over what was lent, before the source takes that back. */
static void remember_lent(struct tar_reader *reader)
{
	size_t fresh = (size_t)least(reader->lent_size, WINDOW_SIZE);

	if (fresh == 0)
		return;
	memmove(reader->window, reader->window + fresh, WINDOW_SIZE - fresh);
	memcpy(reader->window + WINDOW_SIZE - fresh, reader->lent + reader->lent_size - fresh, fresh);
	reader->lent_from += reader->lent_size;
	reader->lent_size = 0;
}

/* Copies bytes of the tar, if they are still at hand. */
static bool recall(const struct tar_reader *reader, uint64_t start, size_t size, uint8_t *bytes)
{
	if (start + WINDOW_SIZE < reader->lent_from || start + size > reader->lent_from + reader->lent_size)
		return false;

	size_t older = start < reader->lent_from ? (size_t)least(reader->lent_from - start, size) : 0;

	if (older > 0)
		memcpy(bytes, reader->window + WINDOW_SIZE - (reader->lent_from - start), older);
	if (older < size)
		memcpy(bytes + older, reader->lent + (start + older - reader->lent_from), size - older);
	return true;
}

static bool borrow(struct tar_reader *reader, const void **data, size_t *size)
{
	remember_lent(reader);
	if (!reader->source(reader->context, data, size, &reader->source_error))
		return false;
	reader->lent = *data;
	reader->lent_size = *size;

	uint8_t start[WINDOW_SIZE];
	size_t start_size = (size_t)least(reader->lent_from + *size, WINDOW_SIZE);

	if (reader->lent_from >= WINDOW_SIZE || !recall(reader, 0, start_size, start))
		return true;
	return check_raw_start(start, start_size, &reader->source_error);
}

static la_ssize_t supply(struct archive *archive, void *context, const void **data)
{
	struct tar_reader *reader = context;
	size_t size = reader->unread.size;

	(void)archive;
	*data = reader->unread.data;
	reader->unread.size = 0;
	if (reader->source && !reader->source_failed)
		reader->source_failed = !borrow(reader, data, &size);
	return reader->source_failed ? -1 : (la_ssize_t)size;
}

static bool explain(const struct tar_reader *reader, struct error *error)
{
	const char *cause = archive_error_string(reader->archive);

	if (reader->source_failed) {
		*error = reader->source_error;
		return false;
	}
	if (archive_errno(reader->archive) == ENOMEM)
		return fail_memory(error);
	return fail_damaged(error, "its tar cannot be read (%s)", cause ? cause : "malformed header");
}

static struct tar_reader *open_reader(tar_source *source, void *context, struct buffer unread,
				      struct error *error)
{
	struct tar_reader *reader = memory_new(1, sizeof(*reader));

	if (!(reader->archive = archive_read_new()) ||
	    archive_read_support_format_tar(reader->archive) != ARCHIVE_OK) {
		(void)fail_memory(error);
	} else {
		reader->source = source;
		reader->context = context;
		reader->unread = unread;
		if (archive_read_open(reader->archive, reader, NULL, supply, NULL) == ARCHIVE_OK ||
		    explain(reader, error))
			return reader;
	}
	tar_reader_free(reader);
	return NULL;
}

struct tar_reader *tar_reader_new(tar_source *source, void *context, struct error *error)
{
	return open_reader(source, context, (struct buffer){ 0 }, error);
}

struct tar_reader *tar_reader_of(const struct buffer *tar, struct error *error)
{
	return open_reader(NULL, NULL, *tar, error);
}

void tar_reader_free(struct tar_reader *reader)
{
	if (reader)
		archive_read_free(reader->archive);
	free(reader);
}

static bool tidy(const char *raw, char name[NAME_LIMIT + 1], struct error *error)
{
	size_t size = 0;

	if (!raw || raw[0] == '\0')
		return fail_damaged(error, "an entry has no name");
	if (raw[0] == '/')
		return fail_damaged(error, "it holds the absolute name '%s'", raw);
	for (const char *start = raw; *start != '\0';) {
		const char *end = strchrnul(start, '/');
		size_t length = (size_t)(end - start);

		if (length == 2 && start[0] == '.' && start[1] == '.')
			return fail_damaged(error, "it holds the name '%s', which climbs out with '..'", raw);
		if (length > NAME_COMPONENT_LIMIT || size + length > NAME_LIMIT)
			return fail_damaged(error,
					    "the name '%.300s' passes the limit of %d bytes, or %d a part",
					    raw, NAME_LIMIT, NAME_COMPONENT_LIMIT);
		if (length > 1 || (length == 1 && start[0] != '.')) {
			memcpy(name + size, start, length);
			size += length;
			name[size++] = '/';
		}
		start = *end != '\0' ? end + 1 : end;
	}
	if (size == 0)
		memcpy(name, ".", 2);
	else
		name[size - 1] = '\0';
	return true;
}

static bool classify(struct tar_reader *reader, struct archive_entry *header, struct entry *entry,
		     struct error *error)
{
	if (archive_entry_hardlink(header)) {
		entry->kind = ENTRY_HARDLINK;
		entry->link = reader->link;
		return tidy(archive_entry_hardlink(header), reader->link, error);
	}
	switch (archive_entry_filetype(header)) {
	case AE_IFREG:
		entry->kind = ENTRY_FILE;
		entry->size = (uint64_t)archive_entry_size(header);
		return entry->size <= INT64_MAX ||
		       fail_damaged(error, "'%s' has a negative size", entry->name);
	case AE_IFDIR:
		entry->kind = ENTRY_DIRECTORY;
		return true;
	case AE_IFLNK:
		entry->kind = ENTRY_SYMLINK;
		entry->link = archive_entry_symlink(header);
		return (entry->link && entry->link[0] != '\0' && strlen(entry->link) <= NAME_LIMIT) ||
		       fail_damaged(error, "the symlink '%s' is empty, or passes the limit of %d bytes",
				    entry->name, NAME_LIMIT);
	default:
		entry->kind = ENTRY_SPECIAL;
		return true;
	}
}

/* libarchive 3.7.5 to 3.8.0 warn of a time before 1970 without a word, and lose it. */
static bool is_library_fault(struct archive *archive, int status)
{
	return status == ARCHIVE_WARN && !archive_error_string(archive) &&
	       archive_version_number() >= 3007005 && archive_version_number() <= 3008000;
}

/*
 * libarchive also merely warns when it gives up on a pax header, which may have held the entry's real
 * name.
 */
static bool is_about_character_sets(struct archive *archive)
{
	const char *text = archive_error_string(archive);

	return text && (strstr(text, "convert") || strstr(text, "translate"));
}

static bool check_dialect(const struct tar_reader *reader, struct error *error)
{
	uint8_t block[TAR_BLOCK];

	if (!reader->source || !recall(reader, tar_reader_position(reader) - TAR_BLOCK, TAR_BLOCK, block))
		return true;
	return check_raw_header(block, reader->name, error);
}

bool tar_reader_next(struct tar_reader *reader, struct entry *entry, struct error *error)
{
	struct archive_entry *header;
	int status = archive_read_next_header(reader->archive, &header);

	*entry = (struct entry){ 0 };
	if (status == ARCHIVE_EOF && !reader->source_failed)
		return true;
	if (is_library_fault(reader->archive, status))
		return fail(error, ERROR_FAILED,
			    "%s cannot read the time of '%s', perhaps one before 1970 (upgrade libarchive)",
			    archive_version_string(),
			    archive_entry_pathname(header) ? archive_entry_pathname(header) : "an entry");
	if (status != ARCHIVE_OK && !(status == ARCHIVE_WARN && is_about_character_sets(reader->archive)))
		return explain(reader, error);
	entry->name = reader->name;
	entry->mode = archive_entry_perm(header) & 0777;
	entry->owner =
		(struct owner){ (uint32_t)archive_entry_uid(header), (uint32_t)archive_entry_gid(header) };
	entry->mtime.tv_sec = archive_entry_mtime(header);
	entry->mtime.tv_nsec = archive_entry_mtime_nsec(header);
	if (!tidy(archive_entry_pathname(header), reader->name, error) || !check_dialect(reader, error) ||
	    !classify(reader, header, entry, error))
		return false;
	return entry->kind == ENTRY_DIRECTORY || strcmp(entry->name, ".") != 0 ||
	       fail_damaged(error, "its entry '.' is not a directory");
}

bool tar_reader_data(struct tar_reader *reader, const void **data, struct extent *extent, struct error *error)
{
	la_int64_t offset = 0;
	size_t size = 0;
	int status;

	do
		status = archive_read_data_block(reader->archive, data, &size, &offset);
	while (status == ARCHIVE_OK && size == 0);
	*extent = (struct extent){ .offset = (uint64_t)offset, .size = status == ARCHIVE_OK ? size : 0 };
	return status == ARCHIVE_OK || status == ARCHIVE_EOF || explain(reader, error);
}

bool tar_reader_skip(struct tar_reader *reader, struct error *error)
{
	return archive_read_data_skip(reader->archive) == ARCHIVE_OK || explain(reader, error);
}

uint64_t tar_reader_position(const struct tar_reader *reader)
{
	return (uint64_t)archive_filter_bytes(reader->archive, 0);
}

bool tar_reader_saw_end_marker(const struct tar_reader *reader)
{
	return tar_reader_position(reader) > (uint64_t)archive_read_header_position(reader->archive);
}
