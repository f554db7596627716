/*
 * A prune:
 *
 *	list ─▶ examine ─▶ judge ─▶ remove archives ─▶ list and examine what is new ─▶ remove packs and marks
 *
 * The packs that go are those that only removed manifests named, and old ones that none names.
 *
 * Nothing is locked. A save that commits after the second listing may have lost a pack, which makes its key a
 * miss that the next save heals.
 */
#include "cachepipe/command/prune.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/memory.h"
#include "cachepipe/base/thread.h"
#include "command/prune_rules.h"

/* A younger leftover may belong to a save that is still running. */
#define LEFTOVER_AGE (SECOND * 60 * 60 * 24)

enum key_fate {
	KEY_STAYS,
	KEY_DOOMED, /* It was to go, but it has been saved again or could not be removed. */
	KEY_REMOVED,
};

enum pack_fate {
	PACK_UNNAMED,
	PACK_DROPPED, /* Only manifests that have been removed named it. */
	PACK_NEEDED,
};

struct pruner {
	const struct agent *agent;
	const struct prune_rules *rules;
	struct pruning *pruning;
	int64_t now;
	struct survey survey;
	enum key_fate *key_fates;   /* For each key of the survey. */
	enum pack_fate *pack_fates; /* For each of its packs. */
};

/* Objects that are to go. */
struct removals {
	struct pruner *pruner;
	struct removal {
		struct store *store;
		const struct store_object *object;
		const struct store_version *version; /* Unless NULL, any other version stays. */
		enum store_result result;
	} * items;
	size_t count, capacity;
};

static void add_removal(struct removals *removals, struct store *store, const struct store_object *object,
			const struct store_version *version)
{
	*array_add(removals) = (struct removal){ store, object, version, STORE_FAILED };
}

static void free_removals(struct removals *removals)
{
	free(removals->items);
}

static bool is_done(const struct removal *removal)
{
	return removal->result == STORE_OK || removal->result == STORE_MISSING;
}

static bool remove_some(void *context, size_t first, size_t end, struct error *error)
{
	const struct removals *removals = context;
	struct pruner *pruner = removals->pruner;

	for (struct removal *removal = removals->items + first; removal < removals->items + end; removal++) {
		removal->result =
			pruner->rules->dry_run
				? STORE_OK
				: store_remove_version(removal->store, removal->object->key, removal->version,
						       pruner->agent->cancel, error);
		if (removal->result == STORE_FAILED && !survey_tolerate(&pruner->survey, error))
			return false;
	}
	return true;
}

static bool carry_out(struct removals *removals, struct error *error)
{
	const struct agent *agent = removals->pruner->agent;

	return thread_loop(removals->count, 1, catalog_connections(agent), agent->cancel, remove_some,
			   removals, error);
}

/*
 * All the keys are listed, since those outside the prefix may share packs with those under it. Where that is
 * not allowed, or is too much, the archives under the prefix can still be pruned by what they show
 * themselves.
 */
static bool list(const struct pruner *pruner, struct catalog *catalog, struct error *error)
{
	const struct agent *agent = pruner->agent;
	const struct prune_rules *rules = pruner->rules;
	const struct catalog_request all = {
		.prefix = "", .recursive = rules->recursive, .wants_packs = true, .wants_marks = true
	};
	const struct catalog_request some = { .prefix = rules->prefix };
	bool some_would_do = *rules->prefix && !rules->recursive && rules->unused_for < 0;
	struct error ignored;

	if (catalog_list(agent, &all, catalog, error))
		return true;
	catalog_free(catalog);
	if (!some_would_do || !catalog_list(agent, &some, catalog, &ignored))
		return false;
	warning(agent->warnings, "%s; passing over any packs and marks", error->message);
	return true;
}

static bool take_stock(struct pruner *pruner, struct error *error)
{
	struct catalog *catalog = &pruner->pruning->catalog;
	struct survey *survey = &pruner->survey;

	if (!list(pruner, catalog, error) ||
	    !survey_open(survey, pruner->agent, catalog, pruner->rules->prefix, error))
		return false;
	pruner->key_fates = memory_new(survey->keys.count + 1, sizeof(*pruner->key_fates));
	pruner->pack_fates = memory_new(survey->packs.count + 1, sizeof(*pruner->pack_fates));

	/* Where there are packs, any object may be a manifest that needs some, whatever its key. */
	for (size_t i = 0; i < survey->keys.count; i++)
		if (survey->packs.count > 0 ||
		    prune_rules_concern(pruner->rules, pruner->now, &survey->keys.items[i]))
			survey->keys.items[i].wanted = READ_HEADER;
	return survey_examine(survey, error);
}

static void count_what_stays(const struct pruner *pruner)
{
	for (size_t i = 0; i < pruner->survey.keys.count; i++) {
		const struct surveyed_key *key = &pruner->survey.keys.items[i];

		if (!key->is_under_prefix || key->finding == FINDING_GONE)
			continue;
		if (key->finding == FINDING_FOREIGN)
			pruner->pruning->foreign++;
		else if (pruner->key_fates[i] != KEY_REMOVED)
			tally_add(&pruner->pruning->kept, key->object->size);
	}
}

static bool prune_archives(struct pruner *pruner, struct error *error)
{
	AUTO_FREE const struct surveyed_key **doomed =
		prune_rules_judge(pruner->rules, pruner->now, &pruner->survey);
	CLEANUP(free_removals) struct removals removals = { .pruner = pruner };
	struct pruning *pruning = pruner->pruning;

	for (size_t i = 0; doomed[i]; i++)
		add_removal(&removals, doomed[i]->store, doomed[i]->object, &doomed[i]->version);

	bool ok = carry_out(&removals, error);

	for (size_t i = 0; doomed[i]; i++) {
		bool is_removed = is_done(&removals.items[i]);

		pruner->key_fates[doomed[i] - pruner->survey.keys.items] =
			is_removed ? KEY_REMOVED : KEY_DOOMED;
		if (is_removed) {
			*array_add(&pruning->removed) =
				(struct pruned){ doomed[i]->store, doomed[i]->object };
			pruning->removed_bytes += doomed[i]->object->size;
		}
	}
	count_what_stays(pruner);
	return ok;
}

/*
 * Notes the packs that the keys of `survey` need or have let go of. `fates` is NULL if all of them stay.
 * Returns a key that stays and whose needs are unknown, or NULL.
 */
static const struct surveyed_key *note_needs(struct pruner *pruner, const struct survey *survey,
					     const enum key_fate *fates)
{
	const struct surveyed_key *unknown = NULL;

	for (size_t i = 0; i < survey->keys.count; i++) {
		const struct surveyed_key *key = &survey->keys.items[i];
		bool stays = !fates || fates[i] != KEY_REMOVED;
		enum pack_fate fate = stays ? PACK_NEEDED : PACK_DROPPED;

		if (stays && (key->finding == FINDING_NONE || key->has_unknown_packs))
			unknown = key;
		for (size_t j = 0; j < key->packs.count; j++)
			if (pruner->pack_fates[key->packs.items[j]] != PACK_NEEDED)
				pruner->pack_fates[key->packs.items[j]] = fate;
	}
	return unknown;
}

static bool refuse_for(const struct surveyed_key *unknown, struct error *error)
{
	return fail(error, ERROR_FAILED,
		    "removed no packs: cannot tell which of them %s in %s needs (if it is damaged, remove it "
		    "with 'cachepipe rm')",
		    unknown->object->key, store_name(unknown->store));
}

/* Also counts the packs that are too young to go. */
static void choose_packs(struct pruner *pruner, struct removals *removals)
{
	struct pruning *pruning = pruner->pruning;

	removals->count = 0;
	pruning->young_packs = (struct tally){ 0 };
	for (size_t i = 0; i < pruning->catalog.count; i++) {
		const struct listed_store *listed = &pruning->catalog.items[i];

		for (size_t j = 0; j < listed->packs.count; j++) {
			const struct store_object *object = &listed->packs.items[j];
			const struct known_pack *pack = survey_find_pack(&pruner->survey, object->key);
			enum pack_fate fate = pruner->pack_fates[pack - pruner->survey.packs.items];
			bool is_old = object->modified != 0 && object->modified < pruner->now - LEFTOVER_AGE;

			if (fate == PACK_DROPPED || (fate == PACK_UNNAMED && is_old))
				add_removal(removals, store_packs(listed->store), object, NULL);
			else if (fate == PACK_UNNAMED)
				tally_add(&pruning->young_packs, object->size);
		}
	}
}

/* The order of a catalog. */
static int by_place(const void *left, const void *right)
{
	const struct surveyed_key *a = left, *b = right;
	int order = strcmp(store_name(a->store), store_name(b->store));

	return order ? order : strcmp(a->object->key, b->object->key);
}

/*
 * Wants the header of each key of a later survey, unless it is surely the object that was examined before.
 * Times may be whole seconds, so a key of the last second that the first listing saw may have been replaced
 * unseen.
 */
static void want_new_keys(const struct pruner *pruner, struct survey *later)
{
	const struct survey *first = &pruner->survey;
	int64_t latest = 0;

	for (size_t i = 0; i < first->keys.count; i++)
		if (first->keys.items[i].object->modified > latest)
			latest = first->keys.items[i].object->modified;
	for (size_t i = 0; i < later->keys.count; i++) {
		struct surveyed_key *key = &later->keys.items[i];
		const struct store_object *object = key->object;
		const struct surveyed_key *earlier =
			first->keys.count > 0
				? bsearch(key, first->keys.items, first->keys.count, sizeof(*key), by_place)
				: NULL;
		bool is_same = earlier && earlier->object->size == object->size &&
			       earlier->object->modified == object->modified &&
			       object->modified < latest - SECOND;

		if (is_same && pruner->key_fates[earlier - first->keys.items] == KEY_STAYS &&
		    earlier->finding != FINDING_GONE)
			key->finding = earlier->finding;
		key->wanted = key->finding == FINDING_NONE ? READ_HEADER : READ_NOTHING;
	}
}

/* Notes the needs of the manifests that have been saved since the first listing. */
static bool look_again(struct pruner *pruner, struct error *error)
{
	const struct catalog_request request = { .prefix = "", .recursive = pruner->rules->recursive };
	struct catalog catalog;
	struct survey later = { 0 };
	bool ok = catalog_list(pruner->agent, &request, &catalog, error) &&
		  catalog_check_whole(&catalog, error) &&
		  survey_open(&later, pruner->agent, &catalog, "", error);

	if (ok) {
		/* Only the packs of the first listing can go, so the new keys are held against those. */
		for (size_t i = 0; i < pruner->survey.packs.count; i++)
			*array_add(&later.packs) = pruner->survey.packs.items[i];
		want_new_keys(pruner, &later);
		ok = survey_examine(&later, error);
		pruner->survey.failures += later.failures;
	}

	const struct surveyed_key *unknown = ok ? note_needs(pruner, &later, NULL) : NULL;

	if (unknown)
		ok = refuse_for(unknown, error);
	survey_close(&later);
	catalog_free(&catalog);
	return ok;
}

static bool choose_packs_safely(struct pruner *pruner, struct removals *removals, struct error *error)
{
	const struct surveyed_key *unknown = note_needs(pruner, &pruner->survey, pruner->key_fates);

	choose_packs(pruner, removals);
	if (removals->count == 0)
		return true;
	if (unknown)
		return refuse_for(unknown, error);
	if (!catalog_check_whole(&pruner->pruning->catalog, error))
		return false;
	if (pruner->rules->dry_run)
		return true;
	if (!look_again(pruner, error))
		return false;
	choose_packs(pruner, removals);
	return true;
}

static bool prune_packs(struct pruner *pruner, struct error *error)
{
	struct pruning *pruning = pruner->pruning;
	CLEANUP(free_removals) struct removals removals = { .pruner = pruner };
	bool ok = choose_packs_safely(pruner, &removals, error) ? carry_out(&removals, error)
								: survey_tolerate(&pruner->survey, error);

	for (size_t i = 0; i < removals.count; i++)
		if (is_done(&removals.items[i]))
			tally_add(&pruning->removed_packs, removals.items[i].object->size);
	pruning->kept_packs = catalog_packs(&pruning->catalog);
	pruning->kept_packs.count -= pruning->removed_packs.count;
	pruning->kept_packs.bytes -= pruning->removed_packs.bytes;
	return ok;
}

/* `first_key` is the index of the store's first key in the survey. */
static void choose_marks(const struct pruner *pruner, const struct listed_store *listed, size_t first_key,
			 struct removals *removals)
{
	AUTO_FREE bool *has_key = memory_new(listed->marks.count + 1, sizeof(bool));

	for (size_t i = first_key; i < first_key + listed->keys.count; i++) {
		const struct store_object *mark = pruner->survey.keys.items[i].mark;

		if (mark)
			has_key[mark - listed->marks.items] = true;
		if (mark && pruner->key_fates[i] == KEY_REMOVED)
			add_removal(removals, store_marks(listed->store), mark, NULL);
	}

	/* A young mark with no key may be that of a key which was saved after the listing. */
	for (size_t i = 0; i < listed->marks.count; i++)
		if (!has_key[i] && listed->marks.items[i].modified < pruner->now - LEFTOVER_AGE)
			add_removal(removals, store_marks(listed->store), &listed->marks.items[i], NULL);
}

static bool prune_marks(struct pruner *pruner, struct error *error)
{
	const struct catalog *catalog = &pruner->pruning->catalog;
	CLEANUP(free_removals) struct removals removals = { .pruner = pruner };
	size_t first_key = 0;

	for (size_t i = 0; i < catalog->count; i++) {
		choose_marks(pruner, &catalog->items[i], first_key, &removals);
		first_key += catalog->items[i].keys.count;
	}
	return carry_out(&removals, error);
}

static bool sweep(struct pruner *pruner, const struct catalog *catalog, struct error *error)
{
	struct pruning *pruning = pruner->pruning;

	for (size_t i = 0; i < catalog->count; i++) {
		bool ok = store_sweep(catalog->items[i].store, pruner->rules->prefix,
				      pruner->now - LEFTOVER_AGE, pruner->rules->dry_run, &pruning->swept,
				      pruner->agent->cancel, error);

		if (!ok && (i == 0 || !survey_tolerate(&pruner->survey, error)))
			return false;
	}
	return true;
}

static void add_all(struct removals *removals, struct store *store, const struct store_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		add_removal(removals, store, &listing->items[i], NULL);
}

static uint64_t bytes_of(const struct store_listing *listing)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < listing->count; i++)
		bytes += listing->items[i].size;
	return bytes;
}

/* Only its size tells here that a key has been saved again since it was listed. */
static bool remove_all_keys(struct pruner *pruner, const struct listed_store *listed, struct error *error)
{
	AUTO_FREE struct store_version *versions = memory_new(listed->keys.count + 1, sizeof(*versions));
	CLEANUP(free_removals) struct removals removals = { .pruner = pruner };

	for (size_t i = 0; i < listed->keys.count; i++) {
		const struct store_object *object = &listed->keys.items[i];

		versions[i].size = object->size ? object->size : STORE_UNSIZED;
		add_removal(&removals, listed->store, object, &versions[i]);
	}

	bool ok = carry_out(&removals, error);

	for (size_t i = 0; i < removals.count; i++) {
		if (is_done(&removals.items[i])) {
			*array_add(&pruner->pruning->removed) =
				(struct pruned){ listed->store, removals.items[i].object };
			pruner->pruning->removed_bytes += removals.items[i].object->size;
		}
	}
	return ok;
}

/* The packs stay if any key is there afterwards, since it may need any of them. */
static bool remove_whole_store(struct pruner *pruner, const struct listed_store *listed, struct error *error)
{
	CLEANUP(store_listing_free) struct store_listing left = { 0 };
	CLEANUP(free_removals) struct removals removals = { .pruner = pruner };

	if (!remove_all_keys(pruner, listed, error))
		return false;
	if (!pruner->rules->dry_run &&
	    store_list(listed->store, "", &left, pruner->agent->cancel, error) == STORE_FAILED)
		return survey_tolerate(&pruner->survey, error);
	if (left.count > 0)
		return true;
	add_all(&removals, store_packs(listed->store), &listed->packs);
	add_all(&removals, store_marks(listed->store), &listed->marks);

	bool ok = carry_out(&removals, error);

	for (size_t i = 0; i < listed->packs.count; i++)
		if (is_done(&removals.items[i]))
			tally_add(&pruner->pruning->removed_packs, removals.items[i].object->size);
	return ok;
}

/*
 * The manifests of an identity that the job lacks cannot be read, so nobody here knows which packs they need.
 */
static bool prune_other_identities(struct pruner *pruner, struct error *error)
{
	const struct catalog_request request = { .prefix = "",
						 .recursive = pruner->rules->recursive,
						 .wants_packs = true,
						 .wants_marks = true,
						 .of_other_identities = true };
	struct pruning *pruning = pruner->pruning;
	const struct agent *agent = pruner->agent;

	if (!store_is_encrypted(agent->store) && !catalog_has_encrypted(&pruning->catalog))
		return true;
	if (!catalog_list(agent, &request, &pruning->others, error)) {
		catalog_free(&pruning->others);

		/* A policy may well confine a job to the stores of its own identities. */
		return error->kind == ERROR_DENIED || survey_tolerate(&pruner->survey, error);
	}
	for (size_t i = 0; i < pruning->others.count; i++) {
		const struct listed_store *listed = &pruning->others.items[i];

		if (listed->keys.count + listed->packs.count + listed->marks.count == 0)
			continue;
		if (!prune_rules_doom_whole(pruner->rules, pruner->now, listed))
			tally_add(&pruning->kept_others, bytes_of(&listed->keys) + bytes_of(&listed->packs));
		else if (!remove_whole_store(pruner, listed, error))
			return false;
	}
	return true;
}

static bool take_steps(struct pruner *pruner, struct error *error)
{
	if (!take_stock(pruner, error) || !prune_archives(pruner, error))
		return false;
	if (!prune_packs(pruner, error) || !prune_marks(pruner, error) ||
	    !prune_other_identities(pruner, error))
		return false;
	if (!sweep(pruner, &pruner->pruning->catalog, error) ||
	    !sweep(pruner, &pruner->pruning->others, error))
		return false;
	if (pruner->survey.failures > 0)
		return fail(error, ERROR_FAILED,
			    "cannot prune all of %s: %u of its objects could not be read or removed",
			    store_name(pruner->agent->store), (unsigned)pruner->survey.failures);
	return catalog_check_whole(&pruner->pruning->catalog, error);
}

bool prune(const struct agent *agent, const struct prune_rules *rules, struct pruning *pruning,
	   struct error *error)
{
	struct pruner pruner = { .agent = agent, .rules = rules, .pruning = pruning, .now = clock_wall() };

	*pruning = (struct pruning){ 0 };

	bool ok = take_steps(&pruner, error);

	survey_close(&pruner.survey);
	free(pruner.key_fates);
	free(pruner.pack_fates);
	return ok;
}

void prune_free(struct pruning *pruning)
{
	catalog_free(&pruning->catalog);
	catalog_free(&pruning->others);
	free(pruning->removed.items);
	strings_free(&pruning->swept);
}
