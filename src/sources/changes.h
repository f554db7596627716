/*
 * Which sources a build must take as changed since a record was made.
 *
 * A source is unchanged if the record has its kind, mode and digest. But tools follow symlinks and expand
 * globs, and would miss two kinds of change if only those sources had a new time:
 *
 *   - A changed symlink makes what it leads to changed, with all below that.
 *   - A file that is gone makes its siblings changed, so that whatever was made from all of them is made
 *     again. If none of them has its suffix, the glob that found it must be a wider one, and every source
 *     with that suffix is changed.
 */
#pragma once

#include "sources/registry.h"

/*
 * Sets `is_changed` for each source, and `recorded_time` for the others. `newest` is the latest time among
 * the outputs that go with the record.
 *
 * `stray` becomes NULL, or a symlink that has come to lead out of the sources, to something that may be older
 * than that. No time that we may set can tell a build of that change.
 */
bool changes_find(struct source_list *list, const struct source_scope *scope, const struct buffer *record,
		  int64_t newest, const struct source_file **stray, struct error *error);

/* Marks every source as changed, which is all that can be said without a record. */
void changes_mark_all(struct source_list *list);

/*
 * Finds the sources that have been *backdated*: put in place with an older mtime, as mv, cp -p and tar do.
 * The outputs may have been built from what was there before, even if the bytes are the recorded ones again.
 * Only the ctime shows that, and only if it is later than a restore's own setting of times.
 *
 * Sets `backdated_at` to that ctime, for all below a backdated directory too, and to 0 for other sources.
 */
void changes_find_backdated(struct source_list *list, const struct registry *registry);
