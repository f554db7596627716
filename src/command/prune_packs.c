/* Which packs go: those that only removed manifests named, and old ones that none names. */
#include <stdlib.h>
#include <string.h>

#include "command/survey.h"

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct known_pack *)a)->name, ((const struct known_pack *)b)->name);
}

static void join_copies(struct pruner *pruner)
{
	struct known_pack *packs = pruner->packs.items;
	size_t last = 0;

	qsort(packs, pruner->packs.count, sizeof(*packs), by_name);
	for (size_t i = 1; i < pruner->packs.count; i++) {
		if (by_name(&packs[last], &packs[i]) == 0)
			packs[last].bytes += packs[i].bytes;
		else
			packs[++last] = packs[i];
	}
	pruner->packs.count = last + 1;
}

bool packs_index(struct pruner *pruner, struct error *error)
{
	const struct catalog *catalog = &pruner->pruning->catalog;

	for (const struct shelf *shelf = catalog->items; shelf < catalog->items + catalog->count; shelf++) {
		for (size_t i = 0; i < shelf->packs.count; i++) {
			const struct store_object *object = &shelf->packs.items[i];

			if (!array_grow(&pruner->packs))
				return fail_memory(error);
			pruner->packs.items[pruner->packs.count++] =
				(struct known_pack){ .name = object->key, .bytes = object->size };
		}
	}
	if (pruner->packs.count > 0)
		join_copies(pruner);
	return true;
}

struct known_pack *packs_find(const struct pruner *pruner, const char *name)
{
	return bsearch(&(struct known_pack){ .name = name }, pruner->packs.items, pruner->packs.count,
		       sizeof(struct known_pack), by_name);
}

/*
 * Notes what each candidate needs or has let go of. Returns one that stays and whose needs are unknown, or
 * NULL.
 */
static const struct candidate *note_needs(struct pruner *pruner, const struct candidates *candidates)
{
	const struct candidate *unknown = NULL;

	for (size_t i = 0; i < candidates->count; i++) {
		const struct candidate *candidate = &candidates->items[i];

		if (!candidate->is_removed &&
		    (candidate->finding == FINDING_NONE || candidate->has_unknown_packs))
			unknown = candidate;
		for (size_t j = 0; j < candidate->packs.count; j++) {
			struct known_pack *pack = &pruner->packs.items[candidate->packs.items[j]];

			if (candidate->is_removed)
				pack->was_dropped = true;
			else
				pack->is_needed = true;
		}
	}
	return unknown;
}

static bool is_to_go(const struct pruner *pruner, const struct store_object *object)
{
	const struct known_pack *pack = packs_find(pruner, object->key);
	bool is_old = object->modified != 0 && object->modified < pruner->now - LEFTOVER_AGE;

	return !pack->is_needed && (pack->was_dropped || is_old);
}

/* Also counts the young ones. */
static bool choose(struct pruner *pruner, struct removals *removals, struct error *error)
{
	struct pruning *pruning = pruner->pruning;

	removals->count = 0;
	pruning->young_packs = (struct tally){ 0 };
	for (size_t i = 0; i < pruning->catalog.count; i++) {
		const struct shelf *shelf = &pruning->catalog.items[i];

		for (size_t j = 0; j < shelf->packs.count; j++) {
			const struct store_object *object = &shelf->packs.items[j];

			if (is_to_go(pruner, object)) {
				if (!removals_add(removals, store_packs(shelf->store), object, error))
					return false;
			} else if (!packs_find(pruner, object->key)->is_needed) {
				tally_add(&pruning->young_packs, object->size);
			}
		}
	}
	return true;
}

/* The order of a catalog. */
static int by_place(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	int order = strcmp(store_name(a->shelf->store), store_name(b->shelf->store));

	return order ? order : strcmp(a->object->key, b->object->key);
}

static int64_t latest_save(const struct candidates *candidates)
{
	int64_t latest = 0;

	for (size_t i = 0; i < candidates->count; i++)
		if (candidates->items[i].object->modified > latest)
			latest = candidates->items[i].object->modified;
	return latest;
}

/*
 * Gives what is listed again its earlier finding, if it is surely the same object. Times may be whole
 * seconds, so those of the last second that the first listing saw may have been replaced without its showing.
 */
static void carry_findings_over(const struct candidates *before, struct candidates *now)
{
	int64_t latest = latest_save(before);

	for (size_t i = 0; before->count > 0 && i < now->count; i++) {
		const struct store_object *object = now->items[i].object;
		const struct candidate *earlier =
			bsearch(&now->items[i], before->items, before->count, sizeof(*earlier), by_place);
		bool is_listed_alike = earlier && earlier->object->size == object->size &&
				       earlier->object->modified == object->modified;

		if (is_listed_alike && !earlier->is_doomed && earlier->finding != FINDING_GONE &&
		    object->modified < latest - SECOND)
			now->items[i].finding = earlier->finding;
	}
}

static bool lacks_finding(const struct pruner *pruner, const struct candidate *candidate)
{
	(void)pruner;
	return candidate->finding == FINDING_NONE;
}

static bool refuse_for(const struct candidate *unknown, struct error *error)
{
	return fail(error, ERROR_FAILED,
		    "removed no packs: cannot tell which of them %s in %s needs (if it is damaged, remove it "
		    "with 'cachepipe rm')",
		    unknown->object->key, store_name(unknown->shelf->store));
}

/* Notes the needs of the manifests that have been saved since the first listing. */
static bool look_again(struct pruner *pruner, struct error *error)
{
	const struct catalog_request request = { .prefix = "", .recursive = pruner->rules->recursive };
	struct catalog catalog;
	struct candidates candidates = { 0 };
	bool ok = catalog_list(pruner->job, &request, &catalog, error) &&
		  catalog_check_whole(&catalog, error) && candidates_add(&candidates, &catalog, "", error);

	if (ok) {
		carry_findings_over(&pruner->candidates, &candidates);
		ok = candidates_examine(&candidates, pruner, lacks_finding, error);
	}

	const struct candidate *unknown = ok ? note_needs(pruner, &candidates) : NULL;

	if (unknown)
		ok = refuse_for(unknown, error);
	candidates_free(&candidates);
	catalog_free(&catalog);
	return ok;
}

static bool choose_safely(struct pruner *pruner, struct removals *removals, struct error *error)
{
	const struct candidate *unknown = note_needs(pruner, &pruner->candidates);

	if (!choose(pruner, removals, error))
		return false;
	if (removals->count == 0)
		return true;
	if (unknown)
		return refuse_for(unknown, error);
	if (!catalog_check_whole(&pruner->pruning->catalog, error))
		return false;
	return pruner->rules->dry_run || (look_again(pruner, error) && choose(pruner, removals, error));
}

bool packs_prune(struct pruner *pruner, struct error *error)
{
	struct pruning *pruning = pruner->pruning;
	struct removals removals = { 0 };
	bool ok = choose_safely(pruner, &removals, error) ? removals_carry_out(&removals, pruner, error)
							  : pruner_tolerate(pruner, error);

	for (size_t i = 0; i < removals.count; i++)
		if (removals.items[i].is_done)
			tally_add(&pruning->removed_packs, removals.items[i].object->size);
	pruning->kept_packs = catalog_packs(&pruning->catalog);
	pruning->kept_packs.count -= pruning->removed_packs.count;
	pruning->kept_packs.bytes -= pruning->removed_packs.bytes;
	free(removals.items);
	return ok;
}
