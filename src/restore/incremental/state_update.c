#include "restore/incremental/state_update.h"

#include <fcntl.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"
#include "restore/selection/selection.h"

#define GRAIN 4096

/*
 * With this much in files whose stamps are too fresh to be trusted, hashing them again would cost more than
 * waiting.
 */
#define WORTH_A_WAIT (16 * MIB)
#define LONGEST_WAIT (20 * MILLISECOND)

struct stamping {
	struct entry_table *entries;
	const struct selection *selection;
};

static struct state *new_state(struct sink *sink)
{
	const struct selection *selection = sink->type->selection(sink);
	const struct job *job = selection->job;
	struct strings asked = { 0 };
	bool ok = true;

	if (job->paths.count == 0)
		return state_new(job, &selection->scope.places, &sink->reading->header.asked);
	for (size_t i = 0; ok && i < job->paths.count; i++)
		ok = strings_add(&asked, selection->requests[i].names.items[0]);

	struct state *state = ok ? state_new(job, &selection->scope.places, &asked) : NULL;

	strings_free(&asked);
	return state;
}

bool state_update_recall(struct state_update *update, struct sink *sink, struct error *error)
{
	const struct reading *reading = sink->reading;

	update->known = new_state(sink);
	if (!update->known)
		return fail_memory(error);

	const struct state_origin *origin = state_load_origin(update->known);

	if (origin && origin->was_restored && reading->key)
		update->has_same_origin = strcmp(origin->key, reading->key) == 0 &&
					  strcmp(origin->store, store_name(reading->store)) == 0;
	state_load_files(update->known, &reading->manifest.set);
	return true;
}

void state_update_forget(struct state_update *update, const struct entry_table *entries)
{
	state_free(update->known);
	update->known = NULL;
	update->is_up_to_date = update->has_same_origin;
	for (const struct item *item = entries->items; item < entries->items + entries->count; item++) {
		bool could_be_known = item->kind == ENTRY_FILE && item->size > 0 && !item->map;

		if (could_be_known && item->fate != FATE_KEEP && item->fate != FATE_SKIP)
			update->is_up_to_date = false;
	}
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
	struct cursor cursor = { 0 };
	struct spelling spelling;
	struct stat status;

	(void)error;
	for (const struct item *item = stamping->entries->items + first;
	     item < stamping->entries->items + end; item++) {
		if (!is_stamped_late(item))
			continue;

		const char *name = entry_table_entry(stamping->entries, item, &spelling).name, *leaf;
		const struct stage_dir *stage_dir = selection_stage_dir_of(stamping->selection, name);
		int at = directory_seek(&cursor, stage_dir->tree, name, false, &leaf);

		if (at >= 0 && fstatat(at, leaf, &status, AT_SYMLINK_NOFOLLOW) == 0)
			entry_table_stamp(stamping->entries, item, stamp_of(&status));
	}
	directory_leave(&cursor);
	return true;
}

static void judge_device(struct state *state, const struct stamping *stamping, const struct item *file,
			 uint64_t device)
{
	struct spelling spelling;
	const char *name = entry_table_entry(stamping->entries, file, &spelling).name;
	const struct target *target = selection_target_of(stamping->selection, name);

	if (file->fate == FATE_KEEP)
		state_judge_device(state, device, target->path, name_within(name, target->name));
	else
		state_judge_device(state, device, target->stage_dir->base, ".");
}

static void add_files(struct state *state, const struct stamping *stamping)
{
	const struct entry_table *entries = stamping->entries;
	const struct stamp *last = NULL;

	for (size_t i = 0; i < entries->count; i++) {
		const struct item *file = &entries->items[i];
		const struct stamp *stamp = &entries->stamps[i];

		if (stamp->size == 0)
			continue;
		if (!last || last->device != stamp->device)
			judge_device(state, stamping, file, stamp->device);
		state_add(state, stamp, &entries->runs.items[file->first_run], file->run_count);
		last = stamp;
	}
}

static uint64_t unsettled_bytes(const struct entry_table *entries, int64_t moment)
{
	uint64_t size = 0;

	for (size_t i = 0; i < entries->count; i++)
		if (!stamp_is_settled(&entries->stamps[i], moment))
			size += entries->stamps[i].size;
	return size;
}

bool state_update_prepare(const struct state_update *update, struct entry_table *entries,
			  const struct worker_group *group, struct error *error)
{
	struct reading *reading = group->sink->reading;
	struct selection *selection = group->sink->type->selection(group->sink);
	struct stamping stamping = { entries, selection };

	if (!entries->stamps || update->is_up_to_date)
		return true;
	selection->destination.workers = group->workers;
	if (!destination_finish(&selection->destination, error) ||
	    !thread_loop(entries->count, GRAIN, group->workers, group->cancel, stamp_late, &stamping, error))
		return false;
	reading->state = new_state(group->sink);
	if (!reading->state)
		return fail_memory(error);

	/* The files that the job had are as they were, and so is what was known of them. */
	if (selection->destination.present.count > 0)
		state_load_files(reading->state, &reading->manifest.set);
	add_files(reading->state, &stamping);
	if (unsettled_bytes(entries, stamp_clock()) >= WORTH_A_WAIT)
		cancel_sleep(group->cancel, LONGEST_WAIT);
	reading->stamped_at = stamp_clock();
	return true;
}

void state_update_write(struct sink *sink)
{
	struct reading *reading = sink->reading;
	const struct state_origin origin = { reading->key, store_name(reading->store), .was_restored = true };

	if (!sink->type->selection || !reading->key)
		return;
	if (reading->state) {
		state_write(reading->state, &origin, &reading->manifest.set, reading->stamped_at);
	} else if ((reading->job->incremental || reading->job->only_if_changed) && !reading->foreign &&
		   !reading_is_incremental(reading)) {
		reading->state = new_state(sink);
		if (reading->state)
			state_write(reading->state, &origin, NULL, 0);
	}
}
