/* The sink of a restore: it stages the selected entries beside their destination, and then publishes them. */
#pragma once

#include "cachepipe/job/use.h"
#include "cachepipe/sources/sources.h"
#include "restore/selection.h"
#include "restore/sink/sink.h"

struct tree_sink {
	struct sink sink;
	struct selection selection;
	bool short_of_path; /* What was published had been saved without one of the PATHs. */
	bool kept_existing; /* A unit was not added, because something of it was there. */
	bool added_nothing; /* The whole cache is one such unit, so nothing was published. */
	bool skips_present; /* The entries of units that are there already are not staged. */

	/* For a job with sources. Once the archive is published, the caller settles and closes the times. */
	const struct attachment *record;
	struct sources_times *times;
	bool is_exact;          /* The PATHs hold the archive and nothing else. */
	bool kept_file_changed; /* In an earlier attempt, a file that was to be kept changed. */

	/* For a job that trims by use. Once the archive is published, the record is the caller's to free. */
	const struct attachment *use_attachment;
	struct buffer use_record;

	/* For another tool's tar. */
	struct foreign_queue *queue;
	struct table written; /* How often each name has come. */
};

struct tree_sink tree_sink(void);

/*
 * Between publishing and closing: whether the PATHs now hold all of the archive and nothing else. The
 * answer is no if that is not known, as for another tool's archive.
 */
bool tree_holds_exactly(const struct tree_sink *tree);
