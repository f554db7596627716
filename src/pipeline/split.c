#include "cachepipe/pipeline/split.h"

#include <math.h>
#include <string.h>

#include "cachepipe/base/clock.h"
#include "cachepipe/base/thread.h"

/* An arm in flight. */
struct runner {
	const struct split_arm *arm;
	struct split_part part;
	struct ledger ledger;
	int64_t start, end;
};

static uint64_t leading_count(uint64_t count, double share, uint64_t granularity)
{
	double exact = round(share * (double)count);
	uint64_t wanted = exact < (double)count ? (uint64_t)exact : count;
	uint64_t excess = wanted % granularity;
	uint64_t below = wanted - excess;

	return excess >= granularity - excess && granularity <= count - below ? below + granularity : below;
}

bool split_plan(struct split_plan *plan, uint64_t count, double share, uint64_t granularity,
		struct error *error)
{
	if (isnan(share) || share < 0 || share > 1)
		return fail(error, ERROR_USAGE, "cannot split at a share of %g: it must be from 0 to 1",
			    share);
	if (granularity == 0)
		return fail(error, ERROR_USAGE,
			    "cannot split with a granularity of 0: it must be at least 1");

	uint64_t leading = leading_count(count, share, granularity);

	*plan = (struct split_plan){ .count = count,
				     .share = share,
				     .granularity = granularity,
				     .ranges = { { 0, leading }, { leading, count - leading } } };
	return true;
}

static double cost_of(const struct split_chunk *chunk)
{
	return (double)chunk->entries * SPLIT_ENTRY_COST + (double)chunk->bytes;
}

/* The last entry of a chunk goes with all its later pieces, to the arm that has room for most of it. */
static double entries_within(double budget, double entries, double cost_each, double pieces)
{
	double before_last = (entries - 1) * cost_each;

	if (budget >= before_last + (cost_each + pieces) / 2)
		return entries;
	return fmin(budget / cost_each, entries - 1);
}

double split_balance(const struct split_chunk *chunks, size_t count, double capacity)
{
	double entries = 0, cost = 0, leading = 0;

	for (size_t i = 0; i < count; i++) {
		entries += (double)chunks[i].entries;
		cost += cost_of(&chunks[i]);
	}

	double budget = cost * capacity;

	for (size_t i = 0; i < count && budget > 0;) {
		double size = (double)chunks[i].entries;
		double own = cost_of(&chunks[i]);
		double pieces = 0;

		while (++i < count && chunks[i].entries == 0)
			pieces += cost_of(&chunks[i]);
		if (size > 0)
			leading += entries_within(budget, size, own / size, pieces);
		budget -= own + pieces;
	}
	return entries > 0 ? leading / entries : 0;
}

static bool check_split(const struct split *split, struct error *error)
{
	const struct split_plan *plan = &split->plan;
	struct split_plan genuine;

	if (!split_plan(&genuine, plan->count, plan->share, plan->granularity, error))
		return false;
	if (memcmp(genuine.ranges, plan->ranges, sizeof(plan->ranges)) != 0)
		return fail(error, ERROR_USAGE,
			    "cannot split: the plan's ranges do not follow from its share");
	if (!split->merge)
		return fail(error, ERROR_USAGE,
			    "cannot split: there is no rule for merging the arms' results");
	if (split->items && split->item_size == 0)
		return fail(error, ERROR_USAGE, "cannot split: the list's items have no size");
	for (unsigned i = 0; i < SPLIT_ARMS; i++) {
		if (!split->arms[i].run)
			return fail(error, ERROR_USAGE, "cannot split: arm %u has nothing to run", i + 1);
		if (split->arms[i].needs_items && !split->items && plan->count > 0)
			return fail(error, ERROR_USAGE,
				    "cannot split: arm %u needs the items, and there is only a range", i + 1);
	}
	return true;
}

/* Returns how many arms have something to do. */
static size_t marshal(const struct split *split, struct cancel *cancel, const struct ledger *ledger,
		      struct runner *runners)
{
	const char *items = split->items;
	size_t count = 0;

	for (unsigned i = 0; i < SPLIT_ARMS; i++) {
		struct split_range range = split->plan.ranges[i];

		if (range.count == 0)
			continue;

		struct runner *runner = &runners[count++];

		*runner = (struct runner){ .arm = &split->arms[i], .ledger = *ledger };
		runner->part = (struct split_part){
			.arm = i,
			.range = range,
			.items = items ? items + range.first * split->item_size : NULL,
			.shared = split->shared,
			.context = split->arms[i].context,
			.cancel = cancel,
			.ledger = &runner->ledger,
		};
	}
	return count;
}

static void run_arm(void *context)
{
	struct runner *runner = context;
	struct error error;

	runner->start = clock_now();
	if (!runner->arm->run(&runner->part, &error))
		cancel_raise(runner->part.cancel, &error);
	ledger_tap(&runner->ledger, runner->ledger.last);
	runner->end = runner->ledger.until;
}

/* The first runs on the caller's thread, once the second has its own: so either both start or neither. */
static bool run_arms(struct runner *runners, size_t count, struct error *error)
{
	struct thread second = { 0 };

	if (count > 1 && !thread_start(&second, "arm", 2, run_arm, &runners[1], error))
		return false;
	if (count > 0)
		run_arm(&runners[0]);
	thread_join(&second);
	return true;
}

/* Returns the time from the first arm's start to the last one's end. */
static int64_t gather(const struct runner *runners, size_t count, struct ledger *ledger,
		      struct split_timing *timing)
{
	int64_t start = INT64_MAX, end = INT64_MIN;

	for (const struct runner *runner = runners; runner < runners + count; runner++) {
		timing->arms[timing->arm_count++] = (struct split_arm_timing){
			.arm = runner->part.arm,
			.range = runner->part.range,
			.elapsed = runner->end - runner->start,
		};
		ledger_join(ledger, &runner->ledger);
		start = runner->start < start ? runner->start : start;
		end = runner->end > end ? runner->end : end;
	}
	return count ? end - start : 0;
}

static void *result_of(const struct split *split, unsigned arm)
{
	return split->plan.ranges[arm].count ? split->arms[arm].context : NULL;
}

bool split_run(const struct split *split, struct cancel *cancel, struct ledger *ledger,
	       struct split_timing *timing, struct error *error)
{
	int64_t start = clock_now(), in_arms = 0;
	struct runner runners[SPLIT_ARMS];
	struct cancel both;

	*timing = (struct split_timing){ 0 };
	cancel_init(&both, cancel);

	size_t count = 0;
	bool ok = check_split(split, error) && cancel_check(&both, error);

	if (ok) {
		count = marshal(split, &both, ledger, runners);
		ok = run_arms(runners, count, error);
	}
	if (ok) {
		in_arms = gather(runners, count, ledger, timing);
		ok = cancel_check(&both, error) &&
		     split->merge(split->shared, result_of(split, 0), result_of(split, 1), error);
	}
	cancel_destroy(&both);
	ledger_tap(ledger, ledger->last);
	timing->elapsed = ledger->until - start;
	timing->marshal = timing->elapsed - in_arms;
	return ok && split_check_timing(timing, error);
}

static const char *find_flaw(const struct split_timing *timing)
{
	uint64_t next = 0;

	if (timing->marshal < 0 || timing->marshal > timing->elapsed)
		return "the marshalling does not fit in the call";
	if (timing->arm_count > SPLIT_ARMS)
		return "there are too many arms";
	for (size_t i = 0; i < timing->arm_count; i++) {
		const struct split_arm_timing *arm = &timing->arms[i];

		if (arm->elapsed < 0 || arm->elapsed > timing->elapsed - timing->marshal)
			return "an arm's time does not fit in the call";
		if (arm->range.count == 0)
			return "an arm ran with nothing to do";
		if (arm->range.first != next)
			return "the arms' ranges overlap or leave a gap";
		next += arm->range.count;
	}
	return NULL;
}

bool split_check_timing(const struct split_timing *timing, struct error *error)
{
	const char *flaw = find_flaw(timing);

	return !flaw || fail(error, ERROR_FAILED, "the figures of the split are impossible: %s", flaw);
}
