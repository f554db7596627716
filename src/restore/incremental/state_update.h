/*
 * What a restore leaves in the state directory: where the tree came from, which makes that the next save's
 * parent; and each file's stamp, which spares the next save or restore the reading of it.
 *
 * Stamps are taken while the files are still staged, where nobody else can change them. A file that
 * publishing has to rename by itself, or to give another time, no longer has its stamp, and is read once
 * more.
 */
#pragma once

#include "restore/incremental/entry_table.h"
#include "restore/source/worker_group.h"

/* What the directory said before this restore. Starts zeroed; free `known`. */
struct state_update {
	struct state *known;
	bool has_same_origin; /* That the tree was last restored from this very key. */
	bool is_up_to_date;   /* And it knew every file, so that there is nothing to add. */
};

/* For a sink that writes a tree. */
bool state_update_recall(struct state_update *update, struct sink *sink, struct error *error);

/* Frees what is known, once the files that it vouches for have been kept, and no others. */
void state_update_forget(struct state_update *update, const struct entry_table *entries);

/* After the last entry: has that sink complete what it has staged, and leaves a new state in the reading. */
bool state_update_prepare(const struct state_update *update, struct entry_table *entries,
			  const struct worker_group *group, struct error *error);

/*
 * Once any sink has finished: writes that state, if there is one. Of a plain archive only the origin is
 * noted, and only for a job that saves incrementally.
 */
void state_update_write(struct sink *sink);
