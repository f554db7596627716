/*
 * The state directory: what this agent knows of the trees that it restored or saved.
 *
 * For each set of PATHs it keeps the key that they last came from or went to, and for each file a *stamp*
 * with the runs that its bytes equalled. A file that still has its stamp need not be read; fs/stamp.h says
 * which files may have one. Runs are kept by their frames' digests, so they hold for every manifest that
 * shares those frames.
 *
 * Losing the state costs only time. So whatever is missing, damaged or another user's is taken as unknown,
 * and a failure to write is a warning.
 */
#pragma once

#include "cachepipe/archive/incremental/pack.h"
#include "cachepipe/fs/path/place.h"
#include "cachepipe/fs/stamp.h"
#include "cachepipe/job/agent.h"

/* Where a tree came from, or went to. */
struct state_origin {
	const char *key;
	const char *store; /* Its `store_name`. */
	bool was_restored; /* Rather than saved. */
};

/* What is known of one set of PATHs. */
struct state;

/*
 * An empty state for these PATHs, given as names: the header's `asked`, or those of the PATHs that a restore
 * was given. Their order does not matter. NULL if out of memory. `agent` must outlive the state.
 */
struct state *state_new(const struct agent *agent, const struct places *places, const struct strings *asked);

/* NULL is fine. */
void state_free(struct state *state);

/* What the directory says of the origin, which holds until the state is freed; or NULL. */
const struct state_origin *state_load_origin(struct state *state);

/*
 * Adds the files that the directory knows, with their runs renumbered for `set`. Those with bytes in other
 * frames are left out. An agent that signs or checks signatures gets none: the directory is not signed.
 */
void state_load_files(struct state *state, const struct pack_set *set);

/* Forgets each file with a run that `keeps` does not. */
void state_keep_files(struct state *state, bool (*keeps)(const void *context, const struct run *run),
		      const void *context);

/* Whether the file with this stamp is known, and then its runs. Any thread may ask while none is adding. */
bool state_find(const struct state *state, const struct stamp *stamp, const struct run **runs, size_t *count);

/*
 * Notes that a file with this stamp has the bytes of these runs. One thread at a time. It does nothing for an
 * empty file, for one with holes, or when memory is short.
 */
void state_add(struct state *state, const struct stamp *stamp, const struct run *runs, size_t count);

/* Forgets the files that a save found unfit for a stamp when it read them. */
void state_forget_rejects(struct state *state, const struct stamp_rejects *rejects);

/* Whether the file with this stamp is known to have exactly these runs. From any thread, as `state_find`. */
bool state_confirm(struct state *state, const struct stamp *stamp, const struct run *runs, size_t count);

/* Forgets the files that `state_confirm` has not said yes to. */
void state_forget_unconfirmed(struct state *state);

/*
 * Replaces what the directory says of these PATHs with `origin` and the files added, whose runs are in `set`.
 * For a plain archive `set` is NULL, and only the origin is written.
 *
 * `moment` is a `stamp_clock` at or after which each file still had the bytes that were noted: for a save,
 * when it began; for a restore, just before it publishes. A file whose ctime is not clearly older than that
 * could change again without a trace, and is left out.
 */
void state_write(struct state *state, const struct state_origin *origin, const struct pack_set *set,
		 int64_t moment);

/* A pack that was found damaged, which no save on this agent leans on again. */
void state_note_damaged_pack(const struct agent *agent, const char *name);
bool state_pack_is_damaged(const struct agent *agent, const char *name);
