#include "restore/incremental/memo.h"

#include <fcntl.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"
#include "restore/selection/selection.h"

#define GRAIN 4096

/* With this much in files whose stamps are too fresh to be trusted, hashing them again would cost more than
 * waiting. */
#define WORTH_A_WAIT (16 * MIB)
#define LONGEST_WAIT (20 * MILLISECOND)

struct stamping {
	struct roster *roster;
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

bool memo_recall(struct memo *memo, struct sink *sink, struct error *error)
{
	const struct reading *reading = sink->reading;

	memo->known = new_state(sink);
	if (!memo->known)
		return fail_memory(error);

	const struct state_origin *origin = state_load_origin(memo->known);

	if (origin && origin->was_restored && reading->key)
		memo->has_same_origin = strcmp(origin->key, reading->key) == 0 &&
					strcmp(origin->store, store_name(reading->store)) == 0;
	state_load_files(memo->known, &reading->manifest.set);
	return true;
}

void memo_forget(struct memo *memo, const struct roster *roster)
{
	state_free(memo->known);
	memo->known = NULL;
	memo->is_up_to_date = memo->has_same_origin;
	for (const struct item *item = roster->items; item < roster->items + roster->count; item++) {
		bool could_be_known = item->kind == ENTRY_FILE && item->size > 0 && !item->map;

		if (could_be_known && item->fate != FATE_KEEP && item->fate != FATE_SKIP)
			memo->is_up_to_date = false;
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
	for (const struct item *item = stamping->roster->items + first; item < stamping->roster->items + end;
	     item++) {
		if (!is_stamped_late(item))
			continue;

		const char *name = roster_entry(stamping->roster, item, &spelling).name, *leaf;
		const struct stage_dir *stage_dir = selection_stage_dir_of(stamping->selection, name);
		int at = directory_seek(&cursor, stage_dir->tree, name, false, &leaf);

		if (at >= 0 && fstatat(at, leaf, &status, AT_SYMLINK_NOFOLLOW) == 0)
			roster_stamp(stamping->roster, item, stamp_of(&status));
	}
	directory_leave(&cursor);
	return true;
}

static void judge_device(struct state *state, const struct stamping *stamping, const struct item *file,
			 uint64_t device)
{
	struct spelling spelling;
	const char *name = roster_entry(stamping->roster, file, &spelling).name;
	const struct target *target = selection_target_of(stamping->selection, name);

	if (file->fate == FATE_KEEP)
		state_judge_device(state, device, target->path, name_within(name, target->name));
	else
		state_judge_device(state, device, target->stage_dir->base, ".");
}

static void add_files(struct state *state, const struct stamping *stamping)
{
	const struct roster *roster = stamping->roster;
	const struct stamp *last = NULL;

	for (size_t i = 0; i < roster->count; i++) {
		const struct item *file = &roster->items[i];
		const struct stamp *stamp = &roster->stamps[i];

		if (stamp->size == 0)
			continue;
		if (!last || last->device != stamp->device)
			judge_device(state, stamping, file, stamp->device);
		state_add(state, stamp, &roster->runs.items[file->first_run], file->run_count);
		last = stamp;
	}
}

static uint64_t unsettled_bytes(const struct roster *roster, int64_t moment)
{
	uint64_t size = 0;

	for (size_t i = 0; i < roster->count; i++)
		if (!stamp_is_settled(&roster->stamps[i], moment))
			size += roster->stamps[i].size;
	return size;
}

bool memo_prepare(const struct memo *memo, struct roster *roster, const struct crew *crew,
		  struct error *error)
{
	struct reading *reading = crew->sink->reading;
	struct selection *selection = crew->sink->type->selection(crew->sink);
	struct stamping stamping = { roster, selection };

	if (!roster->stamps || memo->is_up_to_date)
		return true;
	selection->destination.workers = crew->workers;
	if (!destination_finish(&selection->destination, error) ||
	    !thread_loop(roster->count, GRAIN, crew->workers, crew->cancel, stamp_late, &stamping, error))
		return false;
	reading->state = new_state(crew->sink);
	if (!reading->state)
		return fail_memory(error);
	add_files(reading->state, &stamping);
	if (unsettled_bytes(roster, stamp_clock()) >= WORTH_A_WAIT)
		cancel_sleep(crew->cancel, LONGEST_WAIT);
	reading->stamped_at = stamp_clock();
	return true;
}

void memo_write(struct sink *sink)
{
	struct reading *reading = sink->reading;
	const struct state_origin origin = { reading->key, store_name(reading->store), .was_restored = true };

	if (!sink->type->selection || !reading->key)
		return;
	if (reading->state) {
		state_write(reading->state, &origin, &reading->manifest.set, reading->stamped_at);
	} else if (reading->job->incremental && !reading->foreign && !reading_is_incremental(reading)) {
		reading->state = new_state(sink);
		if (reading->state)
			state_write(reading->state, &origin, NULL, 0);
	}
}
