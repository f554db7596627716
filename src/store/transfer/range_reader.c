#include "store/transfer/range_reader.h"

#include <stdlib.h>

#include "cachepipe/base/number.h"
#include "cachepipe/pipeline/staging.h"

#define STAGING_SIZE MIB

struct range_reader {
	struct range_plan plan;
	struct cancel *cancel;
	struct ledger *ledger;       /* Of the read in progress. */
	struct decryptor *decryptor; /* NULL for objects in the clear. */

	/* Of stored bytes: first the ranges that are read in place, and then those of the prefetch. */
	struct prefetch_range *ranges;
	struct prefetch_range *range, *in_place_end; /* What is left of the former. */
	struct staging *staging;   /* For the former too, if all must pass through a file. */
	struct prefetch *prefetch; /* NULL if there is none of the latter. */
};

/* Copies what the ranges have between `from` and `to`, joining those that touch. Returns the copy's end. */
static struct prefetch_range *clip(const struct prefetch_range *ranges, size_t count, uint64_t from,
				   uint64_t to, struct prefetch_range *copy)
{
	struct prefetch_range *end = copy;

	for (size_t i = 0; i < count; i++) {
		struct prefetch_range range = { ranges[i].object, most(ranges[i].start, from),
						least(ranges[i].end, to) };

		if (range.start >= range.end)
			continue;
		if (end > copy && end[-1].object == range.object && end[-1].end == range.start)
			end[-1].end = range.end;
		else
			*end++ = range;
	}
	return end;
}

static bool start(struct range_reader *reader, struct store_budget budget, const struct ledger *ledger,
		  struct error *error)
{
	const struct range_plan *plan = &reader->plan;
	const struct prefetch_range *stored = plan->ranges;
	size_t count = plan->count;

	if (plan->decryption) {
		reader->decryptor =
			decryptor_open(plan->decryption, stored, count, &budget, reader->cancel, error);
		if (!reader->decryptor)
			return false;
		stored = decryptor_stored_ranges(reader->decryptor, &count);
	}

	/* The end of what is at hand may cut one range in two. */
	reader->range = reader->ranges = calloc(count + 1, sizeof(*reader->ranges));
	if (!reader->ranges)
		return fail_memory(error);
	reader->in_place_end = clip(stored, count, 0, plan->in_place_end, reader->ranges);
	if (budget.spill->always && plan->in_place_end > 0) {
		reader->staging =
			staging_open(STAGING_SIZE, STAGING_SIZE, budget.spill, reader->cancel, error);
		if (!reader->staging)
			return false;
	}

	const struct prefetch_range *end =
		clip(stored, count, plan->in_place_end, UINT64_MAX, reader->in_place_end);
	const struct prefetch_plan rest = { .ranges = reader->in_place_end,
					    .count = (size_t)(end - reader->in_place_end),
					    .is_serial = plan->is_serial,
					    .get = plan->get,
					    .context = plan->context };

	if (rest.count == 0)
		return true;
	reader->prefetch = prefetch_open(&rest, &budget, reader->cancel, ledger, error);
	return reader->prefetch != NULL;
}

struct range_reader *range_reader_open(const struct range_plan *plan, const struct store_budget *budget,
				       struct cancel *cancel, const struct ledger *ledger,
				       struct error *error)
{
	struct range_reader *reader = memory_new(1, sizeof(*reader));

	*reader = (struct range_reader){ .plan = *plan, .cancel = cancel };
	if (start(reader, *budget, ledger, error))
		return reader;
	range_reader_close(reader);
	return NULL;
}

static bool read_in_place(struct range_reader *reader, uint8_t *data, size_t size, size_t *got,
			  struct error *error)
{
	const struct range_plan *plan = &reader->plan;

	for (size_t count; *got < size && reader->range < reader->in_place_end; *got += count) {
		struct prefetch_range *range = reader->range;
		struct call call = { .cancel = reader->cancel, .error = error };
		uint8_t *next = data + *got;

		if (!plan->read_in_place(plan->context, range->object, &call, range->start, next,
					 least(size - *got, range->end - range->start), &count))
			return false;
		if (reader->staging &&
		    !staging_pass(reader->staging, next, next, count, reader->ledger, error))
			return false;
		range->start += count;
		if (count == 0 || range->start == range->end)
			reader->range++;
	}
	return true;
}

static bool read_stored(void *context, void *data, size_t size, size_t *got, struct error *error)
{
	struct range_reader *reader = context;
	size_t fetched = 0;

	*got = 0;
	if (reader->staging)
		staging_processed(reader->staging);

	bool ok = read_in_place(reader, data, size, got, error);

	if (ok && *got < size && reader->prefetch) {
		if (reader->staging)
			staging_processed(reader->staging);
		ok = prefetch_read(reader->prefetch, (uint8_t *)data + *got, size - *got, &fetched,
				   reader->ledger, error);
		*got += fetched;
	}
	ledger_tap(reader->ledger, STAGE_NETWORK);
	return ok;
}

bool range_reader_read(struct range_reader *reader, void *data, size_t size, size_t *got,
		       struct ledger *ledger, struct error *error)
{
	const struct stream_in stored = { read_stored, reader };

	*got = 0;
	reader->ledger = ledger;
	if (!cancel_check(reader->cancel, error))
		return false;
	if (reader->decryptor)
		return decryptor_read(reader->decryptor, stored, data, size, got, ledger, error);
	return read_stored(reader, data, size, got, error);
}

bool range_reader_met_damage(const struct range_reader *reader, size_t *object)
{
	return reader->decryptor && decryptor_met_damage(reader->decryptor, object);
}

void range_reader_close(struct range_reader *reader)
{
	if (!reader)
		return;
	prefetch_close(reader->prefetch);
	staging_close(reader->staging);
	decryptor_close(reader->decryptor);
	free(reader->ranges);
	free(reader);
}
