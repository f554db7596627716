/*
 * A manifest says which frames a file needs. Here that is turned round, into the *uses* of each frame, so
 * that a worker who has a frame writes all that is in it and never needs it again.
 *
 * The entries without data go first, while the first frames are still on their way.
 */
#include "restore/incremental/unpacking.h"

#include <stdlib.h>

#include "cachepipe/base/number.h"
#include "restore/incremental/entry_writer.h"
#include "restore/incremental/pack_reader.h"

/* The entries that a worker looks through at a time, for those without data. */
#define ENTRY_BATCH 1024

struct use {
	uint32_t item, run;
	uint64_t offset; /* In the file's data. */
};

struct unpacking {
	const struct worker_group *group;
	const struct entry_table *entries;
	size_t end; /* Of the worker group's entries. */

	struct use *uses;  /* Frame by frame. */
	size_t *first_use; /* For each frame, and for the end. */
	struct parts frames;
	struct pack_reader *reader;
	atomic_size_t next_entry;
};

/* Counts each use in `places`, by its frame; and with `uses`, puts it there at that count. */
static void go_through_uses(const struct unpacking *unpacking, size_t *places, struct use *uses)
{
	const struct entry_table *entries = unpacking->entries;

	for (size_t i = (size_t)unpacking->group->entries.first; i < unpacking->end; i++) {
		const struct item *item = &entries->items[i];
		struct use use = { .item = (uint32_t)i, .run = item->first_run };

		for (; item->fate == FATE_DELIVER && use.run < item->first_run + item->run_count; use.run++) {
			const struct run *run = &entries->runs.items[use.run];

			if (!entries->is_run_delivered[use.run]) {
				if (uses)
					uses[places[run->frame]] = use;
				places[run->frame]++;
			}
			use.offset += run->size;
		}
	}
}

/*
 * A counting sort. The counts go in two places after their frames', the sums make those the frames' starts
 * one place after, and the filling moves each on to the start of the next frame.
 */
static bool sort_uses(struct unpacking *unpacking, const struct pack_set *set, struct error *error)
{
	size_t *first = unpacking->first_use = calloc(set->frames.count + 2, sizeof(*first));

	if (!first)
		return fail_memory(error);
	go_through_uses(unpacking, first + 2, NULL);
	for (uint32_t frame = 0; frame < set->frames.count; frame++) {
		if (first[frame + 2] > 0 && !parts_add_frame(&unpacking->frames, set, frame))
			return fail_memory(error);
		first[frame + 2] += first[frame + 1];
	}
	unpacking->uses = calloc(first[set->frames.count + 1] + 1, sizeof(*unpacking->uses));
	if (!unpacking->uses)
		return fail_memory(error);
	go_through_uses(unpacking, first + 1, unpacking->uses);
	return true;
}

static bool deliver_bare_entries(struct unpacking *unpacking, struct entry_writer *writer,
				 struct ledger *ledger, struct error *error)
{
	for (size_t first;
	     (first = atomic_fetch_add(&unpacking->next_entry, ENTRY_BATCH)) < unpacking->end;) {
		if (!cancel_check(unpacking->group->cancel, error))
			return false;
		for (size_t i = first; i < least(first + ENTRY_BATCH, unpacking->end); i++) {
			const struct item *item = &unpacking->entries->items[i];
			bool is_bare = item->fate == FATE_DELIVER && item->run_count == 0;

			if (is_bare && !entry_writer_take_entry(writer, item, error))
				return false;
		}
		entry_writer_report(writer, ledger);
	}
	return true;
}

static bool deliver_uses(const struct unpacking *unpacking, struct entry_writer *writer,
			 const struct fetched_part *fetched, const struct buffer *data, struct error *error)
{
	const struct entry_table *entries = unpacking->entries;
	uint32_t frame = fetched->part->number;
	uint64_t size = 0;

	for (size_t i = unpacking->first_use[frame]; i < unpacking->first_use[frame + 1]; i++) {
		const struct use *use = &unpacking->uses[i];
		const struct run *run = &entries->runs.items[use->run];

		if (!cancel_check(unpacking->group->cancel, error))
			return false;
		if (!entry_writer_take_run(writer, &entries->items[use->item], use->offset,
					   data->data + run->offset, run->size, error))
			return false;
		size += run->size;
	}
	if (fetched->is_local)
		writer->worker.tally.reused_bytes += size;
	return true;
}

static bool deliver_frames(const struct unpacking *unpacking, struct entry_writer *writer,
			   struct ledger *ledger, struct error *error)
{
	ZSTD_DCtx *decompressor = ZSTD_createDCtx();
	struct fetched_part fetched = { 0 };
	struct buffer data = { 0 };
	bool ok = decompressor || fail_memory(error);

	while (ok) {
		ok = pack_reader_take(unpacking->reader, &fetched, ledger, error);
		if (!ok || !fetched.part)
			break;
		ok = pack_reader_unpack_frame(unpacking->reader, &fetched, decompressor, &data, ledger,
					      error) &&
		     deliver_uses(unpacking, writer, &fetched, &data, error);
		entry_writer_report(writer, ledger);
	}
	buffer_free(&data);
	buffer_free(&fetched.bytes);
	ZSTD_freeDCtx(decompressor);
	return ok;
}

static bool work(void *context, struct ledger *ledger, struct error *error)
{
	struct unpacking *unpacking = context;
	struct entry_writer writer = { .sink = unpacking->group->sink, .entries = unpacking->entries };
	bool ok = deliver_bare_entries(unpacking, &writer, ledger, error) &&
		  deliver_frames(unpacking, &writer, ledger, error);

	entry_writer_close(&writer);
	return ok;
}

bool unpacking_run(const struct worker_group *group, struct error *error)
{
	struct unpacking unpacking = {
		.group = group,
		.entries = group->context,
		.end = (size_t)(group->entries.first + group->entries.count),
		.next_entry = (size_t)group->entries.first,
	};

	if (sort_uses(&unpacking, &group->sink->reading->manifest.set, error))
		unpacking.reader = pack_reader_open(group, &unpacking.frames, error);

	bool ok = unpacking.reader && worker_group_run(group, work, &unpacking, error);

	pack_reader_close(unpacking.reader);
	free(unpacking.frames.items);
	free(unpacking.uses);
	free(unpacking.first_use);
	return ok;
}
