/* The sources for a plain archive of ours, whose frames hold tar. */
#include <stdlib.h>

#include "restore/source/frame_reader.h"
#include "restore/source/source.h"
#include "restore/split/arms.h"

static bool read_stream(struct sink *sink, struct error *error)
{
	if (!source_do_without_split(sink, "a store that serves ranges, and this one does not", error))
		return false;
	if (!source_prepare(sink, error))
		return false;

	const struct worker_group group = worker_group_for_all(sink, UINT64_MAX);

	return frame_reader_run_forward(&group, error);
}

static bool read_in_two_arms(const struct worker_group *group, struct error *error)
{
	const struct index *index = &group->sink->reading->archive.index;
	struct split_chunk *frames = calloc(index->records.count, sizeof(*frames));

	if (!frames)
		return fail_memory(error);
	for (size_t i = 0; i < index->records.count; i++)
		frames[i] = (struct split_chunk){ index->records.items[i].entries,
						  index->records.items[i].content_bytes };

	bool ok = arms_run(group, frame_reader_run_indexed, frames, index->records.count, error);

	free(frames);
	return ok;
}

static bool read_indexed(struct sink *sink, struct error *error)
{
	const struct stats *stats = &sink->reading->archive.index.stats;
	struct job_progress *progress = sink->reading->job->progress;

	if (!budget_check_size(sink->reading->job, stats->entries, stats->content_bytes, error))
		return false;
	if (!source_prepare(sink, error))
		return false;
	progress->archive_total = progress->archive_bytes;

	const struct worker_group group = worker_group_for_all(sink, stats->entries);

	return source_should_split(sink) ? read_in_two_arms(&group, error)
					 : frame_reader_run_indexed(&group, error);
}

const struct source source_stream = { .index = SOURCE_MEETS_INDEX, .read = read_stream };
const struct source source_indexed = { .index = SOURCE_NEEDS_INDEX, .read = read_indexed };
const struct source source_index_only = { .index = SOURCE_NEEDS_INDEX, .read = sink_do_nothing };
