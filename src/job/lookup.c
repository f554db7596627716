#include "cachepipe/job/lookup.h"

#include <stdlib.h>
#include <string.h>

/*
 * How many keys of one prefix are tried. One that is listed may be gone, damaged or untrusted; a long run of
 * such means that the listing is wrong or that someone is flooding it, and the job should get on.
 */
#define MOST_KEYS_OF_A_PREFIX 32

enum step_kind {
	STEP_KEY,
	STEP_FALLBACK_NAME,
	STEP_FALLBACK_PREFIX,
	STEP_ALL_FALLBACKS, /* For a store that chooses among them itself. */
};

/* One question to one store. */
struct step {
	enum step_kind kind;
	struct store *store;
	const char *text;
};

/* An object that has been offered. */
struct offer {
	const struct store *store;
	char *key;
};

struct lookup {
	const struct strings *fallbacks;
	struct cancel *cancel;
	struct strings tried;

	struct {
		struct step *items;
		size_t count, capacity;
	} steps;
	size_t step; /* The one that is next, or under way. */

	/* The state of a search by prefix that is under way. */
	bool is_listed;
	struct store_listing listing;
	size_t listed; /* The next of its keys. */

	struct strings unmatched; /* Of STEP_ALL_FALLBACKS under way: those that may have more to offer. */

	struct {
		struct offer *items;
		size_t count, capacity;
	} offers;

	/* The arguments of the call to `lookup_next` that is in progress. */
	struct ledger *ledger;
	struct error *error;
};

void match_free(struct match *match)
{
	download_close(match->download);
	free(match->key);
	*match = (struct match){ 0 };
}

static void add_step(struct lookup *lookup, enum step_kind kind, struct store *store, const char *text)
{
	*array_add(&lookup->steps) = (struct step){ kind, store, text };
}

static void add_fallback_steps(struct lookup *lookup, const struct cache *cache, struct store *store)
{
	if (store_has(store, STORE_MATCHES)) {
		if (cache->fallbacks.count > 0)
			add_step(lookup, STEP_ALL_FALLBACKS, store, NULL);
		return;
	}
	for (size_t i = 0; i < cache->fallbacks.count && !store_has(store, STORE_ONE_OBJECT); i++) {
		const char *prefix = cache->fallbacks.items[i];
		bool is_new_name = *prefix && strcmp(prefix, cache->key) != 0;

		if (is_new_name)
			add_step(lookup, STEP_FALLBACK_NAME, store, prefix);
		add_step(lookup, STEP_FALLBACK_PREFIX, store, prefix);
	}
}

/* The agent's own store is number 0, and its fallback stores follow. */
static struct store *store_number(const struct agent *agent, size_t number)
{
	return number == 0 ? agent->store : agent->fallback_stores[number - 1];
}

static void plan(struct lookup *lookup, const struct job *job)
{
	for (size_t i = 0; job->agent->exact_first && i <= job->agent->fallback_store_count; i++)
		add_step(lookup, STEP_KEY, store_number(job->agent, i), job->cache->key);
	for (size_t i = 0; i <= job->agent->fallback_store_count; i++) {
		if (!job->agent->exact_first)
			add_step(lookup, STEP_KEY, store_number(job->agent, i), job->cache->key);
		add_fallback_steps(lookup, job->cache, store_number(job->agent, i));
	}
}

struct lookup *lookup_open(const struct job *job, struct cancel *cancel)
{
	struct lookup *lookup = memory_new(1, sizeof(*lookup));

	plan(lookup, job);
	lookup->fallbacks = &job->cache->fallbacks;
	lookup->cancel = cancel;
	return lookup;
}

static void plan_prefixes(struct lookup *lookup, struct store *store)
{
	const struct strings *prefixes = lookup->fallbacks;

	if (store_has(store, STORE_MATCHES)) {
		if (prefixes->count > 0)
			add_step(lookup, STEP_ALL_FALLBACKS, store, NULL);
		return;
	}
	for (size_t i = 0; i < prefixes->count; i++)
		add_step(lookup, STEP_FALLBACK_PREFIX, store, prefixes->items[i]);
}

struct lookup *lookup_open_prefixes(const struct agent *agent, const struct strings *prefixes,
				    struct cancel *cancel)
{
	struct lookup *lookup = memory_new(1, sizeof(*lookup));

	*lookup = (struct lookup){ .fallbacks = prefixes, .cancel = cancel };
	for (size_t i = 0; i <= agent->fallback_store_count; i++)
		plan_prefixes(lookup, store_number(agent, i));
	return lookup;
}

void lookup_skip_prefix(struct lookup *lookup)
{
	lookup->listed = lookup->listing.count;
}

void lookup_close(struct lookup *lookup)
{
	if (!lookup)
		return;
	for (size_t i = 0; i < lookup->offers.count; i++)
		free(lookup->offers.items[i].key);
	free(lookup->offers.items);
	free(lookup->steps.items);
	store_listing_free(&lookup->listing);
	strings_free(&lookup->unmatched);
	strings_free(&lookup->tried);
	free(lookup);
}

struct strings lookup_take_tried(struct lookup *lookup)
{
	struct strings tried = lookup->tried;

	lookup->tried = (struct strings){ 0 };
	return tried;
}

static bool was_offered(const struct lookup *lookup, const struct store *store, const char *key)
{
	for (size_t i = 0; i < lookup->offers.count; i++)
		if (lookup->offers.items[i].store == store && strcmp(lookup->offers.items[i].key, key) == 0)
			return true;
	return false;
}

static enum store_result offer(struct lookup *lookup, struct store *store, const char *key,
			       struct match *match)
{
	*array_add(&lookup->offers) = (struct offer){ store, text_copy(key) };
	match->store = store;
	match->key = text_copy(key);
	return STORE_OK;
}

static enum store_result ask(struct lookup *lookup, struct store *store, const char *key, struct match *match)
{
	enum store_result result =
		download_open(store, key, &match->download, lookup->cancel, lookup->ledger, lookup->error);

	match->size = result == STORE_OK ? download_size(match->download) : 0;
	return result;
}

static enum store_result try_name(struct lookup *lookup, struct store *store, const char *key,
				  struct match *match)
{
	if (was_offered(lookup, store, key))
		return STORE_MISSING;

	enum store_result result = ask(lookup, store, key, match);

	/*
	 * On NFS, an object that another machine replaces can go stale between its opening and its first
	 * read.
	 */
	if (result == STORE_FAILED && lookup->error->kind == ERROR_REPLACED)
		result = ask(lookup, store, key, match);

	return result == STORE_OK ? offer(lookup, store, key, match) : result;
}

static enum store_result note_miss(struct lookup *lookup, const struct step *step, const char *what,
				   const char *remark)
{
	const char *name = store_name(step->store);

	if (store_has(step->store, STORE_ONE_OBJECT))
		strings_add(&lookup->tried, name);
	else
		strings_addf(&lookup->tried, "%s '%s' in %s%s", what, step->text, name, remark);

	return STORE_MISSING;
}

/* Of two objects that are equally new, the greater key wins, so that every agent chooses alike. */
static int newest_first(const void *left, const void *right)
{
	const struct store_object *a = left, *b = right;

	if (a->modified != b->modified)
		return a->modified < b->modified ? 1 : -1;
	return strcmp(b->key, a->key);
}

static enum store_result list(struct lookup *lookup, const struct step *step)
{
	struct store_listing *listing = &lookup->listing;

	store_listing_free(listing);

	enum store_result result =
		store_list(step->store, step->text, listing, lookup->cancel, lookup->error);

	if (result == STORE_MISSING)
		return note_miss(lookup, step, "fallback", " (as an exact name only: the store cannot list)");
	if (result == STORE_OK && listing->count > 1)
		qsort(listing->items, listing->count, sizeof(*listing->items), newest_first);
	lookup->is_listed = result == STORE_OK;
	lookup->listed = 0;
	return result;
}

static enum store_result try_prefix(struct lookup *lookup, const struct step *step, struct match *match)
{
	enum store_result result = lookup->is_listed ? STORE_OK : list(lookup, step);

	if (result != STORE_OK)
		return result;
	while (lookup->listed < lookup->listing.count && lookup->listed < MOST_KEYS_OF_A_PREFIX) {
		result = try_name(lookup, step->store, lookup->listing.items[lookup->listed++].key, match);
		if (result != STORE_MISSING)
			return result;
	}
	lookup->is_listed = false;
	return note_miss(lookup, step, "prefix", "");
}

/*
 * The store shows only the newest key of a prefix, so past one that is of no use the next fallback is tried.
 */
static enum store_result try_all_fallbacks(struct lookup *lookup, const struct step *step,
					   struct match *match)
{
	enum store_result result = STORE_MISSING;

	if (lookup->unmatched.count == 0)
		strings_add_all(&lookup->unmatched, lookup->fallbacks);
	while (result == STORE_MISSING && lookup->unmatched.count > 0) {
		char *key;

		result = store_match(step->store, &lookup->unmatched, &key, lookup->cancel, lookup->error);
		if (result == STORE_OK)
			result = try_name(lookup, step->store, key, match);
		free(key);
	}
	for (size_t i = 0; result == STORE_MISSING && i < lookup->fallbacks->count; i++) {
		struct step missed = { .store = step->store, .text = lookup->fallbacks->items[i] };

		result = note_miss(lookup, &missed, "prefix", "");
	}
	return result;
}

static enum store_result try_step(struct lookup *lookup, const struct step *step, struct match *match)
{
	if (step->kind == STEP_ALL_FALLBACKS)
		return try_all_fallbacks(lookup, step, match);
	if (step->kind == STEP_FALLBACK_PREFIX)
		return try_prefix(lookup, step, match);

	enum store_result result = try_name(lookup, step->store, step->text, match);

	return result == STORE_MISSING && step->kind == STEP_KEY ? note_miss(lookup, step, "key", "")
								 : result;
}

static enum store_result take_step(struct lookup *lookup, struct match *match)
{
	enum store_result result = try_step(lookup, &lookup->steps.items[lookup->step], match);
	bool has_more = lookup->is_listed || lookup->unmatched.count > 0;

	if (!has_more)
		lookup->step++;
	return result;
}

enum store_result lookup_next(struct lookup *lookup, struct match *match, struct ledger *ledger,
			      struct error *error)
{
	enum store_result result = STORE_MISSING;

	*match = (struct match){ 0 };
	lookup->ledger = ledger;
	lookup->error = error;
	while (result == STORE_MISSING && lookup->step < lookup->steps.count)
		result = take_step(lookup, match);
	ledger_tap(ledger, STAGE_NETWORK);
	if (result != STORE_OK)
		match_free(match);
	return result;
}
