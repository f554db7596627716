#include "restore/incremental/old_chunks.h"

#include <string.h>

#include "cachepipe/archive/incremental/chunker.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/table.h"

/* An old file that is so many times larger than the new one is not worth reading. */
#define MOST_SHRINKING 8

#define READ_SIZE (2 * MIB)

struct cut_file {
	int fd;
	struct table offsets; /* By a chunk's digest: where it starts, plus 1. */
	struct buffer bytes;
};

bool old_chunks_may_pay(const struct item *file, uint64_t old_size)
{
	return file->size > CHUNK_MOST && old_size > CHUNK_MOST && old_size / MOST_SHRINKING < file->size;
}

static uint64_t *offset_of(struct cut_file *old, const uint8_t digest[DIGEST_SIZE])
{
	uint64_t key[2];

	memcpy(key, digest, sizeof(key));
	return table_at(&old->offsets, key[0], key[1]);
}

/* Cuts the bytes that were read at `offset`, and returns how many it has used; 0 if it can go no further. */
static size_t note_chunks(struct cut_file *old, uint64_t offset)
{
	const struct buffer *bytes = &old->bytes;
	bool is_end = bytes->size < READ_SIZE;
	uint8_t digest[DIGEST_SIZE];
	struct error ignored;
	size_t done = 0;

	while (done < bytes->size && (is_end || bytes->size - done >= CHUNK_MOST)) {
		size_t size = chunker_cut(bytes->data + done, bytes->size - done);
		uint64_t *cell =
			digest_of(bytes->data + done, size, digest, &ignored) ? offset_of(old, digest) : NULL;

		if (!cell)
			return 0;
		*cell = offset + done + 1;
		done += size;
	}
	return done;
}

static void cut_up(struct cut_file *old, const struct cancel *cancel, struct ledger *ledger)
{
	size_t used = buffer_renew(&old->bytes, READ_SIZE);

	for (uint64_t offset = 0; used > 0 && !cancel_raised(cancel); offset += used) {
		ssize_t count = io_read_at(old->fd, old->bytes.data, READ_SIZE, offset);

		old->bytes.size = count > 0 ? (size_t)count : 0;
		ledger_tap(ledger, STAGE_FILES);
		used = note_chunks(old, offset);
		ledger_tap(ledger, STAGE_CODEC);
	}
}

/* Puts a run together in the old file's `bytes`. */
static bool read_run(struct cut_file *old, const struct tables *tables, const struct run *run)
{
	size_t count;
	const struct chunk *chunks = tables_chunks_of(tables, run, &count);

	if (!chunks || !buffer_renew(&old->bytes, run->size))
		return false;
	for (const struct chunk *chunk = chunks; chunk < chunks + count; chunk++) {
		const uint64_t *cell = offset_of(old, chunk->digest);
		uint8_t *place = old->bytes.data + (chunk->offset - run->offset);

		if (!cell || *cell == 0 ||
		    io_read_at(old->fd, place, chunk->size, *cell - 1) != (ssize_t)chunk->size)
			return false;
	}
	return true;
}

static bool copy_runs(struct entry_writer *writer, const struct tables *tables, const struct item *file,
		      struct cut_file *old, struct ledger *ledger, struct error *error)
{
	const struct entry_table *entries = writer->entries;
	uint64_t offset = 0;

	for (uint32_t i = file->first_run; i < file->first_run + file->run_count; i++) {
		const struct run *run = &entries->runs.items[i];
		bool is_there = read_run(old, tables, run);

		/* The old file may have changed since it was cut. */
		ledger_tap(ledger, STAGE_FILES);
		is_there = is_there && tables_vouch_for(tables, run, old->bytes.data);
		ledger_tap(ledger, STAGE_CODEC);
		if (is_there &&
		    !entry_writer_take_run(writer, file, offset, old->bytes.data, run->size, error))
			return false;
		entries->is_run_delivered[i] = is_there;
		writer->worker.tally.reused_bytes += is_there ? run->size : 0;
		offset += run->size;
		if (!cancel_check(&writer->sink->reading->cancel, error))
			return false;
	}
	return true;
}

bool old_chunks_copy(struct entry_writer *writer, const struct tables *tables, const struct item *file,
		     int fd, struct ledger *ledger, struct error *error)
{
	struct cut_file old = { .fd = fd };

	cut_up(&old, &writer->sink->reading->cancel, ledger);

	bool ok = copy_runs(writer, tables, file, &old, ledger, error);

	table_free(&old.offsets);
	buffer_free(&old.bytes);
	return ok;
}
