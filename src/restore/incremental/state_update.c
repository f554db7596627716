#include "restore/incremental/state_update.h"

#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"

#define GRAIN 4096

/*
 * With this much in files whose stamps are too fresh to be trusted, hashing them again would cost more than
 * waiting.
 */
#define WORTH_A_WAIT (16 * MIB)
#define LONGEST_WAIT (20 * MILLISECOND)

struct stamping {
	struct entry_table *entries;
	struct sink *sink;
};

bool state_update_recall(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;

	reading->state = sink->type->tree->new_state(sink);
	if (!reading->state)
		return fail_memory(error);
	if (sink->type->tree->exists(sink))
		state_load_files(reading->state, &reading->archive.manifest.set);
	return true;
}

/* A file that came in pieces, or has been linked to, was changed after it was written. */
static bool is_stamped_late(const struct item *item)
{
	return item->fate == FATE_DELIVER && item->kind == ENTRY_FILE &&
	       (item->run_count > 1 || item->is_linked);
}

static bool stamp_late(void *context, size_t first, size_t end, struct error *error)
{
	const struct stamping *stamping = context;
	const struct entry_table *entries = stamping->entries;
	struct sink_worker worker = { 0 };
	struct entry_names names;
	struct stamp stamp;

	(void)error;
	for (const struct item *item = entries->items + first; item < entries->items + end; item++) {
		if (!is_stamped_late(item))
			continue;

		const char *name = entry_table_entry(entries, item, &names).name;

		if (stamping->sink->type->tree->stamp_staged(stamping->sink, &worker, name, &stamp))
			entry_table_stamp(entries, item, stamp);
	}
	sink_worker_close(&worker);
	return true;
}

/*
 * Returns whether any stamp was added. `fresh_bytes` gets the size of the files whose stamps are too new to
 * be trusted. The entry table is emptied from its end as the state grows: both at their full size would be
 * the peak of a restore's memory.
 */
static bool move_new_stamps(struct state *state, struct entry_table *entries, uint64_t *fresh_bytes)
{
	int64_t now = stamp_clock();
	bool has_added = false;

	for (size_t i = entries->count; i-- > 0;) {
		const struct item *file = &entries->items[i];
		const struct stamp *stamp = &entries->stamps[i];

		if (stamp->size > 0 && !file->map) {
			state_add(state, stamp, &entries->runs.items[file->first_run], file->run_count);
			*fresh_bytes += stamp_is_settled(stamp, now) ? 0 : stamp->size;
			has_added = true;
		}
		if (i % GRAIN == 0)
			entry_table_truncate(entries, i);
	}
	return has_added;
}

static bool has_same_origin(const struct reading *reading)
{
	const struct state_origin *origin = state_load_origin(reading->state);

	return origin && origin->was_restored && reading->archive.key &&
	       strcmp(origin->key, reading->archive.key) == 0 &&
	       strcmp(origin->store, store_name(reading->archive.store)) == 0;
}

bool state_update_prepare(struct entry_table *entries, const struct worker_group *group, struct error *error)
{
	struct sink *sink = group->sink;
	struct reading *reading = sink->reading;
	struct stamping stamping = { entries, sink };
	uint64_t fresh_bytes = 0;

	if (!entries->stamps)
		return true;
	if (!sink->type->tree->complete(sink, error) ||
	    !thread_loop(entries->count, GRAIN, group->workers, group->cancel, stamp_late, &stamping, error))
		return false;

	/* A restore that only adds leaves the job's files as they were, and so what is known of them. */
	if (!reading->request->keep_existing)
		state_forget_unconfirmed(reading->state);
	if (!move_new_stamps(reading->state, entries, &fresh_bytes) && has_same_origin(reading)) {
		state_free(reading->state);
		reading->state = NULL;
	}
	if (fresh_bytes >= WORTH_A_WAIT)
		cancel_sleep(group->cancel, LONGEST_WAIT);
	reading->stamped_at = stamp_clock();
	return true;
}

void state_update_write(struct sink *sink)
{
	struct reading *reading = sink->reading;
	const struct state_origin origin = { reading->archive.key, store_name(reading->archive.store),
					     .was_restored = true };
	bool is_plain = !reading->foreign && !stored_archive_is_incremental(&reading->archive);
	bool is_origin_wanted = reading->job->cache->incremental || reading->request->keep_existing;

	if (!sink->type->tree || !reading->archive.key || !reading->job->agent->state_directory)
		return;
	if (reading->state) {
		state_write(reading->state, &origin, &reading->archive.manifest.set, reading->stamped_at);
	} else if (is_plain && is_origin_wanted) {
		reading->state = sink->type->tree->new_state(sink);
		if (reading->state)
			state_write(reading->state, &origin, NULL, 0);
	}
}
