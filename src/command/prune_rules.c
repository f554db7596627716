/* Which archives go. Nothing here touches a store. */
#include <stdlib.h>

#include "command/survey.h"

/* A time that the store does not tell is not known to be long ago. */
static bool is_longer_ago(const struct pruner *pruner, int64_t moment, int64_t age)
{
	return age >= 0 && moment != 0 && moment < pruner->now - age;
}

static bool is_expired(const struct pruner *pruner, const struct candidate *candidate)
{
	const struct prune_rules *rules = pruner->rules;

	return is_longer_ago(pruner, candidate->object->modified, rules->older_than) ||
	       is_longer_ago(pruner, candidate->last_use, rules->unused_for);
}

bool rules_concern(const struct pruner *pruner, const struct candidate *candidate)
{
	bool all_count = pruner->rules->max_size != UINT64_MAX || pruner->rules->keep_newest != UINT64_MAX;

	return candidate->is_under_prefix && (all_count || is_expired(pruner, candidate));
}

static bool is_at_stake(const struct candidate *candidate)
{
	return candidate->is_under_prefix && candidate->finding == FINDING_OURS;
}

/* Of two as old the greater key is the newer, as it is for a fallback. */
static int by_save(const void *left, const void *right)
{
	const struct candidate *a = *(struct candidate *const *)left, *b = *(struct candidate *const *)right;

	if (a->is_newer_than_listed != b->is_newer_than_listed)
		return a->is_newer_than_listed ? 1 : -1;
	if (a->object->modified != b->object->modified)
		return a->object->modified < b->object->modified ? -1 : 1;
	return (a > b) - (a < b);
}

static int by_use(const void *left, const void *right)
{
	const struct candidate *a = *(struct candidate *const *)left, *b = *(struct candidate *const *)right;

	if (a->last_use != b->last_use)
		return a->last_use < b->last_use ? -1 : 1;
	return by_save(left, right);
}

static void spare_the_newest(struct pruner *pruner, struct candidate **order)
{
	uint64_t wanted = pruner->rules->keep_newest == UINT64_MAX ? 0 : pruner->rules->keep_newest;
	uint64_t spared = 0;

	qsort(order, pruner->candidates.count, sizeof(struct candidate *), by_save);
	for (size_t i = pruner->candidates.count; i-- > 0;) {
		if (is_at_stake(order[i]) && (spared < wanted || order[i]->is_newer_than_listed)) {
			order[i]->is_spared = true;
			spared++;
		}
	}
}

/* Returns what keeping the candidate adds to those that have been counted. */
static uint64_t count(struct pruner *pruner, const struct candidate *candidate)
{
	uint64_t bytes = candidate->object->size;

	for (size_t i = 0; i < candidate->packs.count; i++) {
		struct known_pack *pack = &pruner->packs.items[candidate->packs.items[i]];

		if (!pack->is_counted)
			bytes += pack->bytes;
		pack->is_counted = true;
	}
	return bytes;
}

void rules_judge(struct pruner *pruner, struct candidate **order)
{
	const struct prune_rules *rules = pruner->rules;
	bool keeps_only_newest =
		rules->older_than < 0 && rules->unused_for < 0 && rules->max_size == UINT64_MAX;
	uint64_t total = 0;

	spare_the_newest(pruner, order);
	qsort(order, pruner->candidates.count, sizeof(struct candidate *), by_use);
	for (size_t i = 0; i < pruner->candidates.count; i++)
		if (order[i]->is_spared)
			total += count(pruner, order[i]);

	/* From the last used back: once one does not fit, no earlier one stays, however small. */
	for (size_t i = pruner->candidates.count; i-- > 0;) {
		struct candidate *candidate = order[i];

		if (!is_at_stake(candidate) || candidate->is_spared)
			continue;
		if (keeps_only_newest || is_expired(pruner, candidate)) {
			candidate->is_doomed = true;
		} else {
			total += count(pruner, candidate);
			candidate->is_doomed = total > rules->max_size;
		}
	}
}
