/*
 * Trimming by use. A cache carries a record of when each of its units was last used, and a save leaves out
 * the units that have gone unused for too long. Nothing is ever removed from the agent's disk.
 *
 * A unit was used if any of its files was made, read or touched since the last restore. Between processes,
 * the record waits in the state directory. Whatever is unknown counts as used, so nothing here can fail a
 * job: trouble only makes a cache larger.
 */
#pragma once

#include "cachepipe/archive/writer.h"
#include "cachepipe/job/scope.h"

/* The attachment that holds the record; see cachepipe-format(5). */
#define USE_TAG "USED"
#define USE_LIMIT GIB

struct use;

static inline bool use_is_recorded(const struct cache *cache)
{
	return cache->keep_unused_time > 0 || cache->keep_unused_saves > 0;
}

/*
 * Notes what has been used of the files that are there already, and sets their access times back. NULL if the
 * cache has no record, and every function below takes NULL.
 */
struct use *use_before_restore(const struct job *job);

/* Adds the record of the cache that was restored, which is empty after a miss, and frees `use`. */
void use_after_restore(struct use *use, const struct buffer *attachment);

/*
 * Looks at the tree, and decides which units the save leaves out. `may_be_unchanged` says that the save will
 * store nothing if the tree is as it was. `is_partial` says that the command did not run to its end, so that
 * no unit counts as unused.
 */
struct use *use_before_save(const struct job *job, const struct scope *scope, bool may_be_unchanged,
			    bool is_partial);

/* Whether the stored record is so far out of date that even an unchanged tree is to be saved. */
bool use_is_due(const struct use *use);

/*
 * Trimming alone is no reason to save. So while it seems that nothing has been added, units that have only
 * now expired are spared. The save then compares the tree; if that has changed, it stops sparing and starts
 * again.
 */
bool use_is_sparing(const struct use *use);
void use_stop_sparing(struct use *use);

/* How many units the save leaves out, and whether this is one of them. Any thread may ask. */
size_t use_count_trimmed(const struct use *use);
bool use_trims(const struct use *use, const struct unit *unit, bool is_directory);

/* Writes the record of the units that the save keeps. */
bool use_attach(const struct use *use, struct writer *writer, struct error *error);

/* Keeps what the save has learnt for the next step or job, and frees `use`. */
void use_after_save(struct use *use, bool was_saved);
