/*
 * A sink is where the entries of an archive go: a staged tree, a verifier or a lister. A source (source.h)
 * feeds it, and neither knows what the other is. The calls come in this order:
 *
 *	open ─┬─ choose, prepare, take ... ───────────────────┬─ finish, close      an archive of ours
 *	      └─ begin_foreign, take_foreign ..., end_foreign ─┘                     another tool's tar
 *
 * After a failure or a miss only `close` follows. A closed sink may be opened again, for another attempt.
 */
#pragma once

#include "cachepipe/archive/tar/tar.h"
#include "cachepipe/fs/write/keep.h"
#include "restore/reading.h"

enum sink_need {
	SINK_NEEDS_INDEX, /* No entries, if the index can be had without them. */
	SINK_NEEDS_NAMES, /* Every entry, and no data if the entries can be had without it. */
	SINK_NEEDS_SOME,
	SINK_NEEDS_ALL,
};

#define SINK_NO_VOLUME 0

/* What one worker keeps between its calls to a sink. Starts zeroed. */
struct sink_worker {
	struct tally tally;
	struct cursor cursor;
	struct keeper keeper;
};

/* The first member of each kind of sink. */
struct sink {
	const struct sink_type *type;
	struct reading *reading; /* Set before `open`. */
	bool in_order;           /* The sink must be fed by one worker. */
};

/*
 * What a sink that writes a tree can do for a source that would rather not fetch what is there already. These
 * calls come after `prepare`. fs/write/keep.h describes the ones that take a worker, under the same names.
 */
struct sink_tree_type {
	/* Whether any of the tree is there, and whether files of it may be kept. */
	bool (*exists)(struct sink *sink);
	bool (*may_keep)(struct sink *sink);

	/* An empty state for the PATHs of the tree, or NULL if out of memory. */
	struct state *(*new_state)(struct sink *sink);

	bool (*find)(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
		     struct old_file *old);
	int (*open)(struct sink *sink, struct sink_worker *worker, const struct entry *entry);
	int (*open_to_compare)(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
			       const struct extents *map, struct old_file *old);
	bool (*keep)(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
		     const struct old_file *old, struct error *error);
	void (*note_pass)(struct sink *sink, int64_t began);

	/*
	 * After the last entry: completes what is staged. Then `stamp_staged` gives a file's stamp, if any.
	 */
	bool (*complete)(struct sink *sink, struct error *error);
	bool (*stamp_staged)(struct sink *sink, struct sink_worker *worker, const char *name,
			     struct stamp *stamp);
};

struct sink_type {
	enum stage stage; /* What the time in `take` counts as. */
	bool may_split;
	bool may_use_local_cache;
	bool checks_all; /* The source must also check the bytes that no entry needs. */

	/* Before the lookup, so that a mistake in the call shows on a miss too. */
	bool (*open)(struct sink *sink, struct error *error);

	/* Once the header has been read: says how much of the archive it needs. Writes nothing. */
	bool (*choose)(struct sink *sink, enum sink_need *need, struct error *error);

	/* Before the first entry. The budget is known, and the index if the source starts from it. */
	bool (*prepare)(struct sink *sink, struct error *error);

	/* Whether the sink needs any name from `first` to `last`. */
	bool (*wants)(struct sink *sink, const char *first, const char *last);

	/*
	 * Asked of each entry of an incremental cache before any is taken. SINK_NO_VOLUME means that the sink
	 * does not need the entry. Entries with the same number can be hard links to each other, and a link
	 * between two volumes comes as a file of its own.
	 */
	uint32_t (*volume_of)(struct sink *sink, const struct entry *entry);

	const struct sink_tree_type *tree; /* NULL unless the sink writes a tree. */

	/*
	 * From any worker, in any order. The sink counts the entry, or passes over one that it does not need.
	 */
	bool (*take)(struct sink *sink, struct sink_worker *worker, const struct payload *payload,
		     struct error *error);

	/*
	 * From one thread, in the tar's order. The sink reads a file's data from `tar` if it needs it. Once
	 * `begin_foreign` has succeeded `end_foreign` is called, if need be with the reading cancelled.
	 */
	bool (*begin_foreign)(struct sink *sink, struct error *error);
	bool (*take_foreign)(struct sink *sink, struct sink_worker *worker, const struct entry *entry,
			     struct tar_reader *tar, struct error *error);
	bool (*end_foreign)(struct sink *sink, struct error *error);

	/* All has been read, and has passed every check. Only now may a sink show anything. */
	bool (*finish)(struct sink *sink, struct error *error);

	void (*close)(struct sink *sink);
};

void sink_worker_close(struct sink_worker *worker);

/* For the steps in which a kind of sink has nothing to do, and for one that needs every entry. */
bool sink_do_nothing(struct sink *sink, struct error *error);
bool sink_choose_all(struct sink *sink, enum sink_need *need, struct error *error);
bool sink_wants_all(struct sink *sink, const char *first, const char *last);
uint32_t sink_one_volume(struct sink *sink, const struct entry *entry);
