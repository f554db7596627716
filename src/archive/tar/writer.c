/*
 * The headers that tar_plain.c does not make. libarchive wants a file's data to pass through it, while we
 * read files straight into the frame. So the header that it writes is kept, and it is then fed zeros, whose
 * echo is dropped.
 */
#include "cachepipe/archive/tar/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "archive/tar/plain.h"
#include "cachepipe/base/name.h"

#define USTAR_NAME_SIZE 100

struct tar_writer {
	struct archive *archive;
	struct archive_entry *entry;
	struct buffer *out; /* NULL while output is dropped. */
	bool out_of_memory;
};

static la_ssize_t collect(struct archive *archive, void *context, const void *data, size_t size)
{
	struct tar_writer *writer = context;

	(void)archive;
	if (writer->out && !buffer_append(writer->out, data, size))
		writer->out_of_memory = true;
	return (la_ssize_t)size;
}

struct tar_writer *tar_writer_new(struct error *error)
{
	struct tar_writer *writer = memory_new(1, sizeof(*writer));

	/* Only full pax always keeps nanoseconds. */
	if ((writer->archive = archive_write_new()) &&
	    (writer->entry = archive_entry_new2(writer->archive)) &&
	    archive_write_set_format_pax(writer->archive) == ARCHIVE_OK &&
	    archive_write_set_bytes_per_block(writer->archive, 0) == ARCHIVE_OK &&
	    archive_write_open(writer->archive, writer, NULL, collect, NULL) == ARCHIVE_OK)
		return writer;
	tar_writer_free(writer);
	(void)fail_memory(error);
	return NULL;
}

void tar_writer_free(struct tar_writer *writer)
{
	if (!writer)
		return;
	archive_entry_free(writer->entry);
	archive_write_free(writer->archive);
	free(writer);
}

static void describe(struct archive_entry *header, const struct entry *entry, const struct extents *map)
{
	archive_entry_clear(header);
	archive_entry_copy_pathname(header, entry->name);
	archive_entry_set_perm(header, entry->mode);
	archive_entry_set_uid(header, entry->owner.user);
	archive_entry_set_gid(header, entry->owner.group);
	archive_entry_set_mtime(header, entry->mtime.tv_sec, entry->mtime.tv_nsec);
	archive_entry_set_size(header, entry->kind == ENTRY_FILE ? (la_int64_t)entry->size : 0);
	archive_entry_set_filetype(header, entry->kind == ENTRY_DIRECTORY ? AE_IFDIR
					   : entry->kind == ENTRY_SYMLINK ? AE_IFLNK
									  : AE_IFREG);
	if (entry->kind == ENTRY_SYMLINK)
		archive_entry_copy_symlink(header, entry->link);
	if (entry->kind == ENTRY_HARDLINK)
		archive_entry_copy_hardlink(header, entry->link);
	if (map && map->count == 0)
		archive_entry_sparse_add_entry(header, 0, 0);
	for (size_t i = 0; map && i < map->count; i++)
		archive_entry_sparse_add_entry(header, (la_int64_t)map->items[i].offset,
					       (la_int64_t)map->items[i].size);
}

static bool pass_over_data(struct archive *archive, uint64_t size)
{
	static char zeros[4 * MIB]; /* Never touched, so it takes no memory. */

	while (size > 0) {
		la_ssize_t count =
			archive_write_data(archive, zeros, size < sizeof(zeros) ? size : sizeof(zeros));

		if (count <= 0)
			return false;
		size -= (uint64_t)count;
	}
	return archive_write_finish_entry(archive) == ARCHIVE_OK;
}

/*
 * libarchive 3.6 gives a sparse file its shortened ustar name if the whole one is not ASCII. So it is
 * shown an ASCII name of the same length, and the real one is put into its records afterwards.
 */
static const char *disguise(const char *name, char ascii[NAME_LIMIT + 1])
{
	size_t length = strlen(name);

	for (size_t i = 0; i <= length; i++)
		ascii[i] = (char)((unsigned char)name[i] < 0x80 ? name[i] : '_');
	return ascii;
}

static void unmask(struct buffer *out, size_t start, const char *name, const char *ascii)
{
	size_t length = strlen(name);
	uint8_t *end = out->data + out->size;

	for (uint8_t *at = out->data + start + TAR_BLOCK;
	     at < end && (at = memmem(at, (size_t)(end - at), ascii, length)); at++)
		if (at[-1] == '=' && at + length < end && at[length] == '\n')
			at = mempcpy(at, name, length);
}

static bool write_header(struct tar_writer *writer, const struct entry *entry, const struct extents *map,
			 struct buffer *out, struct error *error)
{
	struct archive *archive = writer->archive;
	struct entry shown = *entry;
	char ascii[NAME_LIMIT + 1];
	size_t start = out->size;

	if (map && strlen(entry->name) >= USTAR_NAME_SIZE)
		shown.name = disguise(entry->name, ascii);

	/* libarchive passes over some failed allocations, and writes a wrong header. */
	errno = 0;
	describe(writer->entry, &shown, map);
	writer->out = out;

	/* A sparse file's map comes out with the first data, of which none will do. */
	bool ok = archive_write_header(archive, writer->entry) >= ARCHIVE_WARN &&
		  (!map || archive_write_data(archive, "", 0) == 0);

	writer->out = NULL;
	if (writer->out_of_memory || errno == ENOMEM)
		return fail_memory(error);
	if (ok && shown.name == ascii)
		unmask(out, start, entry->name, ascii);
	if (ok && pass_over_data(archive, entry->kind == ENTRY_FILE ? entry->size : 0))
		return true;

	const char *cause = archive_error_string(archive);

	return fail(error, ERROR_FAILED, "cannot make a tar header for '%s': %s", entry->name,
		    cause ? cause : "out of memory");
}

bool tar_writer_header(struct tar_writer *writer, const struct entry *entry, const struct extents *map,
		       struct buffer *out, struct error *error)
{
	if (!map && tar_plain_fits(entry))
		return tar_plain_header(entry, out) || fail_memory(error);
	return write_header(writer, entry, map, out, error);
}
