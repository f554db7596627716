#include "restore/sink/tree.h"

#include <string.h>

#include "cachepipe/fs/write/publish.h"
#include "cachepipe/job/path_lists.h"

static struct selection *selection_of(struct sink *sink)
{
	return &((struct tree_sink *)sink)->selection;
}

static bool tree_open(struct sink *sink, struct error *error)
{
	struct reading *reading = sink->reading;

	if (reading->job->sources.count > 0)
		((struct tree_sink *)sink)->record = reading_want(reading, SOURCES_TAG, SOURCES_LIMIT);
	return selection_open(selection_of(sink), reading->job, &reading->cancel, error);
}

static bool tree_choose(struct sink *sink, enum sink_need *need, struct error *error)
{
	const struct header *header = &sink->reading->header;
	struct selection *selection = selection_of(sink);

	if (!selection_choose(selection, header, error))
		return false;
	*need = selection_is_whole(selection, header) ? SINK_NEEDS_ALL : SINK_NEEDS_SOME;
	return true;
}

static bool tree_prepare(struct sink *sink, struct error *error)
{
	const struct reading *reading = sink->reading;

	/* To keep files is to risk having to read the archive again, which a stream does not allow. */
	bool may_keep =
		!((struct tree_sink *)sink)->has_kept_in_vain && !store_has(reading->store, STORE_PIPE);

	return selection_open_stage_dirs(selection_of(sink), &reading->header, reading_stats(reading),
					 may_keep, error);
}

static bool tree_wants(const struct sink *sink, const char *first, const char *last)
{
	return selection_overlaps(&((const struct tree_sink *)sink)->selection, first, last);
}

static uint32_t tree_volume_of(const struct sink *sink, const struct entry *entry)
{
	const struct selection *selection = &((const struct tree_sink *)sink)->selection;
	const struct target *target = selection_target_of(selection, entry->name);

	if (!target)
		return SINK_NO_VOLUME;
	if (selection->excludes_more &&
	    pattern_rules_cover(&selection->scope.excludes, entry->name, strlen(target->name),
				entry->kind == ENTRY_DIRECTORY))
		return SINK_NO_VOLUME;
	return 1;
}

/* What lies in an excluded directory goes with it, so only a target need ask about those above it. */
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

static bool tree_take(struct sink *sink, struct sink_worker *worker, const struct parcel *parcel,
		      struct error *error)
{
	struct selection *selection = selection_of(sink);
	const struct entry *entry = &parcel->entry;
	struct stage_dir *stage_dir = selection_stage_dir_of(selection, entry->name);

	if (!stage_dir)
		return true;

	/* An entry that is staged only because a hard link may need it has no target. */
	const struct target *target = selection_target_of(selection, entry->name);
	bool is_kept = target && keep_parcel(&worker->keeper, &selection->destination, target, parcel);

	if (!is_kept && !write_parcel(stage_dir, &worker->cursor, parcel, error))
		return false;
	if (parcel->kind == PARCEL_NEXT_PIECE)
		return true;

	/* What the caller excludes is taken out only at the end, for a hard link may need it too. */
	if (is_excluded(selection, target, entry) &&
	    !stage_dir_defer(stage_dir, &stage_dir->unwanted, entry, error))
		return false;
	return reading_count(sink->reading, &worker->tally, entry, error);
}

/* The save that follows replaces its own key if that lacks a PATH. */
static bool will_be_replaced(const struct reading *reading)
{
	const struct job *job = reading->job;

	return job->will_save && reading->store == job->store && reading->key &&
	       strcmp(reading->key, job->key) == 0;
}

/* Sources are made newer first, so that a kill at any moment costs a rebuild at most. */
static bool advance_and_publish(struct tree_sink *tree, struct error *error)
{
	const struct reading *reading = tree->sink.reading;
	const struct sources_archive archive = { &reading->header.asked, tree->record, reading->newest };

	if (!sources_times_advance(&tree->times, reading->job, &archive, error))
		return false;
	reading->job->progress->publishing = true;
	if (!publish(&tree->selection.destination, error))
		return false;
	tree->is_exact = tree->times && tree_holds_exactly(tree);
	return true;
}

static bool tree_finish(struct sink *sink, struct error *error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	struct destination *destination = &tree->selection.destination;

	destination->workers = sink->reading->budget.workers;
	if (!destination_finish(destination, error))
		return false;
	if (!advance_and_publish(tree, error)) {
		sources_times_close(tree->times);
		tree->times = NULL;
		return false;
	}
	tree->short_of_path = tree->selection.short_of_path;
	if (tree->short_of_path && will_be_replaced(sink->reading))
		path_lists_warn(sink->reading->job, &sink->reading->header.asked);
	return true;
}

bool tree_holds_exactly(const struct tree_sink *tree)
{
	const struct selection *selection = &tree->selection;
	const struct reading *reading = tree->sink.reading;

	if (reading->foreign || selection->destination.differs || selection->excludes_more)
		return false;
	return selection_is_whole(selection, &reading->header) &&
	       selection_covers_all(selection, &reading->header);
}

static void tree_close(struct sink *sink)
{
	struct tree_sink *tree = (struct tree_sink *)sink;

	tree->has_kept_in_vain |= tree->selection.destination.kept.has_changed;
	table_free(&tree->written);
	selection_free(&tree->selection);
}

struct tree_sink tree_sink(void)
{
	static const struct sink_type type = {
		.stage = STAGE_FILES,
		.may_split = true,
		.may_use_local_cache = true,
		.open = tree_open,
		.choose = tree_choose,
		.prepare = tree_prepare,
		.wants = tree_wants,
		.volume_of = tree_volume_of,
		.selection = selection_of,
		.take = tree_take,
		.begin_foreign = tree_begin_foreign,
		.take_foreign = tree_take_foreign,
		.end_foreign = tree_end_foreign,
		.finish = tree_finish,
		.close = tree_close,
	};

	return (struct tree_sink){ .sink.type = &type };
}
