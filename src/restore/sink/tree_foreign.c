/* Staging another tool's tar, which may have any names, in any order, and the same name twice. */
#include <string.h>

#include "cachepipe/fs/write/finish.h"
#include "restore/sink/foreign_queue.h"
#include "restore/sink/tree.h"

bool tree_begin_foreign(struct sink *sink, struct error *error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	struct reading *reading = sink->reading;

	tree->queue = foreign_queue_start(reading->budget.workers, &reading->cancel, reading->ledger, error);
	return tree->queue;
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

	bool ok = finish_make_way(&tree->selection.destination, stage_dir, entry, error);

	ledger_tap(reading->ledger, STAGE_FILES);
	return ok;
}

/*
 * If the file that a hard link shares was left out, its data has gone by. Where nothing is left out, a
 * missing one is damage, which finishing the stage directory finds.
 */
static bool check_link(struct tree_sink *tree, const struct entry *entry, struct error *error)
{
	const struct job *job = tree->sink.reading->job;
	const uint64_t *written = table_at_name(&tree->written, entry->link, strlen(entry->link));

	if (!written)
		return fail_memory(error);
	return *written > 0 || job->paths.count + job->excludes.count == 0 ||
	       fail(error, ERROR_FAILED,
		    "'%s' is a hard link to '%s', which the PATHs or excludes leave out (restore both)",
		    entry->name, entry->link);
}

bool tree_take_foreign(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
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

	bool ok = write_parcel(stage_dir, &worker->cursor, &(struct parcel){ .entry = *entry }, error);

	ledger_tap(reading->ledger, STAGE_FILES);
	return ok;
}

bool tree_end_foreign(struct sink *sink, struct error *error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;

	if (!foreign_queue_finish(tree->queue, error))
		return false;
	selection_warn_unmatched(&tree->selection);
	return true;
}
