#include <string.h>

#include "archive/tar/plain.h"
#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/base/name.h"

#include "unit.h"

static void assert_read_back(const struct entry *entry)
{
	struct error error;
	struct buffer tar = { 0 };
	struct entry read;
	struct tar_writer *writer = tar_writer_new(&error);

	ck_assert(tar_writer_header(writer, entry, NULL, &tar, &error));
	ck_assert_uint_eq(tar.size % TAR_BLOCK, 0);

	struct tar_reader *reader = tar_reader_of(&tar, &error);

	ck_assert_msg(reader && tar_reader_next(reader, &read, &error), "%s", error.message);
	ck_assert_str_eq(read.name, entry->name);
	ck_assert(read.kind == entry->kind && read.mode == entry->mode && read.size == entry->size);
	ck_assert_int_eq(read.mtime.tv_sec, entry->mtime.tv_sec);
	ck_assert_int_eq(read.mtime.tv_nsec, entry->mtime.tv_nsec);
	ck_assert_uint_eq(tar_reader_position(reader), tar.size);
	tar_reader_free(reader);
	tar_writer_free(writer);
	buffer_free(&tar);
}

START_TEST(libarchive_reads_a_plain_header_with_a_name_of_any_length)
{
	char name[NAME_LIMIT + 1] = "";

	for (size_t length = 1; length <= NAME_LIMIT; length++) {
		struct entry entry = { .name = name,
				       .mode = 0751,
				       .mtime = { 1700000000, (long)(length % 3) } };

		name[length - 1] = 'n';
		if (length % 200 == 0)
			name[length - 2] = '/';
		ck_assert(tar_plain_fits(&entry));
		assert_read_back(&entry);
		entry.kind = ENTRY_DIRECTORY;
		assert_read_back(&entry);
	}
}

START_TEST(sizes_and_times_are_exact_on_both_sides_of_what_is_plain)
{
	const int64_t edge = INT64_C(1) << 33, values[] = { -edge, -1, 0, 1, 9, 10, edge - 1, edge };

	for (size_t i = 0; i < COUNT_OF(values); i++) {
		assert_read_back(&(struct entry){ .name = "file", .mtime = { values[i], 999999999 } });
		assert_read_back(&(struct entry){ .name = "file", .mtime = { values[i], 0 } });
		if (values[i] >= 0)
			assert_read_back(&(struct entry){ .name = "file", .size = (uint64_t)values[i] });
	}
}

UNIT_MAIN("tar", libarchive_reads_a_plain_header_with_a_name_of_any_length,
	  sizes_and_times_are_exact_on_both_sides_of_what_is_plain)
