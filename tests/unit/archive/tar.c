#include <string.h>

#include "archive/tar/plain.h"
#include "cachepipe/archive/tar/scan.h"
#include "cachepipe/base/name.h"

#include "unit.h"

static void assert_same(const struct entry *a, const struct entry *b)
{
	ck_assert(strcmp(a->name, b->name) == 0 && a->kind == b->kind && a->mode == b->mode &&
		  a->size == b->size);
	ck_assert(a->mtime.tv_sec == b->mtime.tv_sec && a->mtime.tv_nsec == b->mtime.tv_nsec);
	ck_assert(a->owner.user == b->owner.user && a->owner.group == b->owner.group);
}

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
	assert_same(&read, entry);
	ck_assert_uint_eq(tar_reader_position(reader), tar.size);
	tar_reader_free(reader);

	char name[NAME_LIMIT + 2];

	ck_assert_uint_eq(tar_plain_recognize(tar.data, tar.size, &read, name),
			  tar_plain_fits(entry) ? tar.size : 0);
	if (tar_plain_fits(entry))
		assert_same(&read, entry);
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

START_TEST(owners_are_exact_on_both_sides_of_what_is_plain)
{
	const uint32_t ids[] = { 1, 65534, (1U << 21) - 1, 1U << 21, UINT32_MAX - 1 };

	for (size_t i = 0; i < COUNT_OF(ids); i++) {
		assert_read_back(&(struct entry){ .name = "file", .owner = { ids[i], 7 } });
		assert_read_back(&(struct entry){ .name = "file", .owner = { 7, ids[i] } });
	}
}

START_TEST(no_header_with_a_changed_bit_is_taken_for_one_that_libarchive_reads_otherwise)
{
	char long_name[150] = "", name[NAME_LIMIT + 2];
	const struct entry entry = { .name = memset(long_name, 'n', 149),
				     .mode = 0644,
				     .mtime = { 1700000000, 12345 } };
	struct buffer tar = { 0 };
	struct error error;
	size_t recognized = 0;

	ck_assert(tar_plain_header(&entry, &tar));
	for (size_t bit = 0; bit < tar.size * 8; bit++) {
		struct entry ours, theirs;

		tar.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
		if (tar_plain_recognize(tar.data, tar.size, &ours, name) > 0) {
			struct tar_reader *reader = tar_reader_of(&tar, &error);

			ck_assert(reader && tar_reader_next(reader, &theirs, &error));
			assert_same(&ours, &theirs);
			tar_reader_free(reader);
			recognized++;
		}
		tar.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
	}

	/* The records have no checksum, so a change to the name is just another name. */
	ck_assert_uint_gt(recognized, 149);
	buffer_free(&tar);
}

START_TEST(a_scan_goes_from_plain_entries_to_others_and_back)
{
	const struct entry entries[] = {
		{ .name = "a", .size = 3 },
		{ .name = "b\xff", .size = 3 },
		{ .name = "c", .kind = ENTRY_SYMLINK, .link = "a" },
		{ .name = "d", .size = 3 },
		{ .name = "e\xff", .size = 3 },
	};
	struct error error;
	struct buffer tar = { 0 };
	struct tar_writer *writer = tar_writer_new(&error);
	struct tar_scan scan = { .tar = &tar };
	struct entry read;
	const uint8_t *data;

	for (size_t i = 0; i < COUNT_OF(entries); i++) {
		const char block[TAR_BLOCK] = { entries[i].name[0], '!', '!' };

		ck_assert(tar_writer_header(writer, &entries[i], NULL, &tar, &error));
		ck_assert(buffer_append(&tar, block, entries[i].size > 0 ? TAR_BLOCK : 0));
	}
	for (size_t i = 0; i < COUNT_OF(entries); i++) {
		ck_assert(tar_scan_next(&scan, &read, &data, &error));
		assert_same(&read, &entries[i]);
		ck_assert(entries[i].size > 0 ? data[0] == (uint8_t)entries[i].name[0] : !data);
	}
	ck_assert(tar_scan_next(&scan, &read, &data, &error) && !read.name &&
		  !tar_scan_saw_end_marker(&scan));
	tar_scan_close(&scan);
	tar_writer_free(writer);
	buffer_free(&tar);
}

UNIT_MAIN("tar", libarchive_reads_a_plain_header_with_a_name_of_any_length,
	  sizes_and_times_are_exact_on_both_sides_of_what_is_plain,
	  owners_are_exact_on_both_sides_of_what_is_plain,
	  no_header_with_a_changed_bit_is_taken_for_one_that_libarchive_reads_otherwise,
	  a_scan_goes_from_plain_entries_to_others_and_back)
