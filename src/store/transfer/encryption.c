/*
 * Both directions work on a *batch* of sealed chunks at a time, straight from or into the caller's memory.
 * Only a chunk that the caller's bytes end in is copied.
 */
#include "store/transfer/encryption.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/wire.h"
#include "cachepipe/base/number.h"
#include "cachepipe/base/thread.h"

/* So many chunks are worth starting a thread for, and still fit in its core's cache. */
#define CHUNKS_A_THREAD 16

/* A batch takes at most this part of a transfer's memory. */
#define MEMORY_DIVISOR 8

uint64_t encryption_stored_size(uint64_t plain_size)
{
	return plain_size > INT64_MAX ? STORE_UNSIZED : AGE_USUAL_HEADER_SIZE + age_sealed_size(plain_size);
}

uint64_t encryption_plain_size(uint64_t stored_size)
{
	if (stored_size == STORE_UNSIZED)
		return STORE_UNSIZED;
	return age_plain_size(stored_size - least(stored_size, AGE_USUAL_HEADER_SIZE));
}

/* Batches */

struct batch {
	uint8_t *sealed;
	size_t capacity; /* In chunks. */
	unsigned threads;
	struct cancel *cancel;
};

static bool batch_open(struct batch *batch, struct store_budget *budget, struct cancel *cancel)
{
	size_t affordable = budget->memory / MEMORY_DIVISOR / AGE_SEALED_CHUNK_SIZE;

	/* The cipher is at most a third of a job's work, so half as many threads keep up with the workers. */
	batch->threads = (unsigned)most((budget->workers + 1) / 2, 1);
	batch->capacity = most(1, least((size_t)batch->threads * CHUNKS_A_THREAD, affordable));
	batch->cancel = cancel;
	batch->sealed = malloc(batch->capacity * AGE_SEALED_CHUNK_SIZE);
	budget->memory -= least(budget->memory / MEMORY_DIVISOR, batch->capacity * AGE_SEALED_CHUNK_SIZE);
	return batch->sealed != NULL;
}

/* Full chunks, none of which ends its file, on their way into or out of a batch. */
struct batch_work {
	const struct age_payload *payload;
	uint64_t first_number;
	const uint8_t *from;
	uint8_t *to;
};

static bool seal_some(void *context, size_t first, size_t end, struct error *error)
{
	const struct batch_work *work = context;
	const struct age_chunks plain = { .first = work->first_number + first,
					  .bytes = work->from + first * AGE_CHUNK_SIZE,
					  .size = (end - first) * AGE_CHUNK_SIZE };

	return age_seal(work->payload, plain, work->to + first * AGE_SEALED_CHUNK_SIZE, error);
}

static bool open_some(void *context, size_t first, size_t end, struct error *error)
{
	const struct batch_work *work = context;
	const struct age_chunks sealed = { .first = work->first_number + first,
					   .bytes = work->from + first * AGE_SEALED_CHUNK_SIZE,
					   .size = (end - first) * AGE_SEALED_CHUNK_SIZE };

	return age_open(work->payload, sealed, work->to + first * AGE_CHUNK_SIZE, error);
}

static bool batch_run(const struct batch *batch, size_t count, thread_loop_body *body, struct batch_work work,
		      struct error *error)
{
	return thread_loop(count, CHUNKS_A_THREAD, batch->threads, batch->cancel, body, &work, error);
}

/* Encrypting */

struct encryptor {
	struct age_payload payload;
	uint8_t header[AGE_NAMED_HEADER_SIZE];
	struct batch batch;
	uint64_t sealed_count; /* The chunks that have been sealed and passed on. */
	size_t held_size;
	uint8_t held[AGE_CHUNK_SIZE];
};

struct encryptor *encryptor_open(const struct age_identity *identity, const char *name,
				 struct store_budget *budget, struct cancel *cancel, struct error *error)
{
	struct encryptor *encryptor = memory_new(1, sizeof(*encryptor));

	if (!batch_open(&encryptor->batch, budget, cancel))
		(void)fail_memory(error);
	else if (age_write_header(identity, name, encryptor->header, &encryptor->payload, error))
		return encryptor;
	encryptor_close(encryptor);
	return NULL;
}

/* Passes on the batch, in which `plain_size` bytes have just been sealed. */
static bool pass_on(struct encryptor *encryptor, size_t plain_size, struct stream_out stored,
		    struct ledger *ledger, struct error *error)
{
	bool is_first = encryptor->sealed_count == 0;

	ledger_tap(ledger, STAGE_CODEC);
	encryptor->sealed_count += plain_size / AGE_CHUNK_SIZE;
	if (is_first && !stored.write(stored.context, encryptor->header, encryptor->payload.offset, error))
		return false;
	return stored.write(stored.context, encryptor->batch.sealed, age_sealed_size(plain_size), error);
}

static bool seal_held(struct encryptor *encryptor, bool is_last, struct stream_out stored,
		      struct ledger *ledger, struct error *error)
{
	const struct age_chunks held = { encryptor->sealed_count, encryptor->held, encryptor->held_size,
					 is_last };

	encryptor->held_size = 0;
	return age_seal(&encryptor->payload, held, encryptor->batch.sealed, error) &&
	       pass_on(encryptor, held.size, stored, ledger, error);
}

bool encryptor_write(struct encryptor *encryptor, const void *data, size_t size, struct stream_out stored,
		     struct ledger *ledger, struct error *error)
{
	const struct batch *batch = &encryptor->batch;
	const uint8_t *next = data;

	for (size_t step; size > 0; next += step, size -= step) {
		if (encryptor->held_size == AGE_CHUNK_SIZE &&
		    !seal_held(encryptor, false, stored, ledger, error))
			return false;
		if (encryptor->held_size > 0 || size <= AGE_CHUNK_SIZE) {
			step = least(size, AGE_CHUNK_SIZE - encryptor->held_size);
			memcpy(encryptor->held + encryptor->held_size, next, step);
			encryptor->held_size += step;
			continue;
		}

		size_t count = least((size - 1) / AGE_CHUNK_SIZE, batch->capacity);
		const struct batch_work work = { &encryptor->payload, encryptor->sealed_count, next,
						 batch->sealed };

		step = count * AGE_CHUNK_SIZE;
		if (!batch_run(batch, count, seal_some, work, error) ||
		    !pass_on(encryptor, step, stored, ledger, error))
			return false;
	}
	ledger_tap(ledger, STAGE_CODEC);
	return true;
}

bool encryptor_finish(struct encryptor *encryptor, struct stream_out stored, struct ledger *ledger,
		      struct error *error)
{
	return seal_held(encryptor, true, stored, ledger, error);
}

void encryptor_close(struct encryptor *encryptor)
{
	if (!encryptor)
		return;
	free(encryptor->batch.sealed);
	free(encryptor);
}

/* Decrypting */

struct decryptor {
	struct decryption decryption;
	struct batch batch;
	bool met_damage;

	/* The chunk that was read from the stored stream last. It is `own_chunk`, unless one is carried. */
	struct plain_chunk *latest;
	struct plain_chunk own_chunk;

	struct prefetch_range *stored_ranges;
	size_t stored_count;
	struct prefetch_range *range, *ranges_end; /* The plain bytes that are left to read. */
	struct prefetch_range ranges[];
};

/* Where a chunk starts in its object, or where the object ends if that is earlier. */
static uint64_t offset_of_chunk(const struct encrypted_object *object, uint64_t number)
{
	uint64_t first = object->is_header_read ? object->payload.offset : AGE_USUAL_HEADER_SIZE;

	if (number > INT64_MAX / AGE_SEALED_CHUNK_SIZE)
		return object->stored_size;
	return least(first + number * AGE_SEALED_CHUNK_SIZE, object->stored_size);
}

/* Decrypts the chunk that `chunk->number` names, which may be the object's last. */
static bool open_into(const struct encrypted_object *object, const uint8_t *bytes, size_t size,
		      struct plain_chunk *chunk, struct error *error)
{
	bool reaches_end = offset_of_chunk(object, chunk->number + 1) == object->stored_size;
	struct age_chunks sealed = { chunk->number, bytes, size,
				     reaches_end || size < AGE_SEALED_CHUNK_SIZE };

	chunk->is_filled = age_open(&object->payload, sealed, chunk->bytes, error);

	/* In a stream of unknown size, only its seal tells that a full chunk is the last. */
	if (!chunk->is_filled && !sealed.ends_file && object->stored_size == STORE_UNSIZED) {
		sealed.ends_file = true;
		chunk->is_filled = age_open(&object->payload, sealed, chunk->bytes, error);
	}
	chunk->is_last = sealed.ends_file;
	chunk->size = age_plain_size(size);
	return chunk->is_filled;
}

bool encryption_open_head(const struct age_identities *identities, const struct buffer *head,
			  struct encrypted_object *object, struct plain_chunk *first, struct error *error)
{
	if (!age_read_header(identities, head->data, head->size, &object->payload, error))
		return false;
	object->is_header_read = true;

	size_t offset = object->payload.offset;
	uint64_t sealed_size = object->stored_size - offset;

	/* With any other size, the last chunk would hold no plain byte, and so never be checked. */
	if (object->stored_size != STORE_UNSIZED &&
	    age_sealed_size(age_plain_size(sealed_size)) != sealed_size)
		return fail_damaged(error, "its last encrypted chunk is cut short");
	first->object = first->number = 0;
	return open_into(object, head->data + offset, least(head->size - offset, AGE_SEALED_CHUNK_SIZE),
			 first, error);
}

bool encryption_open_start(const struct age_identities *identities, struct buffer *bytes, bool are_all,
			   struct error *error)
{
	struct age_payload payload;
	struct buffer plain = { 0 };

	if (!age_read_header(identities, bytes->data, bytes->size, &payload, error))
		return false;

	struct age_chunks sealed = { 0, bytes->data + payload.offset, bytes->size - payload.offset, are_all };

	if (!are_all)
		sealed.size -= sealed.size % AGE_SEALED_CHUNK_SIZE;
	if (!buffer_reserve(&plain, bytes->size))
		return fail_memory(error);

	bool ok = age_open(&payload, sealed, plain.data, error);

	plain.size = ok ? age_plain_size(sealed.size) : 0;
	buffer_free(bytes);
	*bytes = plain;
	return ok;
}

/*
 * A range needs all the chunks that it touches, but for one that the range before it has ended in. Before an
 * object's first range comes its header, unless that has been read.
 */
static bool plan_stored_ranges(struct decryptor *decryptor)
{
	const struct plain_chunk *carried = decryptor->latest;
	size_t latest_object = carried->is_filled ? carried->object : SIZE_MAX;
	uint64_t latest_number = carried->number;
	bool *is_begun = calloc(decryptor->decryption.object_count + 1, sizeof(*is_begun));
	struct prefetch_range *stored = decryptor->stored_ranges;

	if (!is_begun)
		return false;
	for (const struct prefetch_range *range = decryptor->range; range < decryptor->ranges_end; range++) {
		const struct encrypted_object *object = &decryptor->decryption.objects[range->object];
		uint64_t first = range->start / AGE_CHUNK_SIZE, last = (range->end - 1) / AGE_CHUNK_SIZE;

		if (!object->is_header_read && !is_begun[range->object])
			*stored++ = (struct prefetch_range){ range->object, 0, AGE_USUAL_HEADER_SIZE };
		is_begun[range->object] = true;
		if (range->object == latest_object && first == latest_number)
			first++;
		*stored++ = (struct prefetch_range){ range->object, offset_of_chunk(object, first),
						     offset_of_chunk(object, last + 1) };
		latest_object = range->object;
		latest_number = last;
	}
	decryptor->stored_count = (size_t)(stored - decryptor->stored_ranges);
	free(is_begun);
	return true;
}

struct decryptor *decryptor_open(const struct decryption *decryption, const struct prefetch_range *ranges,
				 size_t count, struct store_budget *budget, struct cancel *cancel,
				 struct error *error)
{
	/* After the plain ranges come the stored ones, of which each plain one needs up to two. */
	struct decryptor *decryptor = memory_new(1, sizeof(*decryptor) + 3 * count * sizeof(*ranges));

	decryptor->decryption = *decryption;
	decryptor->latest = decryption->carried ? decryption->carried : &decryptor->own_chunk;
	decryptor->range = decryptor->ranges;
	decryptor->ranges_end = mempcpy(decryptor->ranges, ranges, count * sizeof(*ranges));
	decryptor->stored_ranges = decryptor->ranges_end;
	if (batch_open(&decryptor->batch, budget, cancel) && plan_stored_ranges(decryptor))
		return decryptor;
	decryptor_close(decryptor);
	(void)fail_memory(error);
	return NULL;
}

const struct prefetch_range *decryptor_stored_ranges(const struct decryptor *decryptor, size_t *count)
{
	*count = decryptor->stored_count;
	return decryptor->stored_ranges;
}

/* Ends a read that has failed on the bytes themselves, rather than on getting them. */
static bool note_damage(struct decryptor *decryptor, struct error *error)
{
	if (error->kind == ERROR_UNUSABLE)
		error->kind = ERROR_CORRUPT;
	decryptor->met_damage = error->kind == ERROR_CORRUPT;
	return false;
}

static bool read_header(struct decryptor *decryptor, struct encrypted_object *object, struct stream_in stored,
			struct error *error)
{
	uint8_t header[AGE_USUAL_HEADER_SIZE];
	size_t got;

	if (!stored.read(stored.context, header, sizeof(header), &got, error))
		return false;
	object->is_header_read =
		age_read_header(decryptor->decryption.identities, header, got, &object->payload, error);
	return object->is_header_read || note_damage(decryptor, error);
}

/*
 * Reads up to `count` chunks, from the one in which the current range now starts. The last of them becomes
 * the latest chunk, and the others go to `data`.
 */
static bool read_chunks(struct decryptor *decryptor, struct stream_in stored, size_t count, uint8_t *data,
			size_t *got, struct error *error)
{
	const struct prefetch_range *range = decryptor->range;
	struct encrypted_object *object = &decryptor->decryption.objects[range->object];
	const struct batch *batch = &decryptor->batch;
	uint64_t first = range->start / AGE_CHUNK_SIZE;
	size_t size;

	if (!object->is_header_read && !read_header(decryptor, object, stored, error))
		return false;
	if (!stored.read(stored.context, batch->sealed,
			 offset_of_chunk(object, first + count) - offset_of_chunk(object, first), &size,
			 error))
		return false;

	size_t direct = size > 0 ? (size - 1) / AGE_SEALED_CHUNK_SIZE : 0;
	size_t direct_size = direct * AGE_SEALED_CHUNK_SIZE;
	const struct batch_work work = { &object->payload, first, batch->sealed, data };

	decryptor->latest->object = range->object;
	decryptor->latest->number = first + direct;
	if (!open_into(object, batch->sealed + direct_size, size - direct_size, decryptor->latest, error) ||
	    !batch_run(batch, direct, open_some, work, error))
		return note_damage(decryptor, error);
	*got = direct * AGE_CHUNK_SIZE;
	return true;
}

/* Only in a stream of unknown size does a range reach past the last chunk. Nothing may follow that. */
static bool end_stream(struct decryptor *decryptor, struct stream_in stored, struct error *error)
{
	uint8_t surplus;
	size_t got;

	if (!stored.read(stored.context, &surplus, 1, &got, error))
		return false;
	decryptor->range->end = decryptor->range->start;
	return got == 0 || fail_damaged(error, "bytes follow its last encrypted chunk");
}

/* Takes one step through the current range, which may give no bytes yet. */
static bool advance(struct decryptor *decryptor, struct stream_in stored, uint8_t *data, size_t size,
		    size_t *got, struct error *error)
{
	const struct prefetch_range *range = decryptor->range;
	const struct plain_chunk *latest = decryptor->latest;
	bool has_this_object = latest->is_filled && latest->object == range->object;
	uint64_t latest_start = latest->number * AGE_CHUNK_SIZE, latest_end = latest_start + latest->size;
	size_t wanted = least(size, range->end - range->start);

	*got = 0;
	if (has_this_object && range->start >= latest_start && range->start < latest_end) {
		*got = least(wanted, latest_end - range->start);
		memcpy(data, latest->bytes + (range->start - latest_start), *got);
		return true;
	}
	if (has_this_object && range->start >= latest_end && latest->is_last)
		return end_stream(decryptor, stored, error);

	size_t count = range->start % AGE_CHUNK_SIZE > 0 ? 1 : (wanted - 1) / AGE_CHUNK_SIZE + 1;

	return read_chunks(decryptor, stored, least(count, decryptor->batch.capacity), data, got, error);
}

bool decryptor_read(struct decryptor *decryptor, struct stream_in stored, void *data, size_t size,
		    size_t *got, struct ledger *ledger, struct error *error)
{
	for (*got = 0; *got < size && decryptor->range < decryptor->ranges_end;) {
		size_t step;

		if (!advance(decryptor, stored, (uint8_t *)data + *got, size - *got, &step, error))
			return false;
		ledger_tap(ledger, STAGE_CODEC);
		*got += step;
		decryptor->range->start += step;
		if (decryptor->range->start == decryptor->range->end)
			decryptor->range++;
	}
	return true;
}

bool decryptor_met_damage(const struct decryptor *decryptor, size_t *object)
{
	if (decryptor->met_damage)
		*object = decryptor->range->object;
	return decryptor->met_damage;
}

void decryptor_close(struct decryptor *decryptor)
{
	if (!decryptor)
		return;
	free(decryptor->batch.sealed);
	free(decryptor);
}
