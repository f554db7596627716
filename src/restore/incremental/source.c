/*
 * The source for an incremental cache.
 *
 *	manifest ─▶ entry table ─▶ existing ─▶ unpacking ─▶ sink ─▶ state update
 *	                           ▲ tables       ▲ frames
 *	                           └ pack reader ─┘
 */
#include "restore/source/source.h"
#include "cachepipe/job/packs.h"

#include <stdlib.h>

#include "cachepipe/base/thread.h"
#include "restore/incremental/entry_writer.h"
#include "restore/incremental/existing.h"
#include "restore/incremental/state_update.h"
#include "restore/incremental/tables.h"
#include "restore/incremental/unpacking.h"
#include "restore/split/arms.h"

/* How finely a split that chooses its own share is told where the work lies. */
#define COST_ENTRIES 64

/* What the steps hand on to each other. */
struct course {
	struct sink *sink;
	struct entry_table entries;
};

static bool list_entries(struct course *course, struct error *error)
{
	struct sink *sink = course->sink;
	const struct entry_table *entries = &course->entries;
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

/* A restore over an existing tree, and the next save, would rely on them. */
static bool check_tables(const struct worker_group *group, struct error *error)
{
	struct tables tables = { 0 };
	bool ok = tables_fetch(&tables, group, NULL, error);

	tables_free(&tables);
	return ok;
}

static bool deliver(struct course *course, struct error *error)
{
	struct sink *sink = course->sink;
	const struct sink_tree_type *tree = sink->type->tree;
	struct entry_table *entries = &course->entries;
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
	struct course *course = context;

	if (first == 0 && !entry_table_read(&course->entries, course->sink, error))
		return false;
	return end < 2 || state_update_recall(course->sink, error);
}

static bool read_entries(struct sink *sink, bool (*feed)(struct course *, struct error *),
			 struct error *error)
{
	struct reading *reading = sink->reading;
	const struct stats *stats = &reading->manifest.stats;

	if (!budget_check_size(reading->job, stats->entries, stats->content_bytes, error))
		return false;
	if (!source_prepare(sink, error))
		return false;

	struct course course = { .sink = sink };
	bool ok = thread_loop(sink->type->tree ? 2 : 1, 1, reading->budget.workers, &reading->cancel, load,
			      &course, error);

	ledger_tap(reading->ledger, STAGE_CODEC);
	ok = ok && feed(&course, error);
	entry_table_free(&course.entries);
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

/* A manifest is worth nothing without its packs. Who only looks at it is told so, and may look. */
static bool check_packs(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;
	struct pack_check check = {
		.job = reading->job,
		.holder = reading->store,
		.set = &reading->manifest.set,
		.count = reading->manifest.set.packs.count,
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
	warning(reading->job->warnings, "this cache cannot be restored: %s", error->message);
	return true;
}

const struct source source_manifest = { .index = SOURCE_NEEDS_MANIFEST, .read = read_all };
const struct source source_manifest_names = { .index = SOURCE_NEEDS_MANIFEST, .read = read_names };
const struct source source_manifest_only = { .index = SOURCE_NEEDS_MANIFEST, .read = check_packs };
