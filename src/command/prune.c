#include <stdlib.h>

#include "cachepipe/base/thread.h"
#include "cachepipe/store/marks.h"
#include "command/survey.h"

bool removals_add(struct removals *removals, struct store *store, const struct store_object *object,
		  struct error *error)
{
	if (!array_grow(removals))
		return fail_memory(error);
	removals->items[removals->count++] = (struct removal){ .store = store, .object = object };
	return true;
}

struct remover {
	struct pruner *pruner;
	struct removals *removals;
};

static bool remove_some(void *context, size_t first, size_t end, struct error *error)
{
	const struct remover *remover = context;
	struct pruner *pruner = remover->pruner;

	for (size_t i = first; i < end; i++) {
		struct removal *removal = &remover->removals->items[i];

		removal->is_done =
			pruner->rules->dry_run || store_remove(removal->store, removal->object->key,
							       pruner->job->cancel, error) != STORE_FAILED;
		if (!removal->is_done && !pruner_tolerate(pruner, error))
			return false;
	}
	return true;
}

bool removals_carry_out(struct removals *removals, struct pruner *pruner, struct error *error)
{
	struct remover remover = { pruner, removals };

	return thread_loop(removals->count, 1, catalog_connections(pruner->job), pruner->job->cancel,
			   remove_some, &remover, error);
}

static bool remove_doomed(void *context, size_t first, size_t end, struct error *error)
{
	struct pruner *pruner = context;

	for (size_t i = first; i < end; i++) {
		struct candidate *candidate = &pruner->candidates.items[i];
		enum store_result result = STORE_OK;

		if (!candidate->is_doomed)
			continue;
		if (!pruner->rules->dry_run)
			result = store_remove_version(candidate->shelf->store, candidate->object->key,
						      &candidate->version, pruner->job->cancel, error);
		if (result == STORE_FAILED && !pruner_tolerate(pruner, error))
			return false;
		candidate->is_removed = result == STORE_OK || result == STORE_MISSING;
	}
	return true;
}

static bool record(struct pruning *pruning, const struct candidate *candidate)
{
	if (!candidate->is_under_prefix || candidate->finding == FINDING_GONE)
		return true;
	if (candidate->finding == FINDING_FOREIGN) {
		pruning->foreign++;
	} else if (!candidate->is_removed) {
		tally_add(&pruning->kept, candidate->object->size);
	} else {
		if (!array_grow(&pruning->removed))
			return false;
		pruning->removed.items[pruning->removed.count++] =
			(struct pruned){ candidate->shelf->store, candidate->object };
		pruning->removed_bytes += candidate->object->size;
	}
	return true;
}

/* Where there are packs, any object may be a manifest that needs some, whatever its key. */
static bool must_be_examined(const struct pruner *pruner, const struct candidate *candidate)
{
	return pruner->packs.count > 0 || rules_concern(pruner, candidate);
}

static bool prune_archives(struct pruner *pruner, struct error *error)
{
	const struct job *job = pruner->job;
	size_t count = pruner->candidates.count;

	if (!candidates_examine(&pruner->candidates, pruner, must_be_examined, error))
		return false;

	struct candidate **order = calloc(count + 1, sizeof(struct candidate *));

	if (!order)
		return fail_memory(error);
	for (size_t i = 0; i < count; i++)
		order[i] = &pruner->candidates.items[i];
	rules_judge(pruner, order);

	bool ok = thread_loop(count, 1, catalog_connections(job), job->cancel, remove_doomed, pruner, error);

	for (size_t i = 0; i < count; i++)
		if (!record(pruner->pruning, order[i]))
			ok = fail_memory(error);
	free(order);
	return ok;
}

enum mark_owner {
	OWNER_UNLISTED,
	OWNER_REMOVED,
	OWNER_KEPT,
};

/* For each mark of a shelf, what has become of its key. `keys` are the shelf's candidates. */
static bool find_owners(const struct shelf *shelf, const struct candidate *keys, enum mark_owner *owners,
			struct error *error)
{
	for (size_t i = 0; i < shelf->keys.count; i++) {
		struct mark_name name;

		if (!marks_name_of(keys[i].object->key, &name, error))
			return false;

		const struct store_object *mark = catalog_find(&shelf->marks, name.text);

		if (mark)
			owners[mark - shelf->marks.items] = keys[i].is_removed ? OWNER_REMOVED : OWNER_KEPT;
	}
	return true;
}

/* A young mark with no key may be that of one that was saved after the keys were listed. */
static bool choose_marks(const struct pruner *pruner, const struct shelf *shelf, const struct candidate *keys,
			 struct removals *removals, struct error *error)
{
	enum mark_owner *owners = calloc(shelf->marks.count, sizeof(*owners));
	bool ok = owners ? find_owners(shelf, keys, owners, error) : fail_memory(error);

	for (size_t i = 0; ok && i < shelf->marks.count; i++) {
		const struct store_object *mark = &shelf->marks.items[i];
		bool is_old = mark->modified < pruner->now - LEFTOVER_AGE;

		if (owners[i] == OWNER_REMOVED || (owners[i] == OWNER_UNLISTED && is_old))
			ok = removals_add(removals, store_marks(shelf->store), mark, error);
	}
	free(owners);
	return ok;
}

static bool prune_marks(struct pruner *pruner, struct error *error)
{
	const struct catalog *catalog = &pruner->pruning->catalog;
	struct removals removals = { 0 };
	size_t first_key = 0;
	bool ok = true;

	for (size_t i = 0; ok && i < catalog->count; i++) {
		const struct shelf *shelf = &catalog->items[i];
		const struct candidate *keys =
			shelf->keys.count > 0 ? &pruner->candidates.items[first_key] : NULL;

		if (shelf->marks.count > 0)
			ok = choose_marks(pruner, shelf, keys, &removals, error);
		first_key += shelf->keys.count;
	}
	ok = ok && removals_carry_out(&removals, pruner, error);
	free(removals.items);
	return ok;
}

static bool sweep(struct pruner *pruner, struct error *error)
{
	struct pruning *pruning = pruner->pruning;

	for (size_t i = 0; i < pruning->catalog.count; i++) {
		bool ok = store_sweep(pruning->catalog.items[i].store, pruner->rules->prefix,
				      pruner->now - LEFTOVER_AGE, pruner->rules->dry_run, &pruning->swept,
				      pruner->job->cancel, error);

		if (!ok && (i == 0 || !pruner_tolerate(pruner, error)))
			return false;
	}
	return true;
}

/*
 * All the keys are listed, since those outside the prefix may share packs with those under it. Where that is
 * not allowed, or is too much, the archives under the prefix can still be pruned by what they show
 * themselves.
 */
static bool list(const struct pruner *pruner, struct catalog *catalog, struct error *error)
{
	const struct job *job = pruner->job;
	const struct prune_rules *rules = pruner->rules;
	const struct catalog_request all = {
		.prefix = "", .recursive = rules->recursive, .wants_packs = true, .wants_marks = true
	};
	const struct catalog_request some = { .prefix = rules->prefix };
	bool some_would_do = *rules->prefix && !rules->recursive && rules->unused_for < 0;
	struct error ignored;

	if (catalog_list(job, &all, catalog, error))
		return true;
	catalog_free(catalog);
	if (!some_would_do || !catalog_list(job, &some, catalog, &ignored))
		return false;
	warning(job->warnings, "%s; passing over any packs and marks", error->message);
	return true;
}

static bool take_stock(struct pruner *pruner, struct error *error)
{
	struct catalog *catalog = &pruner->pruning->catalog;

	if (!list(pruner, catalog, error))
		return false;
	return candidates_add(&pruner->candidates, catalog, pruner->rules->prefix, error) &&
	       packs_index(pruner, error);
}

static bool take_steps(struct pruner *pruner, struct error *error)
{
	static bool (*const steps[])(struct pruner *, struct error *) = { take_stock, prune_archives,
									  packs_prune, prune_marks, sweep };

	for (size_t i = 0; i < COUNT_OF(steps); i++)
		if (!steps[i](pruner, error))
			return false;
	if (pruner->failures > 0)
		return fail(error, ERROR_FAILED,
			    "cannot prune all of %s: %u of its objects could not be read or removed",
			    store_name(pruner->job->store), (unsigned)pruner->failures);
	return catalog_check_whole(&pruner->pruning->catalog, error);
}

bool prune(const struct job *job, const struct prune_rules *rules, struct pruning *pruning,
	   struct error *error)
{
	struct pruner pruner = { .job = job, .rules = rules, .pruning = pruning, .now = clock_wall() };

	*pruning = (struct pruning){ 0 };

	bool ok = take_steps(&pruner, error);

	candidates_free(&pruner.candidates);
	free(pruner.packs.items);
	return ok;
}

void prune_free(struct pruning *pruning)
{
	catalog_free(&pruning->catalog);
	free(pruning->removed.items);
	strings_free(&pruning->swept);
}
