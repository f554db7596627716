/* The filter between plain ranges and an age file, on objects in memory. */
#include "store/transfer/encryption.h"

#include <string.h>

#include "cachepipe/base/number.h"
#include "unit.h"

#define CHUNK AGE_CHUNK_SIZE
#define LARGEST (40 * CHUNK)
#define MOST_RANGES 6

static struct age_identity identity;
static const struct age_identities identities = { &identity, 1 };
static struct cancel cancel;
static struct ledger ledger;
static struct error error;
static uint8_t plain[LARGEST], got[MOST_RANGES * LARGEST];
static unsigned seed = 1;

static size_t below(size_t bound)
{
	return (size_t)rand_r(&seed) % bound;
}

/* Half of these lie within a byte of a chunk's boundary. */
static size_t offset_up_to(size_t size)
{
	size_t offset = below(size + 1);

	return below(2) ? offset : least(most(offset / CHUNK * CHUNK + below(3), 1) - 1, size);
}

static void set_up(void)
{
	cancel_init(&cancel, NULL);
	ledger_start(&ledger);
	ck_assert(age_identity_generate(&identity, &error));
	for (size_t i = 0; i < LARGEST; i++)
		plain[i] = (uint8_t)below(256);
}

static bool append(void *buffer, const void *data, size_t size, struct error *unused)
{
	(void)unused;
	return buffer_append(buffer, data, size);
}

/* Writes the first `size` plain bytes, in steps of random sizes. */
static struct buffer encrypt_start(size_t size)
{
	struct store_budget budget = { .memory = 64 * MIB, .workers = 4 };
	struct encryptor *encryptor = encryptor_open(&identity, NULL, &budget, &cancel, &error);
	struct buffer file = { 0 };
	const struct stream_out out = { append, &file };

	ck_assert_ptr_nonnull(encryptor);
	for (size_t done = 0, step; done < size; done += step) {
		step = offset_up_to(size - done);
		ck_assert(encryptor_write(encryptor, plain + done, step, out, &ledger, &error));
	}
	ck_assert(encryptor_finish(encryptor, out, &ledger, &error));
	encryptor_close(encryptor);
	ck_assert_uint_eq(file.size, encryption_stored_size(size));
	ck_assert_uint_eq(encryption_plain_size(file.size), size);
	return file;
}

/* The stored ranges that a decryptor asks for, one after another. */
struct stream {
	struct buffer bytes;
	size_t position;
};

static bool read_stream(void *context, void *data, size_t size, size_t *count, struct error *unused)
{
	struct stream *stream = context;

	(void)unused;
	*count = least(size, stream->bytes.size - stream->position);
	memcpy(data, stream->bytes.data + stream->position, *count);
	stream->position += *count;
	return true;
}

/* Decrypts into `got`, in steps of random sizes. Returns the number of bytes, or SIZE_MAX on failure. */
static size_t decrypt(const struct decryption *decryption, const struct buffer *files,
		      const struct prefetch_range *ranges, size_t count)
{
	struct store_budget budget = { .memory = (below(2) ? 64 : 2) * MIB, .workers = 4 };
	struct decryptor *decryptor = decryptor_open(decryption, ranges, count, &budget, &cancel, &error);
	struct stream stream = { 0 };
	size_t total = 0, step = 0, size = 0;
	bool ok = true;

	ck_assert(decryptor && buffer_append(&stream.bytes, "", 0));

	const struct prefetch_range *stored = decryptor_stored_ranges(decryptor, &count);

	for (size_t i = 0; i < count; i++) {
		const struct buffer *file = &files[stored[i].object];
		size_t end = least(stored[i].end, file->size);

		if (stored[i].start < end)
			ck_assert(buffer_append(&stream.bytes, file->data + stored[i].start,
						end - stored[i].start));
	}
	for (; ok && size == step; total += size) {
		step = 1 + offset_up_to(below(2) ? LARGEST : CHUNK);
		ok = decryptor_read(decryptor, (struct stream_in){ read_stream, &stream }, got + total, step,
				    &size, &ledger, &error);
	}
	if (ok)
		ck_assert_uint_eq(stream.position, stream.bytes.size);
	decryptor_close(decryptor);
	buffer_free(&stream.bytes);
	return ok ? total : SIZE_MAX;
}

START_TEST(any_ranges_of_several_objects_decrypt_to_their_bytes)
{
	const size_t sizes[] = { LARGEST, 3 * CHUNK + 1, CHUNK - 1 };
	struct buffer files[COUNT_OF(sizes)];

	set_up();
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		files[i] = encrypt_start(sizes[i]);
	for (int round = 0; round < 200; round++) {
		struct encrypted_object objects[COUNT_OF(sizes)];
		struct prefetch_range ranges[MOST_RANGES];
		size_t count = 1 + below(MOST_RANGES), total = 0;

		for (size_t i = 0; i < COUNT_OF(sizes); i++)
			objects[i] = (struct encrypted_object){ .stored_size = files[i].size };
		for (size_t i = 0; i < count; i++) {
			size_t object = below(COUNT_OF(sizes)), start = offset_up_to(sizes[object] - 1);

			ranges[i] = (struct prefetch_range){ object, start,
							     most(offset_up_to(sizes[object]), start + 1) };
		}

		size_t size = decrypt(&(struct decryption){ &identities, objects, COUNT_OF(sizes), NULL },
				      files, ranges, count);

		ck_assert_msg(size != SIZE_MAX, "%s", error.message);
		for (size_t i = 0; i < count; total += ranges[i].end - ranges[i].start, i++)
			ck_assert(memcmp(got + total, plain + ranges[i].start,
					 ranges[i].end - ranges[i].start) == 0);
		ck_assert_uint_eq(size, total);
	}
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		buffer_free(&files[i]);
}

/* Reads a file from its start to its end, as a download does. Returns the number of bytes, or SIZE_MAX. */
static size_t decrypt_whole(const struct buffer *file, bool knows_size)
{
	static struct plain_chunk first;
	const struct buffer head = { file->data, least(file->size, ENCRYPTION_HEAD_SIZE), 0 };
	struct encrypted_object object = { .stored_size = knows_size ? file->size : STORE_UNSIZED };
	const struct prefetch_range all = { .end = encryption_plain_size(object.stored_size) };

	if (!encryption_open_head(&identities, &head, &object, &first, &error))
		return SIZE_MAX;
	return decrypt(&(struct decryption){ &identities, &object, 1, NULL }, file, &all, all.end > 0);
}

START_TEST(stream_of_unknown_size_ends_with_its_last_chunk)
{
	const size_t sizes[] = { 0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, 33 * CHUNK, LARGEST - 1 };

	set_up();
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct buffer file = encrypt_start(sizes[i]);

		ck_assert_uint_eq(decrypt_whole(&file, false), sizes[i]);
		ck_assert(memcmp(got, plain, sizes[i]) == 0);
		buffer_free(&file);
	}
}

static void expect_refusal(const struct buffer *file)
{
	ck_assert_uint_eq(decrypt_whole(file, true), SIZE_MAX);
	ck_assert_uint_eq(decrypt_whole(file, false), SIZE_MAX);
	ck_assert(error.kind == ERROR_CORRUPT || error.kind == ERROR_UNUSABLE);
}

START_TEST(no_bit_of_the_header_can_be_flipped)
{
	set_up();

	struct buffer file = encrypt_start(1);

	for (size_t bit = 0; bit < file.size * 8; bit++) {
		file.data[bit / 8] ^= 1 << bit % 8;
		ck_assert_uint_eq(decrypt_whole(&file, true), SIZE_MAX);
		file.data[bit / 8] ^= 1 << bit % 8;
	}
	ck_assert_uint_eq(decrypt_whole(&file, true), 1);
	buffer_free(&file);
}

START_TEST(file_that_is_cut_or_lengthened_near_any_boundary_is_refused)
{
	set_up();
	for (size_t size = 3 * CHUNK - 1; size <= 3 * CHUNK + 1; size++) {
		struct buffer file = encrypt_start(size);
		size_t whole = file.size;

		ck_assert(buffer_append(&file, plain, CHUNK));
		for (size_t chunks = 0; chunks <= 3; chunks++) {
			for (size_t shift = 0; shift <= 2 * AGE_TAG_SIZE + 2; shift++) {
				file.size = AGE_USUAL_HEADER_SIZE + chunks * AGE_SEALED_CHUNK_SIZE -
					    AGE_TAG_SIZE + shift;
				if (file.size != whole)
					expect_refusal(&file);
			}
		}
		buffer_free(&file);
	}
}

START_TEST(two_files_never_share_a_key)
{
	set_up();

	struct buffer one = encrypt_start(2 * CHUNK), other = encrypt_start(2 * CHUNK);
	size_t second = AGE_USUAL_HEADER_SIZE + AGE_SEALED_CHUNK_SIZE;

	memcpy(one.data + second, other.data + second, AGE_SEALED_CHUNK_SIZE);
	expect_refusal(&one);
	buffer_free(&one);
	buffer_free(&other);
}

UNIT_MAIN("encryption", any_ranges_of_several_objects_decrypt_to_their_bytes,
	  stream_of_unknown_size_ends_with_its_last_chunk, no_bit_of_the_header_can_be_flipped,
	  file_that_is_cut_or_lengthened_near_any_boundary_is_refused, two_files_never_share_a_key)
