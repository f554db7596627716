#include "command/prune_rules.h"

#include <stdlib.h>
#include <string.h>

#include "cachepipe/base/memory.h"
#include "cachepipe/key/auto_key.h"

/* A key that the rules apply to. */
struct verdict {
	const struct surveyed_key *key;
	char *group; /* --keep-newest counts within each group. */
	bool is_spared;
};

/* What is known of a set of twins. */
struct twins {
	const char *spared_in; /* The last group that has counted one of them among its newest, or NULL. */
	bool is_counted;       /* Towards --max-size. */
	bool stays;
};

struct judgement {
	const struct prune_rules *rules;
	int64_t now;
	const struct survey *survey;
	struct verdict *verdicts;
	size_t count;
	struct twins *twins;   /* By the index of the first twin. */
	bool *pack_is_counted; /* For each pack of the survey. */
};

/* A time that the store does not tell is not known to be long ago. */
static bool is_longer_ago(int64_t now, int64_t moment, int64_t age)
{
	return age >= 0 && moment != 0 && moment < now - age;
}

static bool is_expired(const struct prune_rules *rules, int64_t now, const struct surveyed_key *key)
{
	return is_longer_ago(now, key->object->modified, rules->older_than) ||
	       is_longer_ago(now, key->last_use, rules->unused_for);
}

bool prune_rules_concern(const struct prune_rules *rules, int64_t now, const struct surveyed_key *key)
{
	bool all_count = rules->max_size != UINT64_MAX || rules->keep_newest != UINT64_MAX;

	return key->is_under_prefix && (all_count || is_expired(rules, now, key));
}

/* Of two keys that are as old, the greater is the newer, as it is for a fallback. */
static int compare_saves(const struct surveyed_key *a, const struct surveyed_key *b)
{
	if (a->is_newer_than_listed != b->is_newer_than_listed)
		return a->is_newer_than_listed ? 1 : -1;
	if (a->object->modified != b->object->modified)
		return a->object->modified < b->object->modified ? -1 : 1;
	return (a > b) - (a < b);
}

static int by_group_newest_first(const void *left, const void *right)
{
	const struct verdict *a = left, *b = right;
	int order = strcmp(a->group, b->group);

	return order ? order : compare_saves(b->key, a->key);
}

static int by_use(const void *left, const void *right)
{
	const struct surveyed_key *a = ((const struct verdict *)left)->key,
				  *b = ((const struct verdict *)right)->key;

	if (a->last_use != b->last_use)
		return a->last_use < b->last_use ? -1 : 1;
	return compare_saves(a, b);
}

/* Nested stores belong to different projects, whose caches may have the same names. */
static char *group_of(const struct prune_rules *rules, const struct surveyed_key *key)
{
	if (!rules->per_cache)
		return text_copy("");

	AUTO_FREE char *series = auto_key_series(key->object->key);

	return text_printf("%s\n%s", rules->recursive ? store_name(key->store) : "", series);
}

/* A key that was saved again since it was listed is spared in any case. */
static void spare_the_newest(struct judgement *judgement)
{
	uint64_t wanted = judgement->rules->keep_newest == UINT64_MAX ? 0 : judgement->rules->keep_newest;
	const char *group = NULL;
	uint64_t spared = 0;

	qsort(judgement->verdicts, judgement->count, sizeof(struct verdict), by_group_newest_first);
	for (size_t i = 0; i < judgement->count; i++) {
		struct verdict *verdict = &judgement->verdicts[i];
		struct twins *twins = &judgement->twins[verdict->key->first_twin];

		if (!group || strcmp(group, verdict->group) != 0) {
			group = verdict->group;
			spared = 0;
		}
		if (twins->spared_in != group && (spared < wanted || verdict->key->is_newer_than_listed)) {
			twins->spared_in = group;
			spared++;
		}
		verdict->is_spared = twins->spared_in == group;
	}
}

/* Returns the bytes that keeping the key adds to those that have been counted. */
static uint64_t count_bytes(struct judgement *judgement, const struct surveyed_key *key)
{
	struct twins *twins = &judgement->twins[key->first_twin];
	uint64_t bytes = twins->is_counted ? 0 : key->object->size;

	twins->is_counted = true;
	for (size_t i = 0; i < key->packs.count; i++) {
		size_t pack = key->packs.items[i];

		if (!judgement->pack_is_counted[pack])
			bytes += judgement->survey->packs.items[pack].bytes;
		judgement->pack_is_counted[pack] = true;
	}
	return bytes;
}

/* Leaves the verdicts with the least recently used first. */
static void choose_what_stays(struct judgement *judgement)
{
	const struct prune_rules *rules = judgement->rules;
	bool keeps_only_newest =
		rules->older_than < 0 && rules->unused_for < 0 && rules->max_size == UINT64_MAX;
	uint64_t total = 0;

	qsort(judgement->verdicts, judgement->count, sizeof(struct verdict), by_use);
	for (size_t i = 0; i < judgement->count; i++) {
		const struct surveyed_key *key = judgement->verdicts[i].key;

		if (judgement->verdicts[i].is_spared) {
			total += count_bytes(judgement, key);
			judgement->twins[key->first_twin].stays = true;
		}
	}

	/* From the last used back: once a key does not fit, no earlier one stays, however small it is. */
	for (size_t i = judgement->count; i-- > 0 && !keeps_only_newest;) {
		const struct surveyed_key *key = judgement->verdicts[i].key;

		if (judgement->verdicts[i].is_spared || is_expired(rules, judgement->now, key))
			continue;
		total += count_bytes(judgement, key);
		judgement->twins[key->first_twin].stays |= total <= rules->max_size;
	}
}

const struct surveyed_key **prune_rules_judge(const struct prune_rules *rules, int64_t now,
					      const struct survey *survey)
{
	AUTO_FREE struct verdict *verdicts = memory_new(survey->keys.count + 1, sizeof(*verdicts));
	AUTO_FREE struct twins *twins = memory_new(survey->keys.count + 1, sizeof(*twins));
	AUTO_FREE bool *pack_is_counted = memory_new(survey->packs.count + 1, sizeof(bool));
	struct judgement judgement = { rules, now, survey, verdicts, 0, twins, pack_is_counted };

	for (size_t i = 0; i < survey->keys.count; i++) {
		const struct surveyed_key *key = &survey->keys.items[i];

		if (key->is_under_prefix && key->finding == FINDING_OURS)
			verdicts[judgement.count++] =
				(struct verdict){ .key = key, .group = group_of(rules, key) };
		else if (key->finding == FINDING_NONE)
			twins[key->first_twin].stays = true;
	}
	spare_the_newest(&judgement);
	choose_what_stays(&judgement);

	const struct surveyed_key **doomed = memory_new(judgement.count + 1, sizeof(struct surveyed_key *));

	for (size_t i = 0, count = 0; i < judgement.count; i++) {
		if (!twins[verdicts[i].key->first_twin].stays)
			doomed[count++] = verdicts[i].key;
		free(verdicts[i].group);
	}
	return doomed;
}

static bool is_all_expired(const struct prune_rules *rules, int64_t now, const struct store_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++) {
		int64_t modified = listing->items[i].modified;

		if (!is_longer_ago(now, modified, rules->older_than) &&
		    !is_longer_ago(now, modified, rules->unused_for))
			return false;
	}
	return true;
}

bool prune_rules_doom_whole(const struct prune_rules *rules, int64_t now, const struct listed_store *listed)
{
	bool spares_some = rules->keep_newest != UINT64_MAX && rules->keep_newest > 0;

	for (size_t i = 0; i < listed->keys.count; i++)
		if (spares_some || !text_starts_with(listed->keys.items[i].key, rules->prefix))
			return false;
	return is_all_expired(rules, now, &listed->keys) && is_all_expired(rules, now, &listed->packs) &&
	       is_all_expired(rules, now, &listed->marks);
}
