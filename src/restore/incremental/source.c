/*
 * The source for an incremental cache. `read_entries` and `deliver`, near the end, take these steps:
 *
 *  1. The manifest's entries are read into a table (entry_table.h), and beside that what the state directory
 *     knows of the tree (state_update.h).
 *  2. The files that the destination has right already are kept (existing.h).
 *  3. The frames that the other files need are fetched (pack_reader.h), and their runs go to the sink.
 *  4. The stamps of the new files are added to the state.
 *
 * A manifest says which frames a file needs. The third step turns that round, into the *uses* of each frame,
 * so that a worker who has a frame writes all that is in it and never needs it again. The entries without
 * data go first, while the first frames are still on their way.
 */
#include "restore/source/source.h"

#include <stdlib.h>

#include "cachepipe/base/number.h"
#include "cachepipe/base/thread.h"
#include "cachepipe/job/packs.h"
#include "restore/incremental/entry_table.h"
#include "restore/incremental/existing.h"
#include "restore/incremental/pack_reader.h"
#include "restore/incremental/state_update.h"
#include "restore/incremental/tables.h"
#include "restore/source/worker_group.h"
#include "restore/split/arms.h"

/* The entries that a worker looks through at a time, for those without data. */
#define ENTRY_BATCH 1024

struct frame_use {
	uint32_t item, run;
	uint64_t offset; /* In the file's data. */
};

struct unpacking {
	const struct worker_group *group;
	const struct entry_table *entries;
	size_t end; /* Of the worker group's entries. */

	struct frame_use *uses; /* Frame by frame. */
	size_t *first_use;      /* For each frame, and for the end. */
	struct pack_parts frames;
	struct pack_reader *reader;
	atomic_size_t next_entry;
};

/* Counts each use in `places`, by its frame; and with `uses`, puts it there at that count. */
static void go_through_uses(const struct unpacking *unpacking, size_t *places, struct frame_use *uses)
{
	const struct entry_table *entries = unpacking->entries;

	for (size_t i = (size_t)unpacking->group->entries.first; i < unpacking->end; i++) {
		const struct item *item = &entries->items[i];
		struct frame_use use = { .item = (uint32_t)i, .run = item->first_run };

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
		if (first[frame + 2] > 0 &&
		    !pack_parts_add(&unpacking->frames, pack_part_of_frame(set, frame), error))
			return false;
		first[frame + 2] += first[frame + 1];
	}
	unpacking->uses = calloc(first[set->frames.count + 1] + 1, sizeof(*unpacking->uses));
	if (!unpacking->uses)
		return fail_memory(error);
	go_through_uses(unpacking, first + 1, unpacking->uses);
	return true;
}

static bool deliver_entries_without_data(struct unpacking *unpacking, struct entry_writer *writer,
					 struct ledger *ledger, struct error *error)
{
	for (size_t first;
	     (first = atomic_fetch_add(&unpacking->next_entry, ENTRY_BATCH)) < unpacking->end;) {
		if (!cancel_check(unpacking->group->cancel, error))
			return false;
		for (size_t i = first; i < least(first + ENTRY_BATCH, unpacking->end); i++) {
			const struct item *item = &unpacking->entries->items[i];
			bool is_due = item->fate == FATE_DELIVER && item->run_count == 0;

			if (is_due && !entry_writer_take_entry(writer, item, error))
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
		const struct frame_use *use = &unpacking->uses[i];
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
	bool ok = deliver_entries_without_data(unpacking, &writer, ledger, error) &&
		  deliver_frames(unpacking, &writer, ledger, error);

	entry_writer_close(&writer);
	return ok;
}

/* Delivers the worker group's entries whose fate it is. The worker group's `context` is the entry table. */
static bool unpacking_run(const struct worker_group *group, struct error *error)
{
	struct unpacking unpacking = {
		.group = group,
		.entries = group->context,
		.end = (size_t)(group->entries.first + group->entries.count),
		.next_entry = (size_t)group->entries.first,
	};

	if (sort_uses(&unpacking, &group->sink->reading->archive.manifest.set, error))
		unpacking.reader = pack_reader_open(group, &unpacking.frames, error);

	bool ok = unpacking.reader && worker_group_run(group, work, &unpacking, error);

	pack_reader_close(unpacking.reader);
	free(unpacking.frames.items);
	free(unpacking.uses);
	free(unpacking.first_use);
	return ok;
}

/* How finely a split that chooses its own share is told where the work lies. */
#define COST_ENTRIES 64

/* What the steps hand on to each other. */
struct manifest_source {
	struct sink *sink;
	struct entry_table entries;
};

static bool list_entries(struct manifest_source *source, struct error *error)
{
	struct sink *sink = source->sink;
	const struct entry_table *entries = &source->entries;
	struct entry_writer writer = { .sink = sink, .entries = entries };
	bool ok = true;

	for (size_t i = 0; ok && i < entries->count; i++)
		ok = cancel_check(&sink->reading->cancel, error) &&
		     entry_writer_take_entry(&writer, &entries->items[i], error);
	entry_writer_report(&writer, sink->reading->ledger);
	entry_writer_close(&writer);
	return ok;
}

static bool deliver_in_two_arms(const struct worker_group *group, const struct entry_table *entries,
				struct error *error)
{
	size_t count = (entries->count + COST_ENTRIES - 1) / COST_ENTRIES;
	struct split_chunk *costs = calloc(count + 1, sizeof(*costs));

	if (!costs)
		return fail_memory(error);
	for (size_t i = 0; i < entries->count; i++) {
		costs[i / COST_ENTRIES].entries++;
		if (entries->items[i].fate == FATE_DELIVER)
			costs[i / COST_ENTRIES].bytes += entries->items[i].size;
	}

	bool ok = arms_run(group, unpacking_run, costs, count, error);

	free(costs);
	return ok;
}

/*
 * `verify` checks the packs' tables too, since a restore over an existing tree and the next save rely on
 * them.
 */
static bool check_tables(const struct worker_group *group, struct error *error)
{
	struct tables tables = { 0 };
	bool ok = tables_fetch(&tables, group, NULL, error);

	tables_free(&tables);
	return ok;
}

static bool deliver(struct manifest_source *source, struct error *error)
{
	struct sink *sink = source->sink;
	const struct sink_tree_type *tree = sink->type->tree;
	struct entry_table *entries = &source->entries;
	struct worker_group group = worker_group_for_all(sink, entries->count);

	group.context = entries;
	if (sink->type->checks_all && !check_tables(&group, error))
		return false;
	if (tree && tree->may_keep(sink) && !existing_compare(entries, &group, error))
		return false;

	bool ok = source_should_split(sink) ? deliver_in_two_arms(&group, entries, error)
					    : unpacking_run(&group, error);

	return ok && (!tree || state_update_prepare(entries, &group, error));
}

/* The entry table and the state directory take about as long as each other, and are read side by side. */
static bool load(void *context, size_t first, size_t end, struct error *error)
{
	struct manifest_source *source = context;

	if (first == 0 && !entry_table_read(&source->entries, source->sink, error))
		return false;
	return end < 2 || state_update_recall(source->sink, error);
}

static bool read_entries(struct sink *sink, bool (*feed)(struct manifest_source *, struct error *),
			 struct error *error)
{
	struct reading *reading = sink->reading;
	const struct stats *stats = &reading->archive.manifest.stats;

	if (!budget_check_size(reading->job->agent, stats->entries, stats->content_bytes, error))
		return false;
	if (!source_prepare(sink, error))
		return false;

	struct manifest_source source = { .sink = sink };
	bool ok = thread_loop(sink->type->tree ? 2 : 1, 1, reading->budget.workers, &reading->cancel, load,
			      &source, error);

	ledger_tap(reading->ledger, STAGE_CODEC);
	ok = ok && feed(&source, error);
	entry_table_free(&source.entries);
	return ok;
}

static bool read_all(struct sink *sink, struct error *error)
{
	return read_entries(sink, deliver, error);
}

static bool read_names(struct sink *sink, struct error *error)
{
	return read_entries(sink, list_entries, error);
}

/* A manifest is worth nothing without its packs. `inspect` warns of a lost pack, and goes on. */
static bool check_packs(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;
	struct pack_check check = {
		.agent = reading->job->agent,
		.holder = reading->archive.store,
		.set = &reading->archive.manifest.set,
		.count = reading->archive.manifest.set.packs.count,
		.connections = budget_for_restore(reading->job, 0, reading->spill).transfer.connections,
		.cancel = &reading->cancel,
	};
	bool ok = packs_count_lost(&check, error);

	ledger_tap(reading->ledger, STAGE_NETWORK);
	reading->lost_packs = check.lost_count;
	if (!ok || !check.lost)
		return ok;
	packs_fail_lost(check.lost->name, error);
	if (sink->type->checks_all)
		return false;
	warning(reading->job->agent->warnings, "this cache cannot be restored: %s", error->message);
	return true;
}

const struct source source_manifest = { .index = SOURCE_NEEDS_MANIFEST, .read = read_all };
const struct source source_manifest_names = { .index = SOURCE_NEEDS_MANIFEST, .read = read_names };
const struct source source_manifest_only = { .index = SOURCE_NEEDS_MANIFEST, .read = check_packs };
