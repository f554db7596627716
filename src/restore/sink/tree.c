#include "restore/sink/tree.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/fs/write/add.h"
#include "cachepipe/fs/write/publish.h"
#include "cachepipe/fs/write/write.h"
#include "cachepipe/job/path_lists.h"
#include "restore/sink/foreign_queue.h"

static struct selection *selection_of(struct sink *sink)
{
	return &((struct tree_sink *)sink)->selection;
}

static bool tree_open(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;

	if (reading->job->cache->sources.count > 0)
		((struct tree_sink *)sink)->record =
			stored_archive_want(&reading->archive, SOURCES_TAG, SOURCES_LIMIT);
	if (use_is_recorded(reading->job->cache))
		((struct tree_sink *)sink)->use_attachment =
			stored_archive_want(&reading->archive, USE_TAG, USE_LIMIT);
	return selection_open(selection_of(sink), reading->job, reading->request, &reading->cancel, error);
}

static bool tree_exists(struct sink *sink)
{
	const struct destination *destination = &selection_of(sink)->destination;

	for (size_t i = 0; i < destination->targets.count; i++)
		if (access(destination->targets.items[i].path, F_OK) == 0)
			return true;
	return false;
}

static bool tree_choose(struct sink *sink, enum sink_need *need, struct error *error)
{
	const struct header *header = &sink->reading->archive.header;
	struct selection *selection = selection_of(sink);

	if (!selection_choose(selection, header, error))
		return false;

	bool skips_some = selection->destination.units && tree_exists(sink);

	*need = selection_is_whole(selection, header) && !skips_some ? SINK_NEEDS_ALL : SINK_NEEDS_SOME;
	return true;
}

static bool tree_prepare(struct sink *sink, struct error *error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	struct destination *destination = &tree->selection.destination;
	const struct reading *reading = sink->reading;
	const struct stats *stats = reading_stats(reading);

	/* If a kept file changes, the archive must be read again, which a pipe does not allow. */
	bool may_keep = !destination->units && !tree->kept_file_changed &&
			!store_has(reading->archive.store, STORE_PIPE);

	destination->workers = reading->budget.workers;
	if (!selection_open_stage_dirs(&tree->selection, &reading->archive.header, stats, may_keep, error))
		return false;
	if (!destination->units)
		return true;

	/* In a plain archive, an absent hard link may need the data of a file that is present. */
	tree->skips_present = stored_archive_is_incremental(&reading->archive) ||
			      destination->units->is_one_unit ||
			      (stats->entries > 0 && stats->hardlinks == 0);
	return add_survey(destination, error);
}

static bool tree_wants(struct sink *sink, const char *first, const char *last)
{
	struct tree_sink *tree = (struct tree_sink *)sink;

	return selection_overlaps(&tree->selection, first, last) &&
	       !(tree->skips_present && add_is_range_present(&tree->selection.destination, first, last));
}

/* Whether the entry, which lies in `target` or in none, is to be in the destination after this restore. */
static bool is_selected(struct selection *selection, const struct target *target, const struct entry *entry)
{
	if (!target)
		return false;
	if (selection->excludes_more &&
	    pattern_rules_cover(&selection->scope.excludes, entry->name, strlen(target->name),
				entry->kind == ENTRY_DIRECTORY))
		return false;
	return !add_is_present(&selection->destination, entry);
}

static uint32_t tree_volume_of(struct sink *sink, const struct entry *entry)
{
	struct selection *selection = selection_of(sink);

	return is_selected(selection, selection_target_of(selection, entry->name), entry) ? 1
											  : SINK_NO_VOLUME;
}

/* An excluded directory is removed with all in it, so only a target need ask whether a parent is excluded. */
static bool is_excluded(const struct selection *selection, const struct target *target,
			const struct entry *entry)
{
	const struct pattern_rules *rules = &selection->scope.excludes;
	bool is_directory = entry->kind == ENTRY_DIRECTORY;

	if (!selection->excludes_more || !target)
		return false;
	if (strcmp(target->name, entry->name) == 0)
		return pattern_rules_cover(rules, entry->name, strlen(entry->name), is_directory);
	return pattern_rules_judge(rules, entry->name, is_directory) == PATTERN_IGNORED;
}

static bool tree_take(struct sink *sink, struct sink_worker *worker, const struct payload *payload,
		      struct error *error)
{
	struct selection *selection = selection_of(sink);
	const struct entry *entry = &payload->entry;
	struct stage_dir *stage_dir = selection_stage_dir_of(selection, entry->name);

	if (!stage_dir)
		return true;
	if (((struct tree_sink *)sink)->skips_present && add_is_present(&selection->destination, entry))
		return true;

	/* An entry that is staged only because a hard link may need it has no target. */
	const struct target *target = selection_target_of(selection, entry->name);
	bool is_kept = target && keep_payload(&worker->keeper, &selection->destination, target, payload);

	if (!is_kept && !write_payload(stage_dir, &worker->cursor, payload, error))
		return false;
	if (payload->kind == PAYLOAD_NEXT_PIECE)
		return true;

	/* What the caller excludes is taken out only at the end, for a hard link may need it too. */
	if (is_excluded(selection, target, entry) &&
	    !stage_dir_defer(stage_dir, &stage_dir->unwanted, entry, error))
		return false;
	return !is_selected(selection, target, entry) ||
	       reading_count(sink->reading, &worker->tally, entry, error);
}

/* Staging another tool's tar, which may have any names, in any order, and the same name twice. */

static bool tree_begin_foreign(struct sink *sink, struct error *error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	struct reading *reading = sink->reading;

	tree->queue = foreign_queue_start(reading->budget.workers, &reading->cancel, reading->ledger);
	(void)error;
	return true;
}

/* Of two entries with one name the later wins, so the workers must be done with the earlier. */
static bool make_way(struct tree_sink *tree, struct sink_worker *worker, struct stage_dir *stage_dir,
		     const struct entry *entry, struct error *error)
{
	struct reading *reading = tree->sink.reading;
	uint64_t *written = table_at_name(&tree->written, entry->name, strlen(entry->name));

	if (!written)
		return fail_memory(error);
	if ((*written)++ == 0)
		return true;
	directory_leave(&worker->cursor);
	if (!foreign_queue_drain(tree->queue, error))
		return false;

	bool ok = write_make_way(&tree->selection.destination, stage_dir, entry, error);

	ledger_tap(reading->ledger, STAGE_FILES);
	return ok;
}

/*
 * If the file that a hard link shares was left out, its data has gone by. Where nothing is left out, a
 * missing one is damage, which finishing the stage directory finds.
 */
static bool check_link(struct tree_sink *tree, const struct entry *entry, struct error *error)
{
	const struct cache *cache = tree->sink.reading->job->cache;
	const uint64_t *written = table_at_name(&tree->written, entry->link, strlen(entry->link));

	if (!written)
		return fail_memory(error);
	return *written > 0 || cache->paths.count + cache->excludes.count == 0 ||
	       fail(error, ERROR_FAILED,
		    "'%s' is a hard link to '%s', which the PATHs or excludes leave out (restore both)",
		    entry->name, entry->link);
}

static bool tree_take_foreign(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
			      struct tar_reader *tar, struct error *error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	struct reading *reading = sink->reading;
	struct stage_dir *stage_dir;

	if (!selection_discover(&tree->selection, entry, &stage_dir, error))
		return false;
	if (!stage_dir)
		return true;
	if (!reading_count(reading, &worker->tally, entry, error))
		return false;
	if (entry->kind == ENTRY_HARDLINK && !check_link(tree, entry, error))
		return false;
	if (!make_way(tree, worker, stage_dir, entry, error))
		return false;

	/* Only files go to the workers. The rest is little work, and its order matters. */
	if (entry->kind == ENTRY_FILE)
		return foreign_queue_send(tree->queue, stage_dir, entry, tar, error);
	ledger_tap(reading->ledger, STAGE_CODEC);

	bool ok = write_payload(stage_dir, &worker->cursor, &(struct payload){ .entry = *entry }, error);

	ledger_tap(reading->ledger, STAGE_FILES);
	return ok;
}

static bool tree_end_foreign(struct sink *sink, struct error *error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;

	if (!foreign_queue_finish(tree->queue, error))
		return false;
	selection_warn_unmatched(&tree->selection);
	return true;
}

static bool tree_may_keep(struct sink *sink)
{
	const struct destination *destination = &selection_of(sink)->destination;

	for (size_t i = 0; i < destination->targets.count; i++)
		if (destination->targets.items[i].may_keep)
			return true;
	return false;
}

static struct state *tree_new_state(struct sink *sink)
{
	const struct selection *selection = selection_of(sink);
	const struct job *job = selection->job;
	CLEANUP(strings_free) struct strings asked = { 0 };

	for (size_t i = 0; i < job->cache->paths.count; i++)
		strings_add(&asked, selection->arguments[i].names.items[0]);
	return state_new(job->agent, &selection->scope.places,
			 asked.count > 0 ? &asked : &sink->reading->archive.header.asked);
}

static const struct target *target_of(struct sink *sink, const struct entry *entry)
{
	return selection_target_of(selection_of(sink), entry->name);
}

static bool tree_find(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
		      struct old_file *old)
{
	return keep_find(&worker->keeper, target_of(sink, entry), entry, old);
}

static int tree_open_old(struct sink *sink, struct sink_worker *worker, const struct entry *entry)
{
	return keep_open(&worker->keeper, target_of(sink, entry), entry);
}

static int tree_open_to_compare(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
				const struct extents *map, struct old_file *old)
{
	return keep_open_to_compare(&worker->keeper, target_of(sink, entry), entry, map, old);
}

static bool tree_keep(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
		      const struct old_file *old, struct error *error)
{
	if (!keep_file(&selection_of(sink)->destination, target_of(sink, entry), entry, old, error))
		return false;
	worker->tally.reused_bytes += entry->size;
	return reading_count(sink->reading, &worker->tally, entry, error);
}

static void tree_note_pass(struct sink *sink, int64_t began)
{
	keep_note_pass(&selection_of(sink)->destination, began);
}

static bool tree_complete(struct sink *sink, struct error *error)
{
	struct destination *destination = &selection_of(sink)->destination;

	destination->workers = sink->reading->budget.workers;
	return destination_finish(destination, error);
}

static bool tree_stamp_staged(struct sink *sink, struct sink_worker *worker, const char *name,
			      struct stamp *stamp)
{
	const struct stage_dir *stage_dir = selection_stage_dir_of(selection_of(sink), name);
	const char *leaf;
	struct stat status;
	int at = stage_dir->suits_stamps
			 ? directory_seek(&worker->cursor, stage_dir->tree, name, false, &leaf)
			 : -1;

	if (at < 0 || fstatat(at, leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	*stamp = stamp_of(&status);
	return true;
}

/* The save that follows replaces its own key if that lacks a PATH. */
static bool will_be_replaced(const struct reading *reading)
{
	const struct job *job = reading->job;

	return reading->request->will_save && reading->archive.store == job->agent->store &&
	       reading->archive.key && strcmp(reading->archive.key, job->cache->key) == 0;
}

/* Sources are made newer first, so that a kill at any moment costs a rebuild at most. */
static bool advance_and_publish(struct tree_sink *tree, struct error *error)
{
	const struct reading *reading = tree->sink.reading;
	struct destination *destination = &tree->selection.destination;
	const struct sources_archive archive = { &reading->archive.header.asked, tree->record,
						 reading->newest };

	if (!sources_times_advance(&tree->times, reading->job, &archive, error))
		return false;
	reading->job->progress->publishing = true;
	if (!(destination->units ? add_publish(destination, error) : publish(destination, error)))
		return false;
	tree->kept_existing = destination->kept_existing;
	tree->is_exact = tree->times && tree_holds_exactly(tree);
	return true;
}

static bool tree_finish(struct sink *sink, struct error *error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	struct destination *destination = &tree->selection.destination;

	if (!tree_complete(sink, error))
		return false;
	if (destination->units && destination->units->is_one_unit && destination->present.count > 0) {
		tree->kept_existing = tree->added_nothing = true;
		return true;
	}
	if (!advance_and_publish(tree, error)) {
		sources_times_close(tree->times);
		tree->times = NULL;
		return false;
	}

	/* If there is no memory for the record of use, every unit counts as new. */
	if (tree->use_attachment && tree->use_attachment->data.size > 0)
		buffer_append(&tree->use_record, tree->use_attachment->data.data,
			      tree->use_attachment->data.size);
	tree->short_of_path = tree->selection.short_of_path;
	if (tree->short_of_path && will_be_replaced(sink->reading))
		path_lists_warn(sink->reading->job, &sink->reading->archive.header.asked);
	return true;
}

bool tree_holds_exactly(const struct tree_sink *tree)
{
	const struct selection *selection = &tree->selection;
	const struct reading *reading = tree->sink.reading;

	if (reading->foreign || selection->destination.differs || selection->excludes_more)
		return false;
	return selection_is_whole(selection, &reading->archive.header) &&
	       selection_covers_all(selection, &reading->archive.header);
}

static void tree_close(struct sink *sink)
{
	struct tree_sink *tree = (struct tree_sink *)sink;

	tree->kept_file_changed |= tree->selection.destination.kept.has_changed;
	tree->skips_present = false;
	table_free(&tree->written);
	selection_free(&tree->selection);
}

struct tree_sink tree_sink(void)
{
	static const struct sink_tree_type tree = {
		.exists = tree_exists,
		.may_keep = tree_may_keep,
		.new_state = tree_new_state,
		.find = tree_find,
		.open = tree_open_old,
		.open_to_compare = tree_open_to_compare,
		.keep = tree_keep,
		.note_pass = tree_note_pass,
		.complete = tree_complete,
		.stamp_staged = tree_stamp_staged,
	};
	static const struct sink_type type = {
		.stage = STAGE_FILES,
		.may_split = true,
		.may_use_local_cache = true,
		.open = tree_open,
		.choose = tree_choose,
		.prepare = tree_prepare,
		.wants = tree_wants,
		.volume_of = tree_volume_of,
		.tree = &tree,
		.take = tree_take,
		.begin_foreign = tree_begin_foreign,
		.take_foreign = tree_take_foreign,
		.end_foreign = tree_end_foreign,
		.finish = tree_finish,
		.close = tree_close,
	};

	return (struct tree_sink){ .sink.type = &type };
}
