/*
 * There are two passes, each on all the workers. The first only asks for each file's status, and keeps the
 * files whose stamps the state directory knows. The second reads and hashes the files that are left. It needs
 * the tables of their packs, which are not fetched otherwise.
 *
 * A large file that has changed mostly keeps its chunks, though perhaps in other places. So the second pass
 * cuts the old file as a save would, and copies each run of the new one whose chunks are all there. That part
 * comes first in this file.
 */
#include "restore/incremental/existing.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/archive/incremental/chunker.h"
#include "cachepipe/base/clock.h"
#include "cachepipe/base/io.h"
#include "cachepipe/base/table.h"
#include "restore/incremental/entry_table.h"
#include "restore/incremental/tables.h"

/* An old file that is so many times larger than the new one is not worth reading. */
#define MOST_SHRINKING 8

#define READ_SIZE (2 * MIB)

struct cut_file {
	int fd;
	struct table offsets; /* By a chunk's digest: where it starts, plus 1. */
	struct buffer bytes;
};

static bool old_chunks_may_pay(const struct item *file, uint64_t old_size)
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

/*
 * Hands the sink the runs of `file` that the old file `fd` has, each held to the tables' digests, and marks
 * them as delivered. Trouble with the old file is no failure.
 */
static bool old_chunks_copy(struct entry_writer *writer, const struct tables *tables, const struct item *file,
			    int fd, struct ledger *ledger, struct error *error)
{
	struct cut_file old = { .fd = fd };

	cut_up(&old, &writer->sink->reading->cancel, ledger);

	bool ok = copy_runs(writer, tables, file, &old, ledger, error);

	table_free(&old.offsets);
	buffer_free(&old.bytes);
	return ok;
}

/* A worker takes so many entries at a time, or fewer once there is this much to read in them. */
#define BATCH_ITEMS 512
#define BATCH_BYTES (4 * MIB)

/* A worker reads this much before it hashes any, so that the two can be timed apart. */
#define READ_AHEAD (512 * KIB)

struct comparison {
	struct entry_table *entries;
	const struct worker_group *group;
	struct sink *sink;
	const struct sink_tree_type *tree; /* The sink's. */
	struct tables tables;
	int64_t began; /* By `stamp_clock`. */

	pthread_mutex_t lock; /* Guards `next`, and the fates of the items from there on. */
	size_t next;
};

struct batch {
	struct item *items;
	size_t count;
};

/* A run of a file that has been read, and is yet to be hashed. */
struct sample {
	struct item *file;
	const struct run *run;
	size_t offset; /* In the examiner's `bytes`. */
};

/* What one worker of a comparison holds. */
struct examiner {
	struct comparison *comparison;
	struct ledger *ledger;
	struct entry_writer writer;
	struct old_file old_files[BATCH_ITEMS];
	struct buffer bytes;
	struct {
		struct sample *items;
		size_t count, capacity;
	} samples;
};

typedef bool examine_batch(struct examiner *examiner, struct batch batch, struct error *error);

static struct batch take_batch(struct comparison *comparison)
{
	const struct entry_table *entries = comparison->entries;
	uint64_t bytes = 0;

	pthread_mutex_lock(&comparison->lock);

	struct batch batch = { .items = entries->items + comparison->next };

	for (; comparison->next < entries->count && batch.count < BATCH_ITEMS && bytes < BATCH_BYTES;
	     comparison->next++) {
		const struct item *item = &batch.items[batch.count++];

		bytes += item->fate == FATE_COMPARE ? item->size : 0;
	}
	pthread_mutex_unlock(&comparison->lock);
	return batch;
}

static bool examine_all(struct comparison *comparison, examine_batch *examine, struct ledger *ledger,
			struct error *error)
{
	struct examiner *examiner = memory_new(1, sizeof(*examiner));
	bool ok = true;

	examiner->comparison = comparison;
	examiner->ledger = ledger;
	examiner->writer =
		(struct entry_writer){ .sink = comparison->group->sink, .entries = comparison->entries };
	for (struct batch batch; ok && (batch = take_batch(comparison)).count > 0;) {
		ok = cancel_check(comparison->group->cancel, error) && examine(examiner, batch, error);
		entry_writer_report(&examiner->writer, ledger);
	}
	entry_writer_close(&examiner->writer);
	buffer_free(&examiner->bytes);
	free(examiner->samples.items);
	free(examiner);
	return ok;
}

/* The entry holds until the examiner's entry writer is used again. */
static struct entry entry_of(struct examiner *examiner, const struct item *file)
{
	return entry_table_entry(examiner->writer.entries, file, &examiner->writer.names);
}

static bool find_old(struct examiner *examiner, const struct entry *entry, struct old_file *old)
{
	const struct comparison *comparison = examiner->comparison;

	return comparison->tree->find(comparison->sink, &examiner->writer.worker, entry, old);
}

static bool keep(struct examiner *examiner, struct item *file, const struct old_file *old,
		 struct error *error)
{
	const struct comparison *comparison = examiner->comparison;
	const struct entry entry = entry_of(examiner, file);
	const struct stamp stamp = stamp_of(&old->status);

	file->fate = FATE_KEEP;
	if (old->is_fit_for_stamp && stamp_is_settled(&stamp, comparison->began))
		entry_table_stamp(comparison->entries, file, stamp);
	return comparison->tree->keep(comparison->sink, &examiner->writer.worker, &entry, old, error);
}

static bool is_known_by_stamp(const struct comparison *comparison, const struct item *file,
			      const struct old_file *old)
{
	const struct stamp stamp = stamp_of(&old->status);

	return file->run_count > 0 && !file->map &&
	       state_confirm(comparison->sink->reading->state, &stamp,
			     &comparison->entries->runs.items[file->first_run], file->run_count);
}

static bool look_at(struct examiner *examiner, struct item *file, struct error *error)
{
	const struct entry entry = entry_of(examiner, file);
	struct old_file old;

	if (!find_old(examiner, &entry, &old))
		return true;

	uint64_t old_size = (uint64_t)old.status.st_size;

	if (old_size == file->size && is_known_by_stamp(examiner->comparison, file, &old))
		return keep(examiner, file, &old, error);
	if (old_size == file->size || old_chunks_may_pay(file, old_size))
		file->fate = FATE_COMPARE;
	return true;
}

static bool look_at_batch(struct examiner *examiner, struct batch batch, struct error *error)
{
	for (struct item *item = batch.items; item < batch.items + batch.count; item++)
		if (item->fate == FATE_DELIVER && item->kind == ENTRY_FILE && !look_at(examiner, item, error))
			return false;
	return true;
}

static void hash_samples(struct examiner *examiner)
{
	ledger_tap(examiner->ledger, STAGE_FILES);
	for (size_t i = 0; i < examiner->samples.count; i++) {
		const struct sample *sample = &examiner->samples.items[i];

		if (!tables_vouch_for(&examiner->comparison->tables, sample->run,
				      examiner->bytes.data + sample->offset))
			sample->file->fate = FATE_DELIVER;
	}
	examiner->samples.count = 0;
	examiner->bytes.size = 0;
	ledger_tap(examiner->ledger, STAGE_CODEC);
}

/* Reads what the file has in the place of a run, which stands at `offset` in its data. */
static bool take_sample(struct examiner *examiner, struct item *file, int fd, const struct run *run,
			uint64_t offset)
{
	struct extents *places = &examiner->writer.places;
	struct buffer *bytes = &examiner->bytes;
	const struct sample sample = { file, run, bytes->size };

	places->count = 0;
	if (!entry_table_place_data(examiner->comparison->entries, file, offset, run->size, places))
		return false;
	if (!buffer_reserve(bytes, run->size) || !array_grow(&examiner->samples))
		return false;
	for (size_t i = 0; i < places->count; i++) {
		const struct extent *place = &places->items[i];

		if (io_read_at(fd, bytes->data + bytes->size, place->size, place->offset) !=
		    (ssize_t)place->size)
			return false;
		bytes->size += place->size;
	}
	examiner->samples.items[examiner->samples.count++] = sample;
	return true;
}

/*
 * False if the file could not be read. A difference changes the file's fate, and ends the reading.
 */
static bool sample_file(struct examiner *examiner, struct item *file, int fd)
{
	const struct entry_table *entries = examiner->comparison->entries;
	uint64_t offset = 0;

	for (uint32_t i = 0; i < file->run_count && file->fate == FATE_COMPARE; i++) {
		const struct run *run = &entries->runs.items[file->first_run + i];

		if (cancel_raised(examiner->comparison->group->cancel) ||
		    !take_sample(examiner, file, fd, run, offset))
			return false;
		offset += run->size;
		if (examiner->bytes.size >= READ_AHEAD)
			hash_samples(examiner);
	}
	return true;
}

/* A file that cannot be read is simply replaced. */
static void read_file(struct examiner *examiner, struct item *file, struct old_file *old)
{
	const struct comparison *comparison = examiner->comparison;
	const struct extents *map = file->map ? &comparison->entries->maps.items[file->map - 1] : NULL;
	const struct entry entry = entry_of(examiner, file);
	int fd = -1;

	if (find_old(examiner, &entry, old))
		fd = comparison->tree->open_to_compare(comparison->sink, &examiner->writer.worker, &entry,
						       map, old);
	if (fd < 0 || !sample_file(examiner, file, fd))
		file->fate = FATE_DELIVER;
	io_close(fd);
}

static bool reuse_old_chunks(struct examiner *examiner, const struct item *file, struct error *error)
{
	struct comparison *comparison = examiner->comparison;
	const struct entry entry = entry_of(examiner, file);
	struct old_file old;

	if (!find_old(examiner, &entry, &old) || !old_chunks_may_pay(file, (uint64_t)old.status.st_size))
		return true;

	int fd = comparison->tree->open(comparison->sink, &examiner->writer.worker, &entry);
	bool ok = fd < 0 ||
		  old_chunks_copy(&examiner->writer, &comparison->tables, file, fd, examiner->ledger, error);

	io_close(fd);
	return ok;
}

static bool read_batch(struct examiner *examiner, struct batch batch, struct error *error)
{
	bool was_compared[BATCH_ITEMS];

	for (size_t i = 0; i < batch.count; i++) {
		was_compared[i] = batch.items[i].fate == FATE_COMPARE;
		if (was_compared[i])
			read_file(examiner, &batch.items[i], &examiner->old_files[i]);
	}
	hash_samples(examiner);
	for (size_t i = 0; i < batch.count; i++) {
		struct item *file = &batch.items[i];

		if (file->fate == FATE_COMPARE && !keep(examiner, file, &examiner->old_files[i], error))
			return false;
		if (was_compared[i] && file->fate == FATE_DELIVER && !reuse_old_chunks(examiner, file, error))
			return false;
	}
	return true;
}

static bool look(void *context, struct ledger *ledger, struct error *error)
{
	return examine_all(context, look_at_batch, ledger, error);
}

static bool read_and_hash(void *context, struct ledger *ledger, struct error *error)
{
	return examine_all(context, read_batch, ledger, error);
}

static bool second_pass(struct comparison *comparison, struct error *error)
{
	const struct pack_set *set = &comparison->group->sink->reading->archive.manifest.set;
	struct entry_table *entries = comparison->entries;
	bool is_wanted[PACK_LIMIT] = { false }, has_files_to_compare = false;

	for (const struct item *item = entries->items; item < entries->items + entries->count; item++) {
		if (item->fate != FATE_COMPARE)
			continue;
		has_files_to_compare = true;
		for (uint32_t i = 0; i < item->run_count; i++)
			is_wanted[set->frames.items[entries->runs.items[item->first_run + i].frame].pack] =
				true;
	}
	if (!has_files_to_compare)
		return true;
	comparison->next = 0;
	return tables_fetch(&comparison->tables, comparison->group, is_wanted, error) &&
	       worker_group_run(comparison->group, read_and_hash, comparison, error);
}

bool existing_compare(struct entry_table *entries, const struct worker_group *group, struct error *error)
{
	struct comparison comparison = {
		.entries = entries,
		.group = group,
		.sink = group->sink,
		.tree = group->sink->type->tree,
		.began = stamp_clock(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	int64_t began = clock_now();

	if (entries->count == 0)
		return true;
	if (!worker_group_run(group, look, &comparison, error))
		return false;
	comparison.tree->note_pass(comparison.sink, began);

	bool ok = second_pass(&comparison, error);

	tables_free(&comparison.tables);
	return ok;
}
